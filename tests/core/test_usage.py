import numpy as np
import pytest
from scipy.optimize import minimize

from paretope.errors import InputError
from paretope.toolkit.usage import solve_usage

SHAPES = [
    (1, 3),
    (2, 1),
    (3, 2),
    (6, 20),
    (8, 7),
    (9, 9),
    (10, 30),
    (11, 12),
    (17, 20),
    (30, 50),
    (60, 64),
]
DEGENERATE = [(4, 1), (6, 2), (10, 3), (30, 2), (30, 10), (60, 5)]


def problem(k, n_dims, seed=0):
    rng = np.random.default_rng(seed)
    positions = rng.normal(size=(k, n_dims))
    inside = rng.dirichlet(np.full(k, 0.5), 300) @ positions
    return inside + rng.normal(size=inside.shape) * rng.choice([0, 0.1, 3], (300, 1)), positions


@pytest.mark.parametrize(("k", "n_dims"), SHAPES + DEGENERATE)
@pytest.mark.parametrize("seed", range(3))
def test_usages_meet_the_optimality_conditions(k, n_dims, seed):
    cells, positions = problem(k, n_dims, seed)
    usage, residuals = solve_usage(cells, positions)
    errors = usage @ positions - cells
    gradient = errors @ positions.T
    assert usage.min() >= 0
    np.testing.assert_allclose(usage.sum(axis=1), 1, atol=1e-12)
    assert np.max(np.sum(usage * gradient, axis=1) - gradient.min(axis=1)) < 1e-6
    np.testing.assert_allclose(residuals, np.sum(errors**2, axis=1), atol=1e-10)


def test_the_most_even_usages_are_chosen_where_several_fit():
    cells, positions = problem(6, 2)
    usage = solve_usage(cells[:20], positions).usage
    for own in usage:
        same_point = {
            "type": "eq",
            "fun": lambda a, own=own: [*((a - own) @ positions), a.sum() - 1],
        }
        best = minimize(
            lambda a: a @ a, own, bounds=[(0, 1)] * 6, constraints=same_point, tol=1e-12
        )
        assert own @ own < best.fun + 1e-3


def test_duplicate_archetypes_share_their_usage():
    usage = solve_usage(np.array([[0.25]]), np.array([[0.0], [1.0], [1.0]])).usage
    np.testing.assert_allclose(usage, [[0.75, 0.125, 0.125]], atol=1e-5)


def test_a_distant_archetype_does_not_blur_the_others():
    cells, positions = problem(4, 6)
    cells, positions = (np.pad(each, [(0, 0), (0, 1)]) for each in (cells, positions))
    distant = np.vstack([positions, positions.mean(axis=0) + 1e5 * np.eye(7)[-1]])
    np.testing.assert_allclose(
        solve_usage(cells, distant).usage[:, :4], solve_usage(cells, positions).usage, atol=1e-6
    )


def test_mismatched_shapes_are_refused_before_a_kernel_reads_them():
    with pytest.raises(InputError, match="3 dimensions"):
        solve_usage(np.zeros((5, 3)), np.zeros((2, 4)))
