import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial import ConvexHull
from scipy.spatial.distance import squareform

import paretope as pt
from paretope.plugins import Criterion, Optimizer, create

CELLS = pt.simulate.points(700, 5, 3, noise=0.15).cells.astype(float)


def test_r2_is_centred(embedded):
    near, far = (
        pt.select(embedded(CELLS + shift), [3, 4], criteria="variance_explained").table
        for shift in (0, 10)
    )
    np.testing.assert_allclose(near, far, atol=1e-6)
    assert near["r2_gain"][0] == pytest.approx(near["r2"][0] - pt.Archetypes(2).fit(CELLS).r2_)


def test_the_information_criterion_follows_the_paper(embedded):
    model, (n, d) = pt.Archetypes(3).fit(CELLS), CELLS.shape
    fitted = model.inverse_transform(model.usage_)
    trace = np.trace(np.cov(fitted.T) @ np.linalg.inv(np.cov(CELLS.T)))
    expected = np.log(np.sum((CELLS - fitted) ** 2) / (n * d)) + 2 * (n * 2 + 3 * (n - 1) + 1) / (
        n * trace
    )
    table = pt.select(embedded(CELLS), [3], criteria="information_criterion").table
    assert table["information_criterion"][0] == pytest.approx(expected, abs=1e-4)


def test_the_bootstrap_equals_refits_of_resampled_rows(embedded):
    choice = pt.select(
        embedded(CELLS), [3], criteria=create(Criterion, "bootstrap", n_replicates=150)
    )
    rng = np.random.default_rng(0)
    refits = np.stack(
        [pt.Archetypes(3).fit(rng.choice(CELLS, len(CELLS))).archetypes_ for _ in range(150)]
    )
    variance = choice.details["bootstrap"]["variance"]
    np.testing.assert_allclose(variance, refits.var(axis=0).mean(axis=1), rtol=0.3)
    ellipsoids = choice.details["ellipsoids"]
    np.testing.assert_allclose(ellipsoids["centre"], refits.mean(axis=0).ravel(), atol=0.03)
    covariances = ellipsoids.filter(like="covariance").to_numpy().reshape(3, 5, 5)
    np.testing.assert_allclose(np.trace(covariances, axis1=1, axis2=2) / 5, variance)


def test_the_bootstrap_rules_out_archetypes_of_noise(embedded):
    choice = pt.select(
        embedded(CELLS), [3, 6], criteria=create(Criterion, "bootstrap", n_replicates=20)
    )
    assert choice.recommended == 3


def test_the_t_ratio_is_the_ratio_of_areas(embedded):
    flat = pt.simulate.points(500, 2, 3, noise=0.02).cells.astype(float)
    table = pt.select(embedded(flat), [2, 3, 4], criteria="t_ratio").table
    expected = ConvexHull(pt.Archetypes(3).fit(flat).archetypes_).volume / ConvexHull(flat).volume
    np.testing.assert_allclose(table["t_ratio"], [np.nan, expected, np.nan], rtol=1e-3)
    np.testing.assert_array_equal(table["t_ratio_p"], [np.nan, 0.01, np.nan])


def test_the_t_ratio_holds_on_correlated_gaussians(embedded):
    rng, plugin = np.random.default_rng(0), create(Criterion, "t_ratio", n_shuffles=19)
    nulls = (rng.normal(size=(150, 3)) @ rng.normal(size=(3, 3)) for _ in range(60))
    p = np.array(
        [pt.select(embedded(each), [3], criteria=plugin).table["t_ratio_p"][0] for each in nulls]
    )
    assert np.sum(p <= 0.05) <= 7
    assert 0.4 < p.mean() < 0.65


def test_seeds_agree_on_the_true_k_and_not_above_it(embedded):
    criteria = [
        create(Criterion, name, n_seeds=8) for name in ("usage_stability", "archetype_stability")
    ]
    local = create(Optimizer, "active_set", effort=0)
    table = pt.select(embedded(CELLS), [3, 8], criteria=criteria, optimizer=local).table
    np.testing.assert_allclose(table.iloc[0, 1:], 1, atol=1e-3)
    assert (table.iloc[1, 1:] < 0.98).all()


def test_usage_stability_is_the_cophenetic_correlation_of_the_consensus():
    runs = np.random.default_rng(0).integers(3, size=(10, 40))
    distances = squareform(1 - np.mean(runs[:, :, None] == runs[:, None, :], axis=0))
    expected = np.corrcoef(cophenet(linkage(distances, "average")), distances)[0, 1]
    assert create(Criterion, "usage_stability").score(runs, 3, None) == pytest.approx(
        expected, abs=0.02
    )
