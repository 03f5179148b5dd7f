"""What one count has become in a normalised cell, which tells the depth that was divided out."""

import numpy as np

from paretope._types import Array
from paretope.toolkit.jit import kernel

_MAX_LOWEST = 64  # counts that a cell's lowest gene may have
_SLACK = 0.05  # of a count; float32 logarithms keep counts of up to 50,000 within it


@kernel
def common_units(data: Array, indptr: Array) -> Array:
    """Return the largest value that each row's entries are whole multiples of, or else NaN."""
    units = np.full(len(indptr) - 1, np.nan)
    for row in range(len(units)):
        own, lowest = data[indptr[row] : indptr[row + 1]], np.inf
        for value in own:
            if 0 < value < lowest:
                lowest = value
        for n_counts in range(1, _MAX_LOWEST + 1):
            for value in own:
                counts = value * n_counts / lowest
                if abs(counts - np.rint(counts)) > _SLACK:
                    break
            else:
                units[row] = lowest / n_counts
                break
    return units
