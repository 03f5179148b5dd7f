"""Groups of cells with similar sequencing depth, within which noise is exchangeable."""

import numpy as np

from paretope._types import Array

STRATUM_SIZE = 40


def depth_strata(depth: Array, samples: Array | None = None) -> Array:
    """Return each cell's stratum, from 0. It holds one sample's cells; equal depths share one."""
    if samples is not None:
        strata, n_before = np.empty(len(depth), np.int64), 0
        order = np.argsort(samples, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(samples[order])) + 1):
            strata[rows] = n_before + depth_strata(depth[rows])
            n_before = strata[rows].max() + 1
        return strata
    n_strata = max(len(depth) // STRATUM_SIZE, 1)
    ranks = np.searchsorted(np.sort(depth), depth)
    return np.unique(ranks * n_strata // len(depth), return_inverse=True)[1]
