import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import paretope as pt
from paretope.errors import InputError
from paretope.toolkit.matching import pair_up
from paretope_plugins.mappers.mixture.model import Model

BLOOD = ["B", "NK", "CD14+ Mono", "Memory CD4 T"]


def cells_of(counts, genes):
    return ad.AnnData(sparse.csr_matrix(counts, dtype="f4"), var=pd.DataFrame(index=genes))


def fit_of(adata, k, *embedder):
    pt.preprocess(adata, *embedder)
    pt.fit(adata, k)
    return adata


@pytest.fixture(scope="module")
def world():
    """A fit to nearly pure cells of four types, and a way to draw other cells from those types."""
    rng = np.random.default_rng(0)
    programs = rng.lognormal(0, 1, 400) * np.where(rng.random((5, 400)) < 0.12, 12, 1)
    programs /= programs.sum(axis=1, keepdims=True)
    genes = [f"g{n}" for n in range(400)]

    def draw(alpha, platform=0.0, n=500, depth=2000):
        usage = rng.dirichlet(np.maximum(alpha, 1e-6), n)
        factors = rng.lognormal(-(platform**2) / 2, platform, 400)
        depths = depth * rng.lognormal(0, 0.4, (n, 1))
        return cells_of(rng.poisson(depths * (usage @ programs) * factors), genes), usage

    reference, usage = draw([0.1, 0.1, 0.1, 0.1, 0], n=800)
    own = pt.get_fit(fit_of(reference, 4)).usage
    order = pair_up(-np.corrcoef(usage[:, :4].T, own.T)[:4, 4:])
    return reference, draw, lambda target: pt.project(reference, target).to_numpy()[:, order]


def error(usage, truth):
    return np.sqrt(np.mean((usage - truth[:, :4]) ** 2))


@pytest.mark.parametrize("platform", [0, 1])
def test_usages_are_recovered_whatever_each_gene_s_efficiency(world, platform):
    _, draw, mapped = world
    target, truth = draw([2, 0.5, 0.5, 0.3, 0], platform)
    assert error(mapped(target), truth) < 0.04
    assert pt.get_placement(target).unexplained.mean() < 0.05


def test_a_small_panel_is_enough(world):
    _, draw, mapped = world
    target, truth = draw([0.5, 0.5, 0.5, 0.5, 0], 0.7, depth=10_000)
    assert error(mapped(target[:, :40].copy()), truth) < 0.07


@pytest.mark.parametrize("base", [np.e, 2, 10])
def test_logarithms_give_the_usages_of_their_counts(world, base):
    _, draw, mapped = world
    target, _ = draw([0.5, 0.5, 0.5, 0.5, 0], 0.5, n=200)
    counts = target.X.toarray()
    logs = np.log1p(counts / counts.sum(axis=1, keepdims=True) * 1e4) / np.log(base)
    np.testing.assert_allclose(mapped(cells_of(logs, target.var_names)), mapped(target), atol=1e-3)


def test_intensities_above_a_background_are_placed(world):
    _, draw, mapped = world
    target, truth = draw([0.3, 0.3, 0.3, 0.3, 0], 1, depth=50_000)
    shares = target.X.toarray()[:, :80] / target.X.sum(axis=1).A
    noise = np.random.default_rng(1).normal(0, 0.02, shares.shape)
    stain = cells_of(shares / shares.max(axis=0) + 0.2 + noise, target.var_names[:80])
    assert (mapped(stain).argmax(axis=1) == truth.argmax(axis=1)).mean() > 0.85
    assert any("standardised" in note for note in pt.get_placement(stain).record["notes"])


def test_an_archetype_that_the_target_lacks_is_not_invented(world):
    _, draw, mapped = world
    assert mapped(draw([0.5, 0.5, 0.5, 0, 0], 1)[0])[:, 3].mean() < 0.03
    assert mapped(draw([0, 0, 1, 0, 0], 1)[0])[:, 2].mean() > 0.9


def test_a_depleted_archetype_of_a_continuum_is_not_taken_for_absent():
    cells = pt.simulate.counts(3000, 500, 4)
    truth, rng = cells.obsm["true_usage"], np.random.default_rng(0)
    rows = 1500 + np.flatnonzero(rng.random(1500) < 1.1 - 1.5 * truth[1500:, 0])
    usage = pt.project(fit_of(cells[:1500].copy(), 4), cells[rows].copy()).to_numpy()
    assert usage.mean(axis=0).min() > 0.4 * truth[rows, 0].mean()


def test_a_rare_archetype_is_kept(world):
    _, draw, mapped = world
    target, truth = draw([0.05, 0.05, 0.05, 0.002, 0], 0.5, n=1000)
    assert mapped(target)[truth[:, 3] > 0.9, 3].min() > 0.8


