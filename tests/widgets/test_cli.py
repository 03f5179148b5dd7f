import errno
import shutil
import signal
import subprocess
import sys

import anndata as ad
import pandas as pd
import pytest

import paretope as pt
from paretope_widgets.cli import main


@pytest.fixture
def run(counts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    counts.write_h5ad("cells.h5ad")
    return lambda *options: main(["run", "cells.h5ad", "-o", "out", *options])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_demo_finds_the_planted_archetypes(tmp_path):
    assert main(["demo", "-o", str(tmp_path)]) == 0
    adata = ad.read_zarr(tmp_path / "result.zarr")
    assert pt.get_fit(adata).n_archetypes == 4
    assert pt.simulate.recovery(adata.obsm["archetypes"], adata.obsm["true_usage"]).min() > 0.95


def test_pancreas_goes_from_counts_to_cell_type_markers(data, tmp_path):
    source = data / "counts/pancreas.h5ad"
    assert main(["run", str(source), "-o", str(tmp_path)]) == 0
    result = pt.read(tmp_path / "result.zarr")
    assert (result.X != pt.read(source).X).nnz == 0
    profiles = pd.read_csv(tmp_path / "tables/profiles.csv")
    first = set(profiles["feature"][profiles.groupby("archetype")["score"].idxmax()])
    assert {"INS", "GCG", "SST"} <= first
    assert "GCG" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_plugins_and_their_parameters_come_from_the_command_line(run):
    options = (
        "--optimizer pcha --set pcha.max_iter=77 --coreset uniform --set uniform.size=200 -k 3"
    )
    assert run(*options.split(), "--set", "profiles.length_scale=none") == 0
    record = pt.get_fit(pt.read("out/result.zarr")).record
    assert (
        record["optimizer"]["parameters"]["max_iter"],
        record["coreset"]["parameters"]["size"],
    ) == (77, 200)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--optimizer sgd", "Choose from 'active_set'"),
        ("--set active_set.speed=9", "Choose from 'tolerance'"),
        ("--set active_set.effort=lots", "valid integer"),
        ("--set pcha.max_iter=9", "Unknown plugin in --set 'pcha'"),
        ("--set nonsense", "NAME.PARAMETER=VALUE"),
        ("--sample-key donor", "Unknown obs column 'donor'"),
        ("-k 99", "from 1 to 60"),
    ],
)
def test_a_mistake_is_one_message_before_any_work(run, tmp_path, capsys, options, message):
    assert run(*options.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert not (tmp_path / "out").exists()


def test_overwriting_needs_the_flag_and_spares_other_files(run, tmp_path, capsys):
    assert run() == 0
    for name in ("notes.txt", "tables/mine.csv"):
        (tmp_path / "out" / name).write_text("keep")
    before = contents(tmp_path)
    assert run("-k", "2") == 1
    assert "--overwrite" in capsys.readouterr().err
    assert contents(tmp_path) == before
    assert run("-k", "2", "--overwrite") == 0
    assert (
        (tmp_path / "out/tables/mine.csv").read_text()
        == (tmp_path / "out/notes.txt").read_text()
        == "keep"
    )
    assert not (tmp_path / "out/tables/selection.csv").exists()


def test_the_input_is_never_replaced(run, tmp_path):
    assert run("-k", "2") == 0
    before = contents(tmp_path)
    assert main(["run", "cells.h5ad", "-o", "."]) == 1
    assert main(["run", "out/result.zarr", "-o", "out", "--overwrite"]) == 1
    assert main(["run", "out/result.zarr", "-o", "out/result.zarr/obs", "--overwrite"]) == 1
    assert contents(tmp_path) == before


def test_a_full_disk_keeps_the_earlier_results(run, tmp_path, monkeypatch, capsys):
    def fill_disk(path):
        raise OSError(errno.ENOSPC, "No space left on device")

    assert run("-k", "2") == 0
    before = contents(tmp_path)
    monkeypatch.setattr("zarr.consolidate_metadata", fill_disk)
    assert run("-k", "3", "--overwrite") == 1
    assert "No space left" in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
@pytest.mark.parametrize("moment", ["zarr.consolidate_metadata", "paretope._store.files._swapped"])
def test_a_kill_while_writing_keeps_the_earlier_result(run, moment):
    assert run("-k", "2") == 0
    code = (
        "import os, zarr, paretope._store.files; from paretope_widgets.cli import main;"
        f"real = {moment};"
        f"{moment} = lambda *a, **k: os.kill(os.getpid(), 9) if 'result.zarr' in str(a[0]) else "
        "real(*a, **k);"
        "main('run cells.h5ad -o out -k 3 --overwrite'.split())"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert pt.get_fit(pt.read("out/result.zarr")).n_archetypes == 2
    assert run("-k", "3", "--overwrite") == 0


def test_names_stay_text(counts, run, tmp_path):
    counts.var_names = [f"=<b>{name}</b>$^$" for name in counts.var_names]
    counts.obs_names = [f"@{name}" for name in counts.obs_names]
    counts.write_h5ad("cells.h5ad")
    shutil.copy("cells.h5ad", "<i>.h5ad")
    assert main(["run", "<i>.h5ad", "-o", "out", "-k", "3"]) == 0
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;" in page and "<b>" not in page and "<i>" not in page
    assert pd.read_csv("out/tables/profiles.csv")["feature"].str.startswith("'=").all()
    assert pd.read_csv("out/tables/usage.csv")["cell"].str.startswith("'@").all()


def test_plugins_are_listed_shown_and_checked(capsys):
    assert (
        main(["plugins"])
        == main(["plugins", "show", "active_set"])
        == main(["plugins", "check", "aa++"])
        == 0
    )
    output = capsys.readouterr().out
    assert "--set active_set.tolerance=<number> (default 1e-09)" in output
    assert "passed  deterministic" in output
    assert "ok: Draw each archetype" in output


def test_the_separately_installed_example_needs_no_further_code(run, tmp_path):
    pytest.importorskip("paretope_example")
    assert run("-k", "3", "--characterize", "detection", "--set", "detection.min_usage=0.6") == 0
    assert (tmp_path / "out/tables/detection.csv").exists()
    assert "min_usage=0.6" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_gene_sets_samples_and_conditions_reach_the_tables_and_report(fitted, run, tmp_path):
    fitted.uns.pop("gene_sets").to_csv("sets.csv")
    fitted.write_h5ad("cells.h5ad")
    assert run("--condition", "condition") == 1
    assert run("--gene-sets", "sets.csv", "--sample-key", "donor", "--condition", "condition") == 0
    names = {
        "markers",
        "verdicts",
        "ulm",
        "ora",
        "covariates",
        "conditions",
        "conditions_samples",
    }
    assert names <= {path.stem for path in (tmp_path / "out/tables").iterdir()}
    assert "treated vs control" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def test_findings_named_like_a_table_of_the_fit_get_a_file_of_their_own(run):
    assert run("-k", "3", "--characterize", "verdicts") == 0
    for name in ("verdicts", "verdicts.2"):
        assert list(pd.read_csv(f"out/tables/{name}.csv")["archetype"]) == ["A1", "A2", "A3"]


def test_spatial_maps_a_tissue_into_the_report_the_tables_and_a_store(run, tmp_path, capsys):
    pt.simulate.tissue(300, 200, 3).write_h5ad("tissue.h5ad")
    assert run("-k", "3", "--spatial", "cells.h5ad") == 1
    assert "no positions" in capsys.readouterr().err
    assert run("-k", "3", "--spatial", "tissue.h5ad", "--mapper", "simplex") == 0
    tissue = pt.read("out/tissue.zarr")
    assert (
        pt.simulate.recovery(pt.get_placement(tissue).values, tissue.obsm["true_usage"]).min() > 0.8
    )
    assert len(pd.read_csv("out/tables/tissue_archetypes_simplex.csv")) == 300
    assert "Tissue, mapped by simplex" in (tmp_path / "out/report.html").read_text(encoding="utf-8")


def fail(*_, **__):
    raise RuntimeError("broken")


@pytest.mark.parametrize(
    ("broken", "options", "status", "missing"),
    [
        ("paretope_plugins.characterizers.shape.Shape.characterize", "", 0, "tables/shape.csv"),
        (
            "paretope_plugins.characterizers.shape.Shape.characterize",
            "--characterize shape",
            1,
            "tables/shape.csv",
        ),
        ("paretope_widgets.cli.output.report", "", 1, "report.html"),
        ("paretope_widgets.cli.tables.Cells", "", 1, "tables/usage.csv"),
        ("paretope.write", "--in-place", 1, "result.zarr"),
        ("paretope.save", "--in-place", 1, None),
    ],
)
def test_a_step_that_fails_is_reported_and_the_rest_is_written(
    run, tmp_path, monkeypatch, capsys, broken, options, status, missing
):
    monkeypatch.setattr(broken, fail)
    assert run("-k", "3", *options.split()) == status
    assert "broken" in capsys.readouterr().err
    for name in ("result.zarr", "report.html", "tables/usage.csv", "tables/shape.csv"):
        assert (tmp_path / "out" / name).exists() == (name != missing)
    assert bool(pt.get_keys(pt.read("cells.h5ad"))) == (missing == "result.zarr")


def test_a_folder_that_cannot_take_the_results_is_refused_before_the_work(
    run, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr("paretope.read", fail)
    assert main(["run", "cells.h5ad", "-o", "cells.h5ad/out"]) == 1
    (tmp_path / "file").touch()
    assert main(["run", "cells.h5ad", "-o", "file/out"]) == 1
    assert "Nothing can be written" in capsys.readouterr().err
    (tmp_path / "out/result.zarr/obs").mkdir(parents=True)
    assert run("--overwrite") == 1
    assert "not an AnnData store" in capsys.readouterr().err


def test_a_console_without_a_character_and_columns_alike_but_for_case(
    counts, run, monkeypatch, tmp_path
):
    counts.var_names = [f"β{name}" for name in counts.var_names]
    counts.obs["type"], counts.obs["Type"] = 1, 2
    counts.write_h5ad("cells.h5ad")
    with (tmp_path / "log").open("w", encoding="ascii") as log, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", log)
        assert run("-k", "3") == 0
    assert "\\u03b2" in (tmp_path / "log").read_text()
    assert pt.read("out/result.zarr").obs["Type_2"].iloc[0] == 2
