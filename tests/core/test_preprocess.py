import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from scipy import sparse

import paretope as pt
from paretope.errors import InputError


def logged(adata):
    adata = adata.copy()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    return adata


def scores(adata, **options):
    pt.preprocess(adata, n_dims=2, **options)
    return adata.obsm["X_pca"][:, :5]


def n_dims(adata, **options):
    pt.preprocess(adata, **options)
    return len(pt.get_preprocessing(adata).record["dims"])


@pytest.mark.parametrize("depth", [150, 5000], ids=["sparse", "dense"])
def test_variable_genes_and_components_equal_scanpys(depth):
    adata = pt.simulate.counts(500, 900, depth=depth)
    theirs = logged(adata)
    sc.pp.highly_variable_genes(theirs, n_top_genes=600)
    sc.pp.pca(theirs, 50, mask_var="highly_variable", dtype="float64")
    pt.preprocess(adata, "pca", n_top_genes=600, n_dims=3)
    np.testing.assert_array_equal(adata.var["paretope_variable"], theirs.var["highly_variable"])
    np.testing.assert_allclose(np.abs(adata.obsm["X_pca"]), np.abs(theirs.obsm["X_pca"]), atol=5e-3)


def test_x_is_unchanged_and_a_second_call_changes_nothing(counts):
    before = counts.X.copy()
    first = scores(counts).copy()
    np.testing.assert_array_equal(scores(counts), first)
    assert (before != counts.X).nnz == 0
    assert "paretope_pca" not in counts.obsm


def test_values_are_never_normalised_twice(counts):
    depth_only = counts.copy()
    sc.pp.normalize_total(depth_only)
    expected = scores(counts.copy())
    np.testing.assert_allclose(scores(depth_only), expected, atol=1e-3)
    np.testing.assert_allclose(scores(logged(counts)), expected, atol=1e-3)
    scaled = logged(counts)
    scaled.X = scaled.X.toarray()
    sc.pp.scale(scaled)
    theirs = sc.pp.pca(scaled.X, 5)
    np.testing.assert_allclose(np.abs(scores(scaled, embedder="pca")), np.abs(theirs), atol=1e-2)


def test_normalising_after_preprocess_does_not_normalise_twice(fitted):
    expected = pt.characterize(fitted).table["score"]
    np.testing.assert_allclose(pt.characterize(logged(fitted)).table["score"], expected, atol=1e-4)


@pytest.mark.parametrize(
    "form", ["dense", "csc", "integer", "view", "backed", "lazy csr", "lazy dense"]
)
def test_every_form_of_matrix_gives_one_result(counts, form, tmp_path):
    expected = scores(counts.copy())
    if "dense" in form:
        counts.X = counts.X.toarray()
    if form in ("csc", "integer"):
        counts.X = counts.X.tocsc() if form == "csc" else counts.X.astype(np.uint16)
    elif form == "view":
        counts = ad.concat([counts, counts], index_unique="-")[:400]
    elif form != "dense":
        path = tmp_path / ("cells.h5ad" if form == "backed" else "cells.zarr")
        pt.write(counts, path)
        counts = pt.read(path, lazy=True)
        assert not (sparse.issparse(counts.X) or isinstance(counts.X, np.ndarray))
    np.testing.assert_array_equal(scores(counts), expected)
    pt.fit(counts, np.int64(3))
    assert len(pt.characterize(counts).table) == 600


def test_a_users_embedding_is_kept_and_used_whole_when_it_is_named(counts):
    expected = scores(counts.copy())
    counts.obsm["X_pca"] = own = np.random.default_rng(0).normal(size=(400, 6))
    pt.preprocess(counts)
    assert counts.obsm["X_pca"] is own
    np.testing.assert_array_equal(pt.fit(counts, 3).embedding, expected)
    np.testing.assert_array_equal(pt.fit(counts, 3, use_rep="X_pca").embedding, own)