@pytest.mark.parametrize("share", [0.01, 0.1])
def test_cells_of_an_unknown_type_are_marked_even_as_the_majority(world, share):
    _, draw, mapped = world
    target, truth = draw([0.01, 0.01, 0.01, 0.01, share], 0.5)
    mapped(target)
    marked = target.obs["archetypes_mixture_unexplained"]
    assert marked[truth[:, 4] > 0.9].mean() > 0.95
    assert marked[truth[:, 4] < 0.01].mean() < 0.05


def test_a_foreign_tissue_is_called_foreign_unless_a_limit_is_given(world):
    reference, draw, mapped = world
    target, _ = draw([0.3, 0.3, 0.3, 0.3, 0])
    target.var_names = np.random.default_rng(0).permutation(target.var_names)
    mapped(target)
    assert pt.get_placement(target).unexplained.all()
    assert any("foreign" in note for note in pt.get_placement(target).record["notes"])
    with pytest.raises(InputError, match="explains 0 of these 500 cells"):
        pt.characterize(target, "markers")
    pt.project(reference, target, max_misfit=100)
    assert not pt.get_placement(target).unexplained.any()


@pytest.mark.parametrize("depth", [300, 3000, 100_000])
def test_the_misfit_is_the_divergence_of_the_true_shares_at_any_depth(depth):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet(np.ones(100) * 5)
    model = Model(shares[:, None], np.ones(100), np.ones(100), 1e-6)
    shifted = shares * rng.lognormal(0, 0.7, 100)
    for truth in (shares, shifted / shifted.sum()):
        counts = sparse.csr_array(rng.multinomial(depth, truth, 200).astype(float))
        misfit = model.misfit(counts, model.amounts(counts))
        assert misfit.mean() == pytest.approx(stats.entropy(truth, shares), abs=0.025)


def test_empty_cells_and_a_single_cell_are_handled(world):
    _, draw, mapped = world
    target, truth = draw([0.05, 0.05, 0.05, 0.05, 0], n=20)
    assert mapped(target[:1].copy()).argmax() == truth[0].argmax()
    target.X = sparse.csr_matrix(target.X.multiply((np.arange(20) > 0)[:, None]))
    assert np.isnan(mapped(target)).any(axis=1).tolist() == [True] + [False] * 19
    assert not pt.get_placement(target).unexplained[0]


@pytest.mark.parametrize("embedder", ["depth_free_pca", "pca"])
def test_real_cells_get_their_own_dominant_archetype(data, embedder):
    cells = fit_of(pt.read(data / "counts/pancreas.h5ad"), 8, embedder)
    pt.project(cells, cells)
    mapped = pt.get_placement(cells, "archetypes_mixture")
    assert (mapped.dominant == pt.get_fit(cells).dominant).mean() > 0.98


def test_traits_are_placed_in_their_own_units(data):
    table = fit_of(pt.read(data / "tables/skel.csv"), 3)
    usage = pt.project(table, table[table.obs["Gender"] == table.obs["Gender"].iloc[0]].copy())
    own = pd.DataFrame(pt.get_fit(table).usage, table.obs_names).loc[usage.index]
    np.testing.assert_allclose(usage, own, atol=0.01)


def test_a_state_that_only_the_target_has_does_not_take_over_an_archetype(data):
    reference = fit_of(pt.read(data / "counts/pbmc3k.h5ad"), 9)
    memory = pt.get_fit(reference).usage[reference.obs["cell_type"] == "Memory CD4 T"].mean(axis=0)
    target = pt.read(data / "conditions/pbmc_interferon.h5ad")
    usage = pt.project(reference, target).iloc[:, memory.argmax()]
    assert usage[target.obs["condition"] == "ctrl"].mean() > 0.05


def test_blood_of_another_study_is_unmixed_and_its_brain_is_foreign(data):
    reference = fit_of(pt.read(data / "counts/pbmc.h5ad")[::3].copy(), 4)
    other, rng = pt.read(data / "counts/pbmc3k.h5ad"), np.random.default_rng(0)
    other = other[other.obs["cell_type"].isin(BLOOD)]
    members = sparse.csr_array(rng.random((500, other.n_obs)) < 4 / other.n_obs, dtype="f4")
    members = members[members.sum(axis=1) > 0]
    truth = members @ (pd.get_dummies(other.obs["cell_type"]).to_numpy() * other.X.sum(axis=1).A)
    truth /= truth.sum(axis=1, keepdims=True)
    spots = cells_of(members @ other.X, other.var_names)
    found = (pt.project(reference, spots, name).to_numpy() for name in ("mixture", "simplex"))
    ours, plain = (error(usage[:, pair_up(-truth.T @ usage)], truth) for usage in found)
    assert ours < 0.7 * plain
    pt.project(reference, brain := pt.read(data / "spatial/visium_hippocampus.h5ad"))
    assert len(pt.get_placement(brain).explained) == 0
