import anndata as ad
import numpy as np
import pytest
from anndata import AnnData
from scipy.spatial.distance import cdist

import paretope as pt
from paretope.errors import InputError

squidpy = pytest.importorskip("squidpy")


@pytest.fixture
def tissue():
    adata = pt.simulate.tissue(500, 200, 3)
    adata.obsm["spatial"] += np.random.default_rng(0).normal(0, 20, (500, 2))
    pt.preprocess(adata, n_dims=2)
    pt.fit(adata, 3)
    return adata


def test_morans_i_is_the_textbook_formula(tissue):
    found = pt.characterize(tissue, "spatial_structure")
    nearest = cdist(tissue.obsm["spatial"], tissue.obsm["spatial"]).argsort(axis=1)[:, 1:7]
    centred = pt.get_fit(tissue).usage - pt.get_fit(tissue).usage.mean(axis=0)
    moran = (centred * centred[nearest].mean(axis=1)).sum(axis=0) / (centred**2).sum(axis=0)
    np.testing.assert_allclose(found.table["score"], moran, rtol=1e-5)
    assert (found.table["p_adjusted"] < 1e-10).all()


def test_neighbour_scores_are_the_limit_of_shuffling(tissue):
    pairs = pt.characterize(tissue, "spatial_structure").details["neighbours"]
    nearest = cdist(tissue.obsm["spatial"], tissue.obsm["spatial"]).argsort(axis=1)[:, 1:7]
    labels, rng = pt.get_fit(tissue).dominant.codes.astype(int), np.random.default_rng(0)

    def edges(labels):
        counts = np.bincount((3 * labels[:, None] + labels[nearest]).ravel(), minlength=9)
        return (counts.reshape(3, 3) + counts.reshape(3, 3).T) / (1 + np.eye(3))

    null = np.array([edges(rng.permutation(labels)) for _ in range(4000)])
    np.testing.assert_allclose(pairs["n_edges"], edges(labels).ravel())
    z = (edges(labels) - null.mean(axis=0)) / null.std(axis=0)
    np.testing.assert_allclose(pairs["score"], z.ravel(), rtol=0.05)


def test_sections_on_top_of_each_other_are_never_linked(tissue):
    shuffled = tissue.copy()
    shuffled.obsm["spatial"] = np.random.default_rng(0).permutation(tissue.obsm["spatial"])
    both = ad.concat(
        {"a": tissue, "b": shuffled}, label="slide", index_unique="-", uns_merge="first"
    )
    scores = pt.characterize(both, "spatial_structure").wide()
    np.testing.assert_allclose(
        scores["a"], pt.characterize(tissue, "spatial_structure").table["score"]
    )
    assert scores["b"].abs().max() < 0.08


def test_p_values_hold_for_archetypes_that_few_cells_use():
    rng, p_values = np.random.default_rng(0), []
    usage = np.vstack([np.repeat(np.eye(30), 6, axis=0), np.full((300, 30), 1 / 30)])
    adata = AnnData(shape=(480, 0), obsm={"X_pca": usage})
    pt.fit(adata, 30, optimizer=pt.plugins.create(pt.plugins.Optimizer, "active_set", effort=0))
    for _ in range(60):
        adata.obsm["spatial"] = rng.random((480, 2))
        p_values.extend(pt.characterize(adata, "spatial_structure").table["p_value"])
    assert np.mean(np.less(p_values, 0.05)) < 0.06 and np.mean(np.less(p_values, 0.002)) < 0.005


def test_a_mappers_result_is_described_stored_and_renamed(tissue, tmp_path):
    target = pt.simulate.tissue(400, 200, 3)
    target.X = target.X.multiply(np.arange(400)[:, None] >= 5).tocsr()
    pt.project(tissue, target, "ulm")
    assert (pt.characterize(target, "spatial_structure").table["n_cells"] == 395).all()
    pt.rename(target, {"A1": "first"}, key="archetypes_ulm")
    pt.write(target, tmp_path / "t.zarr")
    found = pt.get_findings(pt.read(tmp_path / "t.zarr"), "archetypes_ulm")["spatial_structure"]
    assert "first" in set(found.details["neighbours"]["receiver"])
    with pytest.raises(InputError, match="needs usages"):
        pt.characterize(target, "profiles")
