from dataclasses import dataclass
from pathlib import Path

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import pytest

import paretope as pt
from paretope.errors import InputError
from paretope.plugins import Mapper, Reference
from paretope_widgets.cli import main


@pytest.fixture
def path(fitted, tmp_path):
    pt.save_reference(fitted, tmp_path / "reference.h5ad")
    return tmp_path / "reference.h5ad"


@pytest.fixture
def cohort(fitted):
    """The same donors' cells on another platform."""
    rng = np.random.default_rng(0)
    counts = rng.binomial(fitted.X.toarray().astype(int), rng.uniform(0.2, 1, fitted.n_vars))
    other = ad.AnnData(counts.astype("f4"), fitted.obs[["donor", "condition"]], fitted.var[[]])
    other.obsm["spatial"] = fitted.obsm["spatial"]
    return other


@pytest.mark.parametrize("mapper", ["mixture", "ulm"])
def test_a_reference_gives_what_the_full_fit_gives(fitted, path, cohort, mapper):
    for target in (cohort, fitted.copy()):
        expected = pt.project(fitted, target, mapper)
        for reference in (path, str(path), pt.read(path), pt.read_reference(path)):
            pd.testing.assert_frame_equal(pt.project(reference, target, mapper), expected)


@pytest.mark.parametrize("options", [{"embedder": "pca"}, {"values": "traits"}])
@pytest.mark.parametrize("k", [1, 3])
def test_any_fit_can_be_saved(counts, tmp_path, options, k):
    pt.preprocess(counts, **options)
    fit = pt.fit(counts, k)
    saved = pt.save_reference(counts, tmp_path / "r.h5ad")
    usage = pt.project(tmp_path / "r.h5ad", counts.copy())
    assert saved.names == fit.names
    assert (usage.to_numpy().argmax(axis=1) == fit.usage.argmax(axis=1)).mean() > 0.95


def test_it_holds_names_markers_and_verdicts_but_nothing_of_the_cells(fitted, tmp_path):
    pt.rename(fitted, ["=1+1", "a/b", "Müller"])
    pt.save_reference(fitted, path := tmp_path / "r.h5ad")
    saved = pt.read_reference(path)
    assert saved.names == ("=1+1", "a/b", "Müller") == tuple(saved.verdicts["archetype"])
    top = saved.markers.groupby("archetype", observed=True).head(3)
    assert fitted.var.loc[top["feature"], "marker_of"].nunique() == 3
    np.testing.assert_allclose(saved.programs, pt.get_fit(fitted).programs, rtol=1e-6)
    shapes = []
    with h5py.File(path) as file:
        file.visititems(lambda _, item: shapes.extend(getattr(item, "shape", None) or ()))
    assert fitted.n_obs not in shapes


def test_a_reference_of_the_first_format_still_maps(fitted):
    usage = pt.project(Path(__file__).with_name("reference_1.h5ad"), fitted[:300].copy())
    assert pt.simulate.recovery(usage.to_numpy(), fitted.obsm["true_usage"][:300]).min() > 0.9


def test_genes_are_matched_between_ids_and_symbols(fitted, cohort, tmp_path):
    expected, ids = pt.project(fitted, cohort), [f"ENSG{n:011}" for n in range(fitted.n_vars)]
    fitted.var["gene_ids"] = ids
    saved = pt.save_reference(fitted, tmp_path / "r.h5ad")
    cohort.var_names = [f"{each}.7" for each in ids]
    pd.testing.assert_frame_equal(pt.project(saved, cohort), expected)


def test_other_files_are_never_replaced(fitted, path):
    with pytest.raises(InputError, match="overwrite=True"):
        pt.save_reference(fitted, path)
    fitted.write_h5ad(cells := path.with_name("cells.h5ad"))
    with pytest.raises(InputError, match="not a reference, so it is not replaced"):
        pt.save_reference(fitted, cells, overwrite=True)
    with pytest.raises(InputError, match="is not a reference"):
        pt.read_reference(cells)


def test_mistakes_are_named(fitted, path):
    with pytest.raises(InputError, match="reference has none"):
        pt.project(path, fitted, "simplex")
    with pytest.raises(InputError, match="Pass the reference first"):
        pt.project(fitted, pt.read(path))
    with pytest.raises(InputError, match="Use it whole"):
        pt.project(pt.read(path)[:2].copy(), fitted)
    with pytest.raises(InputError, match="holds no cells"):
        pt.preprocess(pt.read(path))
    newer = pt.read(path)
    newer.uns["paretope_reference"]["version"] = 2
    with pytest.raises(InputError, match="Upgrade paretope"):
        pt.read_reference(newer)


