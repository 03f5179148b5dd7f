from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import paretope as pt
from paretope.errors import InputError
from paretope.plugins import Cells, Context, Coreset, Initializer, Optimizer, create

CELLS, POSITIONS, _ = pt.simulate.points(600, 5, 3, noise=0.1)
ALTERNATING = ["pcha", "frank_wolfe", "rnnls"]


def error(model, truth):
    return cdist(truth, model.archetypes_).min(axis=1).max()


@pytest.mark.parametrize("optimizer", ALTERNATING)
@pytest.mark.parametrize("delta", [0, 0.3])
def test_published_optimizers_reach_the_exact_optimum(optimizer, delta):
    weights = np.random.default_rng(0).lognormal(size=600)
    ours, exact = (
        pt.Archetypes(3, optimizer=name, delta=delta).fit(CELLS, sample_weight=weights)
        for name in (optimizer, "active_set")
    )
    assert exact.r2_ - 1e-4 < ours.r2_ < exact.r2_ + 1e-8
    mean = np.average(CELLS, 0, weights)
    mixtures = ours.support_.positions(Cells(CELLS))
    np.testing.assert_allclose(ours.archetypes_, mean + (1 + delta) * (mixtures - mean), atol=1e-6)


@pytest.mark.parametrize("optimizer", ["active_set", *ALTERNATING, "min_volume"])
@pytest.mark.parametrize("initializer", ["aa++", "furthest_sum", "uniform"])
def test_every_combination_works_or_is_refused(initializer, optimizer):
    cells, weights = CELLS[:150], np.arange(150) % 3
    coresets = [
        None,
        *(create(Coreset, name, fraction=0.7) for name in ("standard", "lightweight", "uniform")),
    ]
    quick = create(
        Optimizer, optimizer, **({"tolerance": 1e-3} if optimizer in ALTERNATING else {})
    )
    for coreset, (delta, robust) in product(coresets, [(0, None), (0.1, "huber")]):
        model = pt.Archetypes(
            3, initializer=initializer, optimizer=quick, coreset=coreset, delta=delta, robust=robust
        )
        if delta and optimizer == "min_volume":
            with pytest.raises(InputError, match="does not support delta"):
                model.fit(cells)
        else:
            assert model.fit(cells, sample_weight=weights).r2_ > 0.85


def test_restarts_keep_the_best():
    cells = pt.simulate.points(300, 12, 12, noise=0.1, concentration=0.02).cells
    once, often = (
        [
            pt.Archetypes(
                4, initializer="uniform", optimizer="frank_wolfe", n_restarts=n, random_state=seed
            )
            .fit(cells)
            .r2_
            for seed in range(4)
        ]
        for n in (1, 6)
    )
    assert all(np.greater_equal(often, once))
    assert sum(often) > sum(once) + 1e-3


@pytest.mark.parametrize("robust", ["huber", "bisquare"])
@pytest.mark.parametrize(
    "options", [{}, {"delta": 0.05, "coreset": create(Coreset, "lightweight", fraction=0.5)}]
)
def test_robust_fits_resist_outliers(robust, options):
    cells = np.vstack([CELLS, np.random.default_rng(0).normal(0, 15, (4, 5))])
    assert error(pt.Archetypes(3, **options).fit(cells), POSITIONS) > 1
    assert error(pt.Archetypes(3, robust=robust, **options).fit(cells), POSITIONS) < 0.5


@pytest.mark.parametrize(("k", "purest"), [(3, 0.75), (4, 0.7), (6, 0.6)])
def test_min_volume_finds_vertices_that_no_cell_is_near(k, purest):
    cells, truth, usage = pt.simulate.points(6000, 10, k, noise=0.005, concentration=1)
    cells = cells[usage.max(axis=1) < purest]
    assert error(pt.Archetypes(k, optimizer="min_volume").fit(cells), truth) < 0.15
    assert error(pt.Archetypes(k).fit(cells), truth) > 0.5


def test_min_volume_needs_enough_dimensions():
    with pytest.raises(InputError, match="needs 3 dimensions .* span 2"):
        pt.Archetypes(4, optimizer="min_volume").fit(CELLS[:, [0, 1, 1]])


def test_aa_plus_plus_draws_by_weighted_distance_from_the_hull():
    cells = Cells(np.array([[0.0], [1], [2], [3], [-1]]), np.array([1e12, 1, 1, 2, 4]))
    plugin, context = create(Initializer, "aa++"), Context.seeded()
    draws = np.array([plugin.initialize(cells, 3, context) for _ in range(1500)])
    np.testing.assert_allclose(
        np.bincount(draws[:, 1]) / 1500, np.array([0, 1, 4, 18, 4]) / 27, atol=0.04
    )
    assert (draws[draws[:, 1] == 3, 2] == 4).all()  # the rest lie inside the hull


def test_furthest_sum_takes_the_corners():
    cells = Cells(
        np.vstack([np.eye(4), np.eye(4), np.random.default_rng(0).dirichlet(np.ones(4), 200)])
    )
    for seed in range(5):
        assert sorted(
            create(Initializer, "furthest_sum").initialize(cells, 4, Context.seeded(seed))
        ) == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("name", "uniform_share"), [("standard", 0), ("lightweight", 0.5), ("uniform", 1)]
)
def test_coresets_draw_and_weigh_by_their_formula(name, uniform_share):
    spread = np.square(CELLS - CELLS.mean(axis=0, dtype=float)).sum(axis=1)
    chance = uniform_share / 600 + (1 - uniform_share) * spread / spread.sum()
    plugin, context, draws = create(Coreset, name, size=100), Context.seeded(), np.zeros(600)
    for _ in range(500):
        rows, weights = plugin.sample(Cells(CELLS), context)
        copies = weights * 100 * chance[rows]
        np.testing.assert_allclose(copies, np.round(copies))
        draws[rows] += copies
    assert np.max(np.abs(draws - 50_000 * chance) / np.sqrt(50_000 * chance + 1)) < 5
