"""Naming archetypes, and pairing those of two fits."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from paretope._types import Array
from paretope.toolkit.usage import solve_usage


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


def splits(positions: Mapping[int, Array]) -> pd.DataFrame:
    """Write each archetype as a mixture of those of the K before it in a sweep."""
    rows = []
    for (before, coarse), (k, fine) in pairwise(positions.items()):
        shares = solve_usage(fine, coarse).usage
        for child, parent in np.argwhere(shares > 1e-6):
            parent_name, name = archetype_names(before)[parent], archetype_names(k)[child]
            rows.append((before, parent_name, k, name, shares[child, parent]))
    return pd.DataFrame(rows, columns=["parent_k", "parent", "n_archetypes", "archetype", "share"])
