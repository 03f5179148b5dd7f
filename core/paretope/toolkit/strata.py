"""Groups of cells with similar sequencing depth, within which noise is exchangeable."""

import numpy as np

from paretope._types import Array

STRATUM_SIZE = 40


def depth_strata(depth: Array) -> Array:
    """Return each cell's stratum, numbered from 0. Cells of equal depth share one."""
    n_strata = max(len(depth) // STRATUM_SIZE, 1)
    ranks = np.searchsorted(np.sort(depth), depth)
    return np.unique(ranks * n_strata // len(depth), return_inverse=True)[1]
