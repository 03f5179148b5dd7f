"""Naming archetypes, and pairing those of two fits."""

import numpy as np

from paretope._types import Array


def archetype_names(k: int) -> tuple[str, ...]:
    """Return the default names."""
    return tuple(f"A{number}" for number in range(1, k + 1))


def pair_up(costs: Array) -> Array:
    """Return each row's column in the cheapest one-to-one pairing, or -1 where none is left."""
    from scipy.optimize import linear_sum_assignment

    partners = np.full(len(costs), -1)
    rows, columns = linear_sum_assignment(costs)
    partners[rows] = columns
    return partners


def correlations(left: Array, right: Array) -> Array:
    """Return the correlation of each column of `left` with each of `right`; 0 for a constant."""
    left, right = left - left.mean(axis=0), right - right.mean(axis=0)
    lengths = np.outer(np.linalg.norm(left, axis=0), np.linalg.norm(right, axis=0))
    return left.T @ right / np.where(lengths > 0, lengths, np.inf)
