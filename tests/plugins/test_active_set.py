import numpy as np
import pandas as pd
import pytest
from scipy.optimize import linprog
from scipy.spatial import ConvexHull

import paretope as pt


@pytest.mark.parametrize(
    ("n_cells", "n_dims", "k"),
    [(300, 5, 3), (2500, 3, 5), (20_000, 12, 6), (150_000, 6, 4), (3000, 25, 13)],
)
@pytest.mark.parametrize(("weighted", "delta"), [(False, 0), (True, 0.2)])
def test_archetypes_are_an_optimum_for_all_cells(n_cells, n_dims, k, weighted, delta):
    cells = pt.simulate.points(n_cells, n_dims, k, random_state=k).cells.astype(float)
    weights = np.random.default_rng(0).lognormal(0, weighted, n_cells)
    model = pt.Archetypes(k, delta=delta).fit(cells, sample_weight=weights)
    mean, usage, positions = np.average(cells, 0, weights), model.usage_, model.archetypes_
    reachable = mean + (1 + delta) * (cells - mean)
    errors = cells - usage @ positions
    assert model.rss_ == pytest.approx(weights @ np.sum(errors**2, axis=1))
    # Moving one archetype toward any reachable cell, as far as helps, gains next to nothing.
    for j, downhill in enumerate((usage.T * weights) @ errors):
        moves = reachable - positions[j]
        slope, curvature = (
            np.maximum(moves @ downhill, 0),
            weights @ usage[:, j] ** 2 * np.sum(moves**2, axis=1),
        )
        step = np.minimum(slope / (curvature + 1e-300), 1)
        assert np.max(step * (2 * slope - step * curvature)) < 1e-7 * model.rss_
    # Each archetype is in the hull: a linear program finds it among the supporting cells.
    hull = np.vstack([reachable[model.support_.rows].T, np.ones(len(model.support_.rows))])
    for position in positions:
        assert linprog(np.zeros(hull.shape[1]), A_eq=hull, b_eq=[*position, 1]).success


def test_a_nearly_exact_fit_still_encloses_the_few_cells_outside():
    cells = np.random.default_rng(0).normal(size=(60_000, 2))
    model = pt.Archetypes(7).fit(cells)
    corners = ConvexHull(cells).vertices
    errors = cells - model.usage_ @ model.archetypes_
    for position, downhill in zip(model.archetypes_, model.usage_.T @ errors, strict=True):
        moves = cells[corners] - position
        assert np.max(moves @ downhill / np.linalg.norm(moves, axis=1).clip(min=1e-9)) < 0.05


def test_planted_archetypes_are_recovered():
    cells, truth, _ = pt.simulate.points(20_000, 10, 5, noise=0.01, concentration=0.2)
    np.testing.assert_allclose(
        pt.Archetypes(5).fit(cells).archetypes_, truth[truth[:, 0].argsort()], atol=0.05
    )


@pytest.mark.parametrize("case", range(10))
def test_every_seed_finds_the_best_known_optimum_with_the_same_labels(data, case):
    best = pd.read_csv(data / "embeddings/best_known.csv").iloc[case]
    cells = np.load(data / f"embeddings/{best.embedding}.npy")
    models = [pt.Archetypes(best.n_archetypes, random_state=seed).fit(cells) for seed in range(10)]
    for model in models:
        assert model.r2_ > best.best_r2 - 1e-4
        np.testing.assert_allclose(model.usage_, models[0].usage_, atol=0.01)