def test_a_users_pca_gets_the_number_of_dimensions(counts):
    adata = logged(counts)
    sc.pp.pca(adata)
    pt.preprocess(adata)
    assert pt.fit(adata, 3, use_rep="X_pca").positions.shape == (3, 2)


def test_cells_without_counts_are_marked_and_left_out(counts):
    expected = counts[2:].copy()
    counts.X = sparse.csr_matrix(counts.X.multiply(np.arange(400)[:, None] >= 2))
    for adata in (counts, expected):
        pt.preprocess(adata)
        pt.fit(adata, 3)
    assert np.isnan(counts.obsm["archetypes"][:2]).all()
    assert counts.obs["archetypes_dominant"].isna().sum() == 2
    np.testing.assert_array_equal(counts.obsm["archetypes"][2:], expected.obsm["archetypes"])
    assert pt.characterize(counts).table.equals(pt.characterize(expected).table)


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_counts_of_one_gene_name_are_summed(counts):
    half = counts.X[:, :1].toarray() // 2
    values = np.column_stack([counts.X.toarray(), half])
    values[:, :1] -= half
    split = ad.AnnData(values, var={"var_names": [*counts.var_names, "gene0"]})
    np.testing.assert_array_equal(scores(split), scores(counts))
    with pytest.raises(InputError, match="gene0.*var_names_make_unique"):
        pt.preprocess(ad.AnnData(values - values.mean(axis=0), var=split.var[[]]))


def test_missing_values_and_unknown_layers_are_refused(counts):
    with pytest.raises(InputError, match="Unknown layer 'raw'"):
        pt.preprocess(counts, layer="raw")
    counts.X.data[counts.X.indptr[5]] = np.nan
    with pytest.raises(InputError, match="1 of 400 cells .* row 5"):
        pt.preprocess(counts)


@pytest.mark.parametrize("k", [3, 6])
@pytest.mark.parametrize("depth_spread", [0, 0.6])
def test_shuffles_find_the_planted_dimensions(k, depth_spread):
    found = n_dims(pt.simulate.counts(800, 400, k, depth_spread=depth_spread))
    assert k - 1 <= found <= k


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("depth_spread", [0, 0.6])
def test_pure_noise_has_no_dimensions_and_its_fit_is_flagged(seed, depth_spread):
    noise = pt.simulate.counts(
        600, 300, fold_change=1, depth=600, depth_spread=depth_spread, random_state=seed
    )
    assert n_dims(noise) == 0
    assert "No dimension stands above noise" in pt.fit(noise, 3).summary()


def test_the_papers_rule_finds_dimensions_in_noise():
    assert (
        n_dims(pt.simulate.counts(300, 150, fold_change=1, depth=300), dimension_rule="paper") > 0
    )


def test_harmony_merges_batches():
    pytest.importorskip("harmonypy")
    adata = pt.simulate.counts(900, 300, 3)
    second = np.arange(900) % 2 == 1
    factors = np.where(second[:, None], np.random.default_rng(0).lognormal(0, 0.2, 300), 1)
    adata.X, adata.obs["run"] = np.round(adata.X.toarray() * factors), second.astype(int)

    def batch_gap():
        cells = pt.fit(adata, 4).embedding
        return np.linalg.norm(cells[second].mean(axis=0) - cells[~second].mean(axis=0))

    pt.preprocess(adata)
    before = batch_gap()
    pt.preprocess(adata, batch_key="run")
    assert batch_gap() < before / 3
    assert pt.simulate.recovery(pt.fit(adata, 3).usage, adata.obsm["true_usage"]).min() > 0.9


@pytest.mark.filterwarnings("ignore:Variable names are not unique")
def test_declared_counts_stay_counts_for_later_verbs(counts):
    counts.X = counts.X / (counts.X.max() / 20)  # fractional and small, so they look like logs
    counts.var_names = [*counts.var_names[:-1], "gene0"]
    pt.preprocess(counts, values="counts")
    pt.fit(counts, 3)
    assert pt.characterize(counts).wide().shape == (3, 199)
