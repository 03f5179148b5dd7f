"""Each result knows what it was made from."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse

import paretope as pt
from paretope._data.survey import Survey
from paretope.errors import InputError, OutOfDateError


def analysed(seed=0, **options):
    adata = pt.simulate.counts(300, 120, 3, random_state=seed)
    pt.preprocess(adata, n_dims=3, **options)
    pt.fit(adata, 3)
    return adata


def normalise(adata):
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)


@pytest.fixture
def passes(monkeypatch):
    """List the surveys of a matrix, each of which reads all of it."""
    calls, survey = [], Survey.of
    monkeypatch.setattr(Survey, "of", lambda *a, **k: calls.append(1) or survey(*a, **k))
    return calls


def edit_one_count(adata):
    adata.X.data[-1] += 1


def set_missing(adata):
    adata.X.data[0] = np.nan


def scale(adata):
    adata.X = adata.X.toarray()
    sc.pp.scale(adata)


REPLACEMENTS = {
    "other counts": lambda a: setattr(a, "X", pt.simulate.counts(*a.shape, random_state=9).X),
    "doubled": lambda a: setattr(a, "X", 2 * a.X),
    "genes traded": lambda a: setattr(a, "X", a.X[:, ::-1]),
    "one count": edit_one_count,
    "missing": set_missing,
    "scaled": scale,
    "others, normalised": lambda a: (setattr(a, "X", a.X[::-1]), normalise(a)),
}


@pytest.mark.parametrize("change", REPLACEMENTS)
def test_replaced_counts_outdate_all_that_rests_on_them(fitted, change):
    pt.select(fitted, [2, 3])
    pt.characterize(fitted)
    pt.project(fitted, fitted, "ulm")
    assert not pt.outdated(fitted)
    REPLACEMENTS[change](fitted)
    assert len(pt.outdated(fitted)) == 5
    getters = pt.get_fit, pt.get_selection, pt.get_preprocessing, pt.get_findings
    for get in (*getters, lambda a: pt.get_values(a, "A1"), lambda a: pt.fit(a, 3)):
        with pytest.raises(OutOfDateError, match="Call paretope.preprocess again"):
            get(fitted)
    assert pt.fit(fitted, 3, use_rep="X_pca").n_archetypes == 3


@pytest.mark.parametrize("normalised", [False, True])
def test_counts_are_still_checked_after_genes_and_cells_are_dropped(fitted, normalised):
    part = fitted[::2, ::3].copy()
    other = part.copy()
    other.X = other.X[::-1]
    for each in (part, other) if normalised else ():
        normalise(each)
    assert not pt.outdated(part)
    assert "archetypes" in pt.outdated(other)


HARMLESS = {
    "dense": lambda a: setattr(a, "X", a.X.toarray().astype(np.int16)),
    "by column": lambda a: setattr(a, "X", a.X.tocsc().astype(np.float64)),
    "normalised": normalise,
    "genes reordered": lambda a: a._inplace_subset_var(np.arange(a.n_vars)[::-1]),
    "cells renamed": lambda a: setattr(a, "obs_names", "x" + a.obs_names),
    "counts moved": lambda a: (a.layers.update(counts=a.X.copy()), scale(a)),
    "left out": lambda a: setattr(a, "X", None),
}


@pytest.mark.parametrize("change", HARMLESS)
def test_the_same_counts_in_another_form_outdate_nothing(fitted, change):
    pt.characterize(fitted)
    pt.project(fitted, fitted, "ulm")
    HARMLESS[change](fitted)
    assert not pt.outdated(fitted)


def test_counts_that_moved_to_a_layer_are_read_there(fitted):
    expected = pt.characterize(fitted).table
    HARMLESS["counts moved"](fitted)
    pd.testing.assert_frame_equal(pt.characterize(fitted).table, expected)


def test_findings_rest_on_just_what_they_read(fitted):
    pt.characterize(fitted, "profiles")
    pt.characterize(fitted, "conditions", condition="condition", sample_key="donor")
    pt.characterize(fitted, "shape")
    fitted.var_names = fitted.var_names.str.upper()
    assert list(pt.get_findings(fitted)) == ["conditions", "shape"]
    fitted.obs["condition"] = fitted.obs["condition"].astype(str)
    assert "conditions" in pt.get_findings(fitted)
    fitted.obs["condition"] = fitted.obs["condition"].to_numpy()[::-1]
    with pytest.raises(OutOfDateError, match=r"obs\['condition'\] has changed.*characterize"):
        pt.get_findings(fitted)["conditions"]
    assert list(pt.get_findings(fitted[::-1])) == ["shape"]
    assert not pt.get_findings(fitted[1:])


def test_findings_on_a_users_embedding_rest_on_the_counts(counts):
    counts.obsm["mine"] = counts.obsm["true_usage"]
    pt.fit(counts, 3, use_rep="mine")
    pt.characterize(counts)
    pt.preprocess(counts, n_dims=2)
    assert not pt.outdated(counts)
    counts.X = counts.X[::-1]
    assert set(pt.outdated(counts)) == {"paretope", "archetypes/findings/profiles"}


def test_a_check_reads_a_matrix_once(fitted, passes, tmp_path):
    for _ in range(3):
        pt.get_fit(fitted)
        pt.get_fit(fitted[:100])
        pt.characterize(fitted, "shape")
    assert len(passes) == 1


@pytest.mark.parametrize("made_in_memory", [False, True])
def test_a_check_does_not_read_an_unchanged_store(
    counts, passes, tmp_path, made_in_memory, monkeypatch
):
    monkeypatch.setattr("paretope._store.matrices._MAX_GLANCED", 10_000)
    path = tmp_path / "cells.zarr"
    pt.write(analysed() if made_in_memory else counts, path)
    if not made_in_memory:
        pt.preprocess(adata := pt.read(path, lazy=True), n_dims=3)
        pt.fit(adata, 3)
        pt.save(adata, path)
    passes.clear()
    adata = pt.read(path, lazy=True)
    table = pt.characterize(adata).table
    assert not passes
    pd.testing.assert_frame_equal(table, pt.characterize(pt.read(path)).table)
    adata.obsm = {name: each[::-1] for name, each in adata.obsm.items()}
    assert "archetypes" in pt.outdated(adata)


def test_a_verb_sees_an_edit_that_a_glance_at_a_large_matrix_misses(fitted, monkeypatch):
    monkeypatch.setattr("paretope._store.matrices._MAX_GLANCED", 10)
    monkeypatch.setattr("paretope._store.matrices._N_GLANCED", 10)
    pt.get_fit(fitted)
    fitted.X.data[5] += 1
    with pytest.raises(OutOfDateError):
        pt.characterize(fitted)
    assert "archetypes" in pt.outdated(fitted)


@pytest.mark.parametrize("uns_merge", ["first", "same", "unique", "only"])
def test_two_analyses_joined_are_not_one(uns_merge):
    parts = [analysed(seed) for seed in range(2)]
    for part in parts:
        pt.select(part, [2, 3])
        pt.characterize(part)
        pt.project(part, part, "ulm")
    both = ad.concat(parts, merge="first", uns_merge=uns_merge, index_unique="-")
    for get in (pt.get_fit, pt.get_selection, pt.get_preprocessing, lambda a: pt.fit(a, 3)):
        with pytest.raises(InputError, match="Call paretope"):
            get(both)
    with pytest.raises(InputError, match="Call paretope"):
        pt.get_placement(both, "archetypes_ulm")
    pt.preprocess(both, n_dims=3)
    pt.fit(both, 3)
    pt.project(both, both, "ulm")
    assert not pt.outdated(both)


def test_the_parts_of_one_analysis_can_be_joined_again(fitted):
    pt.characterize(fitted)
    again = ad.concat([fitted[300:], fitted[:300]], merge="same", uns_merge="first")
    assert not pt.outdated(again)


def test_a_subset_is_not_fitted_in_the_components_of_the_whole(fitted):
    part = fitted[fitted.obs["program0"] < 0.1].copy()
    for verb in (pt.fit, pt.select, pt.niches):
        with pytest.raises(OutOfDateError, match="other cells.*preprocess again.*use_rep='X_pca'"):
            verb(part, 2)
    np.testing.assert_array_equal(
        pt.fit(part, 2, use_rep="X_pca").embedding, part.obsm["X_pca"][:, :5]
    )
    pt.preprocess(part)
    embedding = pt.fit(part, 2).embedding
    assert np.abs(np.average(embedding, axis=0, weights=part.obs["paretope_weight"])).max() < 1e-4


@pytest.mark.parametrize("recorded", [True, False], ids=["scanpy", "another tool"])
def test_nor_in_a_users_components_of_the_whole(counts, recorded):
    normalise(counts)
    sc.pp.pca(counts, 10)
    if not recorded:
        del counts.uns["pca"]
    assert pt.fit(counts, 3).record["use_rep"] == "X_pca"
    part = counts[counts.obsm["true_usage"][:, 0] < 0.1].copy()
    with pytest.raises(OutOfDateError, match="other cells"):
        pt.fit(part, 2)
    pt.preprocess(part)
    assert pt.fit(part, 2).record["use_rep"] == "paretope_pca"


def test_embeddings_stand_side_by_side(fitted, tmp_path):
    expected = pt.characterize(fitted, "quantile").table
    pt.preprocess(fitted, n_top_genes=100, n_dims=2, key_added="X_few")
    assert pt.fit(fitted, 3, key="few").record["use_rep"] == "X_few"
    pt.write(fitted, tmp_path / "cells.h5ad")
    adata = pt.read(tmp_path / "cells.h5ad")
    pd.testing.assert_frame_equal(pt.characterize(adata, "quantile").table, expected)
    assert pt.get_preprocessing(adata, "X_pca").record["n_variable"] == 300
    assert pt.get_columns(adata) == pt.get_columns(pt.testing.planted())
    pt.preprocess(adata, n_top_genes=50, n_dims=2, key_added="X_few")
    assert list(pt.outdated(adata)) == ["few"]
    with pytest.raises(InputError, match="other data under 'spatial'"):
        pt.preprocess(adata, key_added="spatial")


def test_an_identical_refit_keeps_names_findings_and_maps(fitted):
    pt.characterize(fitted)
    pt.project(fitted, fitted, "ulm")
    pt.rename(fitted, ["x", "y", "z"])
    pt.preprocess(fitted, n_dims=5)
    assert pt.fit(fitted, 3).names == ("x", "y", "z")
    assert list(pt.get_findings(fitted)) == ["profiles"]
    assert pt.get_placement(fitted, "archetypes_ulm").names == ("x", "y", "z")


def test_a_map_rests_on_its_tissue_and_on_its_reference(fitted):
    tissue = pt.simulate.counts(100, 300, 3)
    pt.project(fitted, tissue, "ulm")
    assert not pt.outdated(tissue[::2], fitted)
    pt.fit(fitted, 2)
    assert not pt.outdated(tissue)
    assert "paretope.project" in pt.outdated(tissue, fitted)["archetypes_ulm"]
    tissue.X = tissue.X[::-1]
    with pytest.raises(OutOfDateError, match="paretope.project"):
        pt.get_placement(tissue)


@pytest.mark.parametrize("by", [None, "condition", "archetypes"])
def test_niches_rest_on_what_they_average(fitted, by):
    pt.niches(fitted, 2, by=by, section_key=None)
    pt.rename(fitted, ["x", "y", "z"])
    assert not pt.outdated(fitted) and not pt.outdated(fitted[::2])
    if by == "archetypes":
        assert list(pt.get_fit(fitted, "niches").traits) == ["x", "y", "z"]
    moved = fitted.copy()
    moved.obsm["spatial"] = moved.obsm["spatial"][::-1]
    fitted.obs["condition"] = fitted.obs["condition"].to_numpy()[::-1]
    pt.preprocess(fitted, n_dims=3, n_top_genes=100)
    for adata in (fitted, moved):
        with pytest.raises(OutOfDateError, match="paretope.niches"):
            pt.get_fit(adata, "niches")


def test_ellipses_belong_to_the_optimizer_that_was_resampled(fitted):
    bootstrap = pt.plugins.create(pt.plugins.Criterion, "bootstrap", n_replicates=10)
    choice = pt.select(fitted, [3], criteria=bootstrap)
    assert choice.describes(pt.get_fit(fitted)) and len(pt.get_ellipsoids(fitted)[0]) == 3
    for options in ({"optimizer": "min_volume"}, {"delta": 0.2}):
        assert not choice.describes(pt.fit(fitted, 3, **options))
        with pytest.raises(InputError, match="bootstrap"):
            pt.get_ellipsoids(fitted)


def test_positions_are_matched_only_within_one_embedding(fitted):
    halves = [fitted[start::2].copy() for start in range(2)]
    shared = [pt.fit(half, 3, use_rep="X_pca") for half in halves]
    assert pt.match(*shared, by="position")["distance"].max() < 2
    for embed in (pt.preprocess, sc.pp.pca):
        for half in halves:
            embed(half)
        with pytest.raises(InputError, match="different embeddings"):
            pt.match(*(pt.fit(half, 3) for half in halves), by="position")
    bare = [ad.AnnData(shape=(300, 0), obsm={"mine": half.obsm["X_pca"]}) for half in halves]
    with pytest.raises(InputError, match="different embeddings"):
        pt.match(*(pt.fit(each, 3) for each in bare), by="position")


MASKS = {
    "0 and 1": lambda mask: mask.astype(int),
    "floats": lambda mask: mask.to_numpy(float),
    "sorted": lambda mask: mask.sort_values(),
    "only the chosen": lambda mask: mask[mask],
    "sorted by row number": lambda mask: mask.reset_index(drop=True).sort_values(),
    "nullable": lambda mask: mask.astype("boolean").where(mask),
    "categories": lambda mask: mask.astype("category"),
    "names": lambda mask: mask.index[mask][::-1],
    "row numbers": np.flatnonzero,
    "list": list,
}


@pytest.mark.parametrize("form", MASKS)
def test_every_way_to_choose_cells_chooses_the_same(fitted, form):
    mask = fitted.obs["condition"] == "treated"
    chosen = pt.reconstruct(fitted, "gene1", cells=MASKS[form](mask)).index
    assert chosen.equals(mask.index[mask])


def test_a_choice_of_cells_that_is_no_mask_is_refused(fitted):
    for cells, message in [
        (fitted.obs["donor"].cat.codes, "repeat"),
        (fitted.obs["program0"], "fractional"),
        ([True, False], "2 values for 600 cells"),
        (pd.Series(True, ["x", "y"]), "Unknown cell 'x'"),
    ]:
        with pytest.raises(InputError, match=message):
            pt.characterize(fitted, cells=cells)


@pytest.fixture
def store(tmp_path):
    pt.write(analysed(), tmp_path / "cells.h5ad")
    return tmp_path / "cells.h5ad"


def test_saving_keeps_the_findings_and_names_that_others_saved(store):
    first, second = pt.read(store), pt.read(store)
    pt.characterize(first, "profiles")
    pt.rename(first, ["x", "y", "z"])
    pt.save(first, store)
    pt.characterize(second, "top_genes")
    pt.save(second, store)
    found = pt.get_findings(back := pt.read(store))
    assert {name: set(each.table["archetype"]) for name, each in found.items()} == {
        name: {"x", "y", "z"} for name in ("profiles", "top_genes")
    }
    assert set(back.obs["archetypes_dominant"]) == {"x", "y", "z"}


def test_an_earlier_fit_is_not_saved_over_a_later_one_with_findings(store):
    first, second = pt.read(store), pt.read(store)
    pt.fit(first, 2)
    pt.characterize(first)
    pt.save(first, store)
    with pytest.raises(InputError, match="findings that this would drop"):
        pt.save(second, store)
    pt.fit(first, 4)
    pt.fit(first, 5)
    pt.save(first, store)
    assert pt.get_fit(pt.read(store)).n_archetypes == 5


def test_saving_never_replaces_the_embedding_under_another_fit(store):
    adata = pt.read(store)
    pt.preprocess(adata, n_top_genes=50, n_dims=3)
    pt.fit(adata, 3, key="few")
    with pytest.raises(InputError, match="'archetypes' rests on.*key_added"):
        pt.save(adata, store)
    adata = pt.read(store)
    pt.preprocess(adata, n_top_genes=50, n_dims=3, key_added="X_few")
    pt.fit(adata, 3, key="few")
    pt.save(adata, store)
    assert not pt.outdated(back := pt.read(store)) and len(pt.get_keys(back)) == 2


def test_results_are_not_saved_to_other_counts(store):
    with pytest.raises(InputError, match="other counts"):
        pt.save(analysed(1), store)
    adata = pt.read(store)
    adata.X = sparse.csr_matrix(adata.X[::-1])
    with pytest.raises(OutOfDateError):
        pt.save(adata, store)


def test_results_of_the_first_format_are_checked_as_far_as_they_recorded():
    adata = pt.read(Path(__file__).with_name("format_1_tissue.h5ad"))
    assert not pt.outdated(adata)
    assert pt.get_fit(adata[::2]).n_archetypes == 3
    with pytest.raises(OutOfDateError, match="other cells"):
        pt.fit(adata[::2].copy(), 2)
    twice = ad.concat([adata, adata], merge="first", uns_merge="first", index_unique="-")
    adata.X = adata.X[::-1]
    assert "archetypes" in pt.outdated(adata) and "archetypes" in pt.outdated(twice)