def test_a_third_party_s_mapper_keeps_its_own_state(fitted, cohort, tmp_path, register):
    @dataclass(frozen=True)
    class Mean(Mapper):
        """Give every cell the mean usages."""

        contract, supports, returns = 1, ("references",), "usages"

        def learn(self, subject, context):
            return {"mean": subject.usage.mean(axis=0)}

        def map(self, reference, target, context):
            assert isinstance(reference, Reference)
            return np.tile(reference.state["mean"], (target.n_cells, 1))

    register(Mean)
    pt.save_reference(fitted, path := tmp_path / "r.h5ad", mapper="mean")
    np.testing.assert_allclose(pt.project(path, cohort).iloc[0], pt.get_fit(fitted).usage.mean(0))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("markers", {}),
        ("profiles", {}),
        ("usage_regression", {}),
        ("quantile", {}),
        ("covariates", {"sample_key": "donor"}),
        ("conditions", {"sample_key": "donor", "condition": "condition"}),
    ],
)
def test_a_second_cohort_is_described_as_the_first(fitted, path, cohort, name, options):
    pt.project(path, cohort)
    columns = {"columns": ["condition", "donor"]} if name == "covariates" else {}
    first, second = (
        pt.characterize(each, name, **options, **columns).table for each in (fitted, cohort)
    )
    both = first.merge(second, on=["archetype", "feature"]).dropna(subset=["score_x", "score_y"])
    assert both["score_x"].corr(both["score_y"]) > 0.8
    pt.widgets.report(cohort, path.with_name("report.html"), strict=True)


def test_findings_on_mapped_cells_go_out_of_date_with_them(path, cohort):
    pt.project(path, cohort)
    pt.characterize(cohort, "markers")
    assert list(pt.outdated(cohort[:300].copy())) == ["archetypes_mixture/findings/markers"]
    with pytest.raises(InputError, match="needs a fit and its embedding"):
        pt.characterize(cohort, "shape")


def test_scores_choose_no_dominant_archetype(path, cohort):
    pt.project(path, cohort, "ulm")
    with pytest.raises(InputError, match="cannot be compared"):
        _ = pt.get_placement(cohort).dominant
    with pytest.raises(InputError, match="needs usages"):
        pt.characterize(cohort, "markers")
    assert pt.pl.spatial(cohort).figure.axes[-1].get_ylabel() == "Score of A1"


def test_unexplained_cells_are_marked_in_every_figure(path, cohort):
    cohort.X[:60] = cohort.X[:60, ::-1]
    pt.project(path, cohort)
    assert pt.get_placement(cohort).unexplained[:60].all()
    drawn = [
        pt.pl.spatial(cohort),
        pt.pl.spatial(cohort, "A2"),
        pt.pl.simplex(cohort, "donor"),
        pt.pl.embedding(cohort, "spatial", "blend"),
        pt.pl.usage(cohort, "donor"),
        pt.pl.expression(cohort, "A1", "gene1"),
    ]
    for ax in drawn:
        texts = ax.figure.findobj(lambda each: hasattr(each, "get_text"))
        assert any("unexplained" in each.get_text() for each in texts)


def test_the_commands_carry_a_fit_to_a_second_cohort(fitted, cohort, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    pt.write(fitted, "first.zarr")
    cohort.write_h5ad("second.h5ad")
    assert main(["reference", "first.zarr", "-o", "r.h5ad"]) == 0
    compare = ["--sample-key", "donor", "--condition", "condition"]
    assert main(["project", "r.h5ad", "second.h5ad", "-o", "a", *compare]) == 0
    assert main(["run", "r.h5ad", "--spatial", "second.h5ad", "-o", "b"]) == 0
    expected = pt.project(fitted, cohort)
    for out in "ab":
        table = pd.read_csv(f"{out}/tables/usage.csv", index_col=0)
        np.testing.assert_allclose(table[list(expected)], expected, atol=1e-6)
    assert "conditions" in pt.get_findings(pt.read("a/result.zarr"), "archetypes_mixture")
    assert "The reference explains" in Path("a/report.html").read_text(encoding="utf-8")
    assert (
        main(["run", "r.h5ad", "-o", "c"]) == main(["project", "second.h5ad", "r.h5ad", "-oc"]) == 1
    )
    assert "paretope project" in capsys.readouterr().err
