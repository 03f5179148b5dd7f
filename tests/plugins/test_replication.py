from dataclasses import dataclass

import numpy as np
import pytest
from anndata import AnnData

import paretope as pt
from paretope.plugins import Criterion, create
from paretope_plugins.criteria.replication.halves import Level, _quarters
from paretope_plugins.criteria.replication.samples import owners


def selected(adata, *args, **options):
    pt.preprocess(adata)
    return pt.select(adata, *args, **options)


@pytest.mark.parametrize(("k", "n_cells"), [(2, 300), (4, 400), (10, 1200)])
def test_the_true_number_is_found(k, n_cells):
    selection = selected(pt.simulate.counts(n_cells, 500, k, depth=5000, random_state=k))
    row = selection.table.set_index("n_archetypes").loc[k]
    assert selection.recommended == k
    assert row["replicates"]
    assert f"r ≥ {np.floor(100 * row['replication']) / 100:.2f}" in selection.reason


@pytest.mark.parametrize("seed", range(3))
def test_noise_has_no_archetypes(seed):
    noise = pt.simulate.counts(300, 300, fold_change=1, depth_spread=0.6, random_state=seed)
    selection = selected(noise)
    assert selection.recommended == 1
    assert "no reliable archetypes" in selection.reason


@pytest.mark.parametrize("seed", [1, 2, 4])
def test_the_noise_of_one_gene_on_a_small_panel_is_no_archetype(seed):
    rng = np.random.default_rng(seed)
    shares = rng.lognormal(0, 1.3, 20)
    depths = rng.lognormal(np.log([30, 100, 500][seed % 3]), 1.2, 3000)
    counts = rng.poisson(np.outer(depths, shares / shares.sum())).astype(np.float32)
    selection = selected(AnnData(counts[counts.any(axis=1)]))
    assert selection.recommended == 1
    assert "no gene follows the usages" in selection.reason


def test_halves_do_not_share_their_noise():
    table = selected(pt.simulate.counts(400, 400, fold_change=1), [2, 3, 4]).table
    assert (table["replication"] < 0.6).all()


def test_the_seed_changes_nothing(counts):
    first, second = (selected(counts.copy(), random_state=seed) for seed in (0, 1))
    assert first.recommended == second.recommended == 3
    assert first.table.equals(second.table)


def with_a_state_in_the_first_sample(n_samples):
    rng = np.random.default_rng(0)
    samples = np.arange(960) % n_samples
    usage = rng.dirichlet(np.full(4, 0.3), len(samples))
    usage[samples > 0, 3] = 0
    usage /= usage.sum(axis=1, keepdims=True)
    adata = pt.simulate.counts(len(samples), 400, 4, usage=usage)
    adata.obs["donor"] = [f"d{sample}" for sample in samples]
    return adata


def test_a_state_of_one_sample_is_not_counted():
    selection = selected(with_a_state_in_the_first_sample(8))
    assert selection.recommended == 3
    assert "K = 4 would gain only states of single samples" in selection.reason


@pytest.mark.parametrize("treated", [["d0"], ["d0", "d1"]], ids=["alone", "with_a_peer"])
def test_a_state_counts_if_its_whole_condition_has_it(treated):
    adata = with_a_state_in_the_first_sample(8)
    adata.obs["condition"] = np.where(adata.obs["donor"].isin(treated), "drug", "control")
    assert selected(adata).recommended == (4 if len(treated) == 1 else 3)


def test_a_state_of_a_condition_with_several_samples_counts():
    adata = with_a_state_in_the_first_sample(4)
    adata.obs["condition"] = np.where(adata.obs["donor"] == "d0", "drug", "control")
    adata.obs["donor"] += np.random.default_rng(0).choice(["a", "b"], adata.n_obs)
    assert selected(adata).recommended == 4


@pytest.mark.parametrize("columns", [["donor"], []])
def test_two_samples_may_be_two_conditions(columns):
    adata = with_a_state_in_the_first_sample(2)
    adata.obs = adata.obs[columns]
    assert selected(adata).recommended == 4


def test_an_archetype_belongs_to_the_sample_of_its_purest_cells():
    share = np.linspace(0, 1, 800)
    samples = np.where(share > 0.9, 1, 1 + np.arange(800) % 4)
    assert owners(np.column_stack([share, 1 - share]), samples, 0 * samples) == {1}


def test_a_given_range_is_judged_in_full_and_never_left(counts):
    selection = selected(counts, [2, 4, 9])
    assert selection.table["n_archetypes"].tolist() == [2, 4, 9]
    assert selection.table["replication"].notna().all()
    assert selection.recommended in (1, 2)
    assert pt.select(counts, range(2, 6)).recommended == 3


def test_too_few_cells_are_named_as_the_cause(embedded):
    selection = pt.select(embedded(np.random.default_rng(0).normal(size=(7, 3))))
    assert selection.recommended == 1
    assert "too few cells" in selection.reason


def test_a_bare_embedding_is_enough(embedded):
    rng = np.random.default_rng(0)
    points = rng.dirichlet(np.full(4, 0.4), 600) @ np.eye(4, 8) + rng.normal(0, 0.03, (600, 8))
    assert pt.select(embedded(points)).recommended == 4


@pytest.mark.parametrize(
    ("replication", "best"),
    [
        ({2: 1.0, 3: 0.91}, 3),
        ({5: 0.99, 6: 0.6, 9: 0.93}, 9),
        ({10: 0.99, 11: 0.92}, 10),
        ({2: 0.88}, 1),
        ({2: 0.5, 12: 0.88}, 12),
    ],
)
def test_a_finer_level_must_be_worth_its_doubt(replication, best):
    levels = {k: Level(np.eye(k), np.full(k, r), np.ones(k)) for k, r in replication.items()}
    assert create(Criterion, "replication")._leader(levels) == best


@pytest.mark.parametrize(("n_cells", "n_genes"), [(400, 300), (30, 300), (200, 12)])
def test_axes_relearnt_from_all_cells_are_the_embedding(n_cells, n_genes):
    adata = pt.simulate.counts(n_cells, n_genes, 3)
    pt.preprocess(adata)
    found = {}

    @dataclass(frozen=True)
    class Spy(Criterion):
        contract = 1
        supports = ("search",)

        def evaluate(self, sweep, context):
            basis = sweep.basis
            found["own"] = basis.relearn(basis.expression, np.arange(n_cells), 24)
            found["common"] = basis.cells.load()
            return create(Criterion, "replication").evaluate(sweep, context)

    pt.select(adata, [3], criteria=[Spy()])
    np.testing.assert_allclose(abs(found["own"][:, :2]), abs(found["common"][:, :2]), atol=1e-2)


def test_a_rare_type_is_dealt_evenly():
    points = np.random.default_rng(0).uniform(size=(1000, 3))
    points[:12, 2] += 20
    quarters = _quarters(points)
    assert np.bincount(quarters[:12]).tolist() == [3] * 4
    assert np.bincount(quarters).tolist() == [250] * 4
