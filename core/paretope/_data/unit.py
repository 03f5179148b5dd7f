"""What one count has become in a normalised cell, which tells the depth that was divided out."""

import numpy as np

from paretope._types import Array
from paretope.toolkit.jit import kernel

_MAX_LOWEST = 64  # counts that a cell's lowest gene may have
_MAX_DOUBT = 0.5  # of a count; a value that is known less well than this is no evidence
_N_ROUNDS = 4


@kernel
def common_units(data: Array, errors: Array, indptr: Array) -> tuple[Array, Array]:
    """Return the largest value that each row's entries are whole multiples of, and its lowest one.

    Each entry may be off by its error. The unit is NaN if there is none, or if errors hide it.
    """
    units, lowest = np.full(len(indptr) - 1, np.nan), np.full(len(indptr) - 1, np.inf)
    for row in range(len(units)):
        own, off = data[indptr[row] : indptr[row + 1]], errors[indptr[row] : indptr[row + 1]]
        error = 0.0
        for entry in range(len(own)):
            if 0 < own[entry] < lowest[row]:
                lowest[row], error = own[entry], off[entry]
        for n_counts in range(1, _MAX_LOWEST + 1):
            low, high = (lowest[row] - error) / n_counts, (lowest[row] + error) / n_counts
            if not 2 * error < _MAX_DOUBT * high < np.inf:
                break
            # Each further try is another chance to fit by accident, so it must fit better.
            units[row] = _narrowed(own, off, lowest[row], low, high, _MAX_DOUBT / n_counts)
            if units[row] > 0:
                break
    return units, lowest


@kernel
def _narrowed(
    values: Array, errors: Array, lowest: float, low: float, high: float, doubt: float
) -> float:
    """Close in on a unit between `low` and `high`. Small counts fix it, and so tell larger ones."""
    n_clear, n_unclear = 0, 0
    for _ in range(_N_ROUNDS):
        n_before, n_clear, n_unclear = n_clear, 0, 0
        for entry in range(len(values)):
            if values[entry] <= lowest:  # it fits by construction
                continue
            least, most = values[entry] - errors[entry], values[entry] + errors[entry]
            fewest, at_most = least / high, most / low
            if at_most - fewest >= doubt:
                n_unclear += 1
                continue
            count = np.ceil(fewest)
            if count > at_most:
                return np.nan
            low, high = max(low, least / count), min(high, most / count)
            n_clear += 1
        if n_clear == n_before or n_unclear == 0:
            break
    return (low + high) / 2 if n_clear >= n_unclear else np.nan
