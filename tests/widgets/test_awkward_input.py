"""Awkward input gives the clean result, and bad input one message, in Python and the command."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import paretope as pt
from paretope.errors import ParetopeError
from paretope.plugins import Characterizer, Coreset, create
from paretope_widgets.cli import main

POINTS = pt.simulate.points(90, 3, 3, noise=0.05).cells.astype(float)


def cells():
    adata = pt.simulate.counts(90, 80, 3, fold_change=20, depth=5000)
    adata.obs["donor"] = pd.Categorical(np.arange(90) % 6)
    adata.obs["condition"] = pd.Categorical(np.where(np.arange(90) % 2, "a", "b"))
    return adata


def with_x(change):
    adata = cells()
    adata.X = change(adata.X)
    return adata


def only(values):
    return ad.AnnData(shape=(len(values), 0), obsm={"X_pca": values})


def logged(matrix):
    totals = np.ravel(matrix.sum(axis=1))
    return sparse.csr_matrix(np.log1p(matrix.toarray() * np.median(totals) / totals[:, None]))


def with_empty_cell():
    return ad.concat([cells(), with_x(lambda x: x * 0)[:1]], index_unique="-")


def with_idle_genes():
    adata = cells()
    return ad.concat([adata, ad.AnnData(sparse.csr_matrix((90, 2)), adata.obs[[]])], axis=1)


def with_split_gene():
    adata = cells()
    matrix = adata.X.toarray()
    half = matrix[:, :1] // 2
    matrix = np.hstack([matrix[:, :1] - half, matrix[:, 1:], half])
    return ad.AnnData(matrix, var=pd.DataFrame(index=[*adata.var_names, "gene0"]))


def analysed():
    adata = cells()
    pt.preprocess(adata)
    pt.fit(adata, 2)
    return adata


def in_python(path, k, **options):
    adata = pt.read(path)
    if adata.n_vars:
        pt.preprocess(adata, layer=options.pop("layer", None))
    return pt.fit(adata, k, **options)


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(adata, *options):
        if adata is not None:
            adata.write_h5ad("in.h5ad")
        return main(["run", "in.h5ad", "-o", "out", *map(str, options)])

    return run


SAME = {
    "dense": (lambda: with_x(lambda x: x.toarray()), cells),
    "csc": (lambda: with_x(lambda x: x.tocsc()), cells),
    "integers": (lambda: with_x(lambda x: x.astype(np.uint16)), cells),
    "already normalised": (lambda: with_x(logged), cells),
    "already analysed": (analysed, cells),
    "a cell with no counts": (with_empty_cell, cells),
    "genes with no counts": (with_idle_genes, cells),
    "a gene named twice": (with_split_gene, cells),
    "shifted": (lambda: only(POINTS + 1e4), lambda: only(POINTS)),
    "tiny": (lambda: only(np.float32(POINTS * 1e-6)), lambda: only(POINTS)),
    "huge": (lambda: only(POINTS * 1e6), lambda: only(POINTS)),
    "a constant column": (lambda: only(np.insert(POINTS, 3, 5, axis=1)), lambda: only(POINTS)),
    "every cell twice": (lambda: only(np.vstack([POINTS, POINTS])), lambda: only(POINTS)),
    "a table in obsm": (
        lambda: only(pd.DataFrame(POINTS, map(str, range(90)), list("xyz"))),
        lambda: only(POINTS),
    ),
}


@pytest.mark.parametrize("case", SAME)
def test_awkward_input_gives_the_clean_result(command, case):
    awkward, clean = (make() for make in SAME[case])
    clean.write_h5ad("clean.h5ad")
    expected = in_python("clean.h5ad", 3, n_dims=2).usage
    assert command(awkward, "-k", 3, "--n-dims", 2) == 0
    result = ad.read_zarr("out/result.zarr")
    assert list(result.obs_names) == list(awkward.obs_names)
    for usage in (pt.get_fit(result).usage, in_python("in.h5ad", np.int64(3), n_dims=2).usage):
        np.testing.assert_allclose(usage[:90], expected, atol=2e-3)
        assert np.isnan(usage[-1, 0]) == (case == "a cell with no counts")


@pytest.mark.parametrize("k", [1, 9])
def test_one_archetype_is_the_mean_and_too_many_are_repeatable(command, k):
    assert command(only(POINTS), "-k", k) == 0
    positions = pd.read_csv("out/tables/archetypes.csv", index_col=0).to_numpy()
    np.testing.assert_allclose(positions, in_python("in.h5ad", k).positions)
    assert k > 1 or np.allclose(positions, POINTS.mean(axis=0))


@pytest.mark.parametrize(
    ("values", "k", "flag"),
    [(np.vstack([POINTS, [[50, 50, 50]]]), 4, "outlying cell"), (POINTS[:, :1], 3, "Fit fewer")],
)
def test_a_doubtful_archetype_is_flagged_in_the_summary_and_the_report(
    command, capsys, values, k, flag
):
    assert command(only(values), "-k", k) == 0
    assert flag in capsys.readouterr().out and flag in in_python("in.h5ad", k).summary()
    assert flag in Path("out/report.html").read_text(encoding="utf-8")


def test_gaps_in_covariates_and_other_spellings_of_genes_affect_nothing_else(command):
    adata = cells()
    adata.obs["age"] = np.where(np.arange(90) < 5, np.nan, adata.obsm["true_usage"][:, 0])
    adata.obs["condition"] = adata.obs["condition"].cat.add_categories("unused")
    markers = adata.var_names[adata.var["marker_of"] == 0].str.upper()
    Path("sets.gmt").write_text("\t".join(["my set", "", *markers, "GENE1", "GENE1", "", ""]))
    adata.var["symbol"], adata.var_names = adata.var_names, [f"ENSMUSG{n:011d}" for n in range(80)]
    options = "--sample-key=donor", "--condition=condition", "--gene-sets=sets.gmt"
    assert command(adata, "-k", 3, *options, "--set=ulm.min_size=3", "--set=ora.min_size=3") == 0
    covariates, sets = (pd.read_csv(f"out/tables/{name}.csv") for name in ("covariates", "ulm"))
    best = covariates.query("feature == 'age'").nlargest(1, "score")["archetype"].item()
    assert sets.nlargest(1, "score")["archetype"].item() == best
    assert not covariates["feature"].str.contains("unused").any()


def with_nan():
    values = POINTS.copy()
    values[[7, 9], 1] = np.nan
    return only(values)


def with_counts_in_a_layer():
    adata = with_x(logged)
    adata.layers["raw"] = cells().X
    return adata


BAD = {
    "NaN": (with_nan, 3, {}, [], "2 of 90 cells.*row 7"),
    "few cells": (lambda: only(POINTS[[0, 1] * 9]), 3, {}, [], "3 archetypes to 2 distinct"),
    "small coreset": (
        lambda: only(POINTS),
        5,
        {"coreset": create(Coreset, "uniform", size=3)},
        ["--coreset=uniform", "--set=uniform.size=3"],
        "3 distinct cells, too few for 5",
    ),
    "large K": (cells, 61, {}, [], "from 1 to 60"),
    "plugin": (cells, 3, {"optimizer": "best"}, ["--optimizer=best"], "Choose from 'active_set'"),
    "layer": (with_counts_in_a_layer, 3, {"layer": "x"}, ["--layer=x"], "Choose from 'raw'"),
    "column": (cells, 3, {"sample_key": "x"}, ["--sample-key=x"], "Choose from 'donor'"),
    "embedding": (cells, 3, {"use_rep": "x"}, ["--use-rep=x"], "Choose from .*'X_pca'"),
    "not counts": (
        lambda: with_x(np.sqrt),
        3,
        {"optimizer": "scaanet"},
        ["--optimizer=scaanet"],
        "Pass layer=|needs jax",
    ),
}


def assert_one_message(capsys, pattern, *, written=False):
    said = capsys.readouterr().err
    assert (
        said.count("paretope: error:") == 1 and "Traceback" not in said and re.search(pattern, said)
    )
    assert Path("out/result.zarr").exists() == written


@pytest.mark.parametrize("case", BAD)
def test_bad_input_is_refused_with_its_cause(command, capsys, case):
    make, k, options, flags, pattern = BAD[case]
    assert command(make(), "-k", k, *flags) == 1
    assert_one_message(capsys, pattern)
    with pytest.raises(ParetopeError, match=pattern):
        in_python("in.h5ad", k, **options)


def test_a_truncated_file_and_foreign_genes_are_named(command, capsys):
    Path("sets.gmt").write_text("set\t\tFBgn1\tFBgn2\tFBgn3")
    assert command(cells(), "-k", 3, "--gene-sets=sets.gmt") == 1
    assert_one_message(capsys, "gene0.*FBgn1", written=True)
    shutil.rmtree("out")
    Path("in.h5ad").write_bytes(Path("in.h5ad").read_bytes()[:5000])
    assert command(None) == 1
    assert_one_message(capsys, "in.h5ad cannot be read as an h5ad file")


def test_a_third_partys_error_names_it(command, capsys, register):
    @dataclass(frozen=True)
    class Faulty(Characterizer):
        contract = 1

        def characterize(self, subject, context):
            raise KeyError("lost")

    register(Faulty)
    assert command(cells(), "-k", 3, "--characterize=faulty") == 1
    assert_one_message(capsys, "'faulty' failed: KeyError: 'lost'", written=True)


def test_views_backed_files_and_dask_give_the_same(tmp_path):
    adata, usages, array = cells(), [], pytest.importorskip("dask.array")
    adata.write_h5ad(tmp_path / "a.h5ad")
    forms = [adata.copy(), adata[:], ad.read_h5ad(tmp_path / "a.h5ad", backed="r")]
    forms.append(with_x(lambda x: array.from_array(x, chunks=(40, -1))))
    for each in forms:
        pt.preprocess(each)
        usages.append(pt.fit(each, 3).usage)
    np.testing.assert_array_equal(usages, [usages[0]] * 4)
