"""Seeded properties: what must not change a fit, and what must survive storage."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import ortho_group

import paretope as pt
from paretope.toolkit.matching import pair_up

SEEDS = range(8)
AWKWARD = ["<b>x</b>", "=1+1", "a/b", "$x$", "Müller", " pad ", "..", "_index", "%41", "nan", "1"]


def problem(seed):
    rng = np.random.default_rng(seed)
    k = int(rng.integers(2, 6))
    n_cells, n_dims = int(rng.choice([60, 700, 5000, 40_000])), int(rng.integers(k, 12))
    return (
        rng,
        k,
        pt.simulate.points(n_cells, n_dims, k, noise=0.1, random_state=seed).cells.astype(float),
    )


def assert_same_fit(first, second, rows=slice(None)):
    usage = first.usage_[rows]
    order = pair_up(cdist(usage.T, second.usage_[: len(usage)].T))
    assert second.r2_ == pytest.approx(first.r2_, abs=1e-6)
    np.testing.assert_allclose(second.usage_[: len(usage), order], usage, atol=5e-3)


@pytest.mark.parametrize("seed", SEEDS)
def test_turning_moving_and_scaling_change_nothing(seed):
    rng, k, cells = problem(seed)
    moved = (
        cells @ ortho_group.rvs(cells.shape[1], random_state=seed) + rng.normal(0, 1e3)
    ) * 10 ** rng.uniform(-6, 6)
    assert_same_fit(pt.Archetypes(k).fit(cells), pt.Archetypes(k).fit(moved))


@pytest.mark.parametrize("seed", SEEDS)
def test_order_seed_and_a_constant_column_change_nothing(seed):
    rng, k, cells = problem(seed)
    order = rng.permutation(len(cells))
    other = pt.Archetypes(k, random_state=seed + 1).fit(np.insert(cells[order], 1, 7.0, axis=1))
    assert_same_fit(pt.Archetypes(k).fit(cells), other, order)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_weight_is_so_many_copies(seed):
    rng, k, cells = problem(seed)
    twice = rng.random(len(cells)) < 0.3
    weighted = pt.Archetypes(k).fit(cells, sample_weight=1.0 + twice)
    assert_same_fit(weighted, pt.Archetypes(k).fit(np.vstack([cells, cells[twice]])))


@pytest.mark.parametrize("seed", SEEDS)
def test_archetypes_mix_real_cells_and_one_more_never_fits_worse(seed):
    _, k, cells = problem(seed)
    model = pt.Archetypes(k).fit(cells)
    archetypes, rows, shares = model.support_
    mixing = sparse.csr_array((shares, (archetypes, rows)), (k, len(cells)))
    np.testing.assert_allclose(mixing @ cells, model.archetypes_, atol=1e-9)
    assert model.rss_ == pytest.approx(np.square(cells - model.usage_ @ model.archetypes_).sum())
    assert pt.Archetypes(k + 1).fit(cells).r2_ >= model.r2_ - 1e-9


@pytest.mark.parametrize("seed", SEEDS)
def test_any_results_survive_any_way_of_storing(seed, tmp_path):
    rng = np.random.default_rng(seed)
    k, adata = int(rng.integers(1, 6)), pt.simulate.counts(150, 60, 3, random_state=seed)
    adata.X = adata.X.multiply(rng.random((150, 1)) > 0.05).tocsr()
    adata.var_names = [*AWKWARD, *adata.var_names[len(AWKWARD) :]]
    adata.obs["group"] = pd.Categorical(rng.choice(AWKWARD[:4], 150))
    path, key = tmp_path / ("a.h5ad", "a.zarr")[seed % 2], ("archetypes", "my fit")[seed // 4]
    pt.write(adata, path)
    pt.preprocess(adata)
    pt.fit(adata, k, key=key, delta=float(rng.choice([0, 0.1])))
    for name in ("profiles", "covariates"):
        pt.characterize(adata, name, key=key)
    fit = pt.rename(adata, list(map(str, rng.choice(AWKWARD, k, replace=False))), key=key)
    if seed // 2 % 2:
        pt.save(adata, path)
    else:
        pt.write(adata, path, overwrite=True)
    order = rng.permutation(150)
    for back in (pt.read(path, lazy=True), (ad.read_h5ad, ad.read_zarr)[seed % 2](path)):
        again = pt.get_fit(back[order], key)
        assert (again.names, again.record, again.r2) == (fit.names, fit.record, fit.r2)
        np.testing.assert_array_equal(again.usage, fit.usage[order])
        for name, found in pt.get_findings(adata, key).items():
            pd.testing.assert_frame_equal(pt.get_findings(back, key)[name].table, found.table)
