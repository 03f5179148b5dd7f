"""Naming archetypes, and pairing those of two fits."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pandas as pd

from paretope._data.cells import Cells
from paretope._types import Array
from paretope.toolkit.usage import solve_usage

__all__ = ["archetype_names", "canonical_order", "correlations", "pair_up"]


def archetype_names(k: int) -> tuple[str, ...]:
    """Name archetypes as a new fit does.

    Args:
        k: The number of archetypes.

    Returns:
        The names, in order.

    Example:
        >>> archetype_names(3)
        ('A1', 'A2', 'A3')
    """
    return tuple(f"A{number}" for number in range(1, k + 1))


def canonical_order(positions: Array, cells: Cells) -> Array:
    """Order archetypes by their coordinates, so that equal fits get equal names.

    Args:
        positions: The archetypes, as K × D.
        cells: The cells that they were fitted to.

    Returns:
        The archetypes' numbers in that order.

    Example:
        >>> canonical_order(subject.positions[::-1], subject.cells).tolist()
        [2, 1, 0]
    """
    radius = np.sqrt(cells.total / cells.total_weight) or 1.0
    # Rounding keeps a constant column or a tie from deciding.
    return np.lexsort(np.round((positions - cells.mean) / radius, 6).T[::-1])


def pair_up(costs: Array) -> Array:
    """Find the cheapest one-to-one pairing of rows with columns.

    Args:
        costs: The cost of pairing each row with each column.

    Returns:
        Each row's column, or -1 where none is left.

    Example:
        >>> pair_up(np.array([[5, 1], [1, 5], [9, 9]]))
        array([ 1,  0, -1])
    """
    from scipy.optimize import linear_sum_assignment

    partners = np.full(len(costs), -1)
    rows, columns = linear_sum_assignment(costs)
    partners[rows] = columns
    return partners


def correlations(left: Array, right: Array) -> Array:
    """Correlate each column of one matrix with each column of another.

    Args:
        left: A matrix with a row for each observation.
        right: A matrix of the same observations.

    Returns:
        Left columns × right columns. A constant column gets 0.

    Example:
        >>> correlations(np.array([[1], [2], [3]]), np.array([[3, 7], [2, 7], [1, 7]])).round(2)
        array([[-1.,  0.]])
    """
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
