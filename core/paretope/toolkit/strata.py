"""Groups of cells with similar sequencing depth, within which noise is exchangeable."""

import numpy as np

from paretope._types import Array
from paretope.toolkit.jit import kernel

__all__ = ["depth_strata", "share_strata", "stratum_means", "within"]

STRATUM_SIZE = 40
_SMALLEST = 10  # a stratum's own mean costs a test one of its cells
_FEW_CELLS = 5000  # more can spare that, and get smaller strata


def depth_strata(depth: Array, samples: Array | None = None, size: int = STRATUM_SIZE) -> Array:
    """Group cells by depth. Those of one sample and equal depth stay together.

    Args:
        depth: Each cell's depth.
        samples: A number for each cell's sample. No stratum then spans two of them.
        size: The number of cells that a stratum should have at least.

    Returns:
        Each cell's stratum, from 0.

    Example:
        >>> depth_strata(np.array([900, 100, 800, 200]), size=2).tolist()
        [1, 0, 1, 0]
    """
    return _split(_groups(samples, len(depth)), depth, size)


def share_strata(
    depth: Array, shares: Array, alone: Array, samples: Array | None = None
) -> list[Array]:
    """Return, for each column of `shares`, strata of cells alike in depth and in that column.

    More cells make both steps finer, so what differs within a stratum shrinks as the tests sharpen.

    Args:
        depth: Each cell's depth.
        shares: A cells × columns array, such as the share of the counts in each fold of genes.
        alone: A mask of the cells that each get a stratum of their own.
        samples: A number for each cell's sample. No stratum then spans two of them.

    Returns:
        For each column, each cell's stratum, from 0.

    Example:
        >>> depth, shares = np.arange(80), np.linspace(0, 1, 80)[:, None]
        >>> (strata,) = share_strata(depth, shares, depth < 0)
        >>> np.bincount(strata).tolist()
        [40, 40]
    """
    groups = _groups(samples, len(depth))
    size = int(np.clip(STRATUM_SIZE * _FEW_CELLS / len(depth), _SMALLEST, STRATUM_SIZE))
    n_steps = (np.sqrt(np.bincount(groups) / size) // 2).clip(min=1).astype(int)
    bands = _split(groups, depth, size * n_steps)
    bands[alone] = bands.max() + 1 + np.arange(alone.sum())
    return [_split(bands, share, size) for share in shares.T]


@kernel
def stratum_means(values: Array, strata: Array) -> Array:
    """Average the cells of each stratum.

    Args:
        values: A cells × columns array.
        strata: Each cell's stratum, from 0. No number may be skipped.

    Returns:
        The strata × columns means.

    Example:
        >>> stratum_means(np.array([[1.0], [3.0], [7.0]]), np.array([0, 0, 1])).tolist()
        [[2.0], [7.0]]
    """
    sums, sizes = np.zeros((strata.max() + 1, values.shape[1])), np.zeros((strata.max() + 1, 1))
    for cell, stratum in enumerate(strata):
        sizes[stratum, 0] += 1
        for column in range(values.shape[1]):
            sums[stratum, column] += values[cell, column]
    return sums / sizes


def within(values: Array, strata: Array) -> Array:
    """Take out what differs between strata.

    Args:
        values: A cells × columns array.
        strata: Each cell's stratum, from 0. No number may be skipped.

    Returns:
        The cells × columns values, less the means of their strata.

    Example:
        >>> within(np.array([[1.0], [3.0], [7.0]]), np.array([0, 0, 1])).tolist()
        [[-1.0], [1.0], [0.0]]
    """
    return values - stratum_means(values, strata).take(strata, axis=0)


def _groups(samples: Array | None, n_cells: int) -> Array:
    """Number the samples from 0. The cells without one, at -1, are a group too."""
    return np.zeros(n_cells, np.int64) if samples is None else samples - samples.min()


def _split(groups: Array, values: Array, size: Array | int) -> Array:
    """Cut each group by `values` into equal parts of at least `size`, keeping ties together."""
    keys = groups * (2 * np.float64(np.ptp(values)) + 1) + values
    order, sizes = keys.argsort(), np.bincount(groups)
    keys, own, n_parts = keys[order], groups[order], np.maximum(sizes // size, 1)
    ranks = np.searchsorted(keys, keys) - (np.cumsum(sizes) - sizes)[own]
    parts = ranks * n_parts[own] // sizes[own]
    strata = np.zeros(len(groups), np.int32)
    strata[order[1:]] = np.cumsum((np.diff(own) != 0) | (np.diff(parts) != 0))
    return strata
