"""Exact usages for given archetypes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from paretope._data.cells import Block, Cells
from paretope._data.scratch import allocate, release
from paretope._types import Array, read_only
from paretope.errors import InputError
from paretope.toolkit.usage_kernels import solve_block

__all__ = ["MAX_ARCHETYPES", "Usage", "count_purest", "isolation", "solve_usage", "usage_solver"]

MAX_ARCHETYPES = 60  # a cell's archetypes are the bits of one integer


class Usage(NamedTuple):
    """Each cell's mixture of archetypes, and its squared distance from that mixture."""

    usage: Array
    """These are the usages, as cells × K."""
    residuals: Array
    """These are the squared distances."""


def solve_usage(cells: Cells | Array, positions: Array) -> Usage:
    """Find the point nearest to each cell in the polytope of the archetypes.

    Args:
        cells: The cells' coordinates.
        positions: The archetypes, as K × D.

    Returns:
        The usages and residuals. Where several mixtures give the point, the most even one is taken.

    Example:
        >>> solve_usage(np.array([[1.0], [9.0]]), np.array([[0.0], [4.0]])).usage.round(2).tolist()
        [[0.75, 0.25], [0.0, 1.0]]
    """
    cells = cells if isinstance(cells, Cells) else Cells(cells)
    solve, k = usage_solver(positions, cells.n_dims), len(positions)
    usage = allocate((len(cells), k), np.float64, spill=cells.on_disk)
    residuals = allocate((len(cells),), np.float64, spill=cells.on_disk)

    def fill(block: Block) -> None:
        for part in solve(block.values, Usage(usage[block.rows], residuals[block.rows])):
            release(part)

    cells.map(fill)
    return Usage(usage, residuals)


def usage_solver(positions: Array, n_dims: int) -> Callable[..., Usage]:
    """Prepare `solve_usage` for a pass over blocks, which may run on dask workers.

    Args:
        positions: The archetypes, as K × D.
        n_dims: The number of the cells' dimensions, which must be D.

    Returns:
        A function from one block's values to their `Usage`.

    Example:
        >>> usage_solver(np.array([[0.0], [4.0]]), 1)(np.array([[7.0]])).residuals.round(2)
        array([9.])
    """
    positions = np.ascontiguousarray(positions, dtype=np.float64)
    if not 1 <= len(positions) <= MAX_ARCHETYPES or positions.shape[1:] != (n_dims,):
        raise InputError(
            f"Expected 1 to {MAX_ARCHETYPES} archetypes in the cells' {n_dims} dimensions, "
            f"got an array of shape {positions.shape}."
        )
    # The median keeps nearby archetypes well resolved beside a distant one.
    centre = np.sort(positions, axis=0)[len(positions) // 2]

    def solve(values: Array, out: Usage | None = None) -> Usage:
        out = out or Usage(np.empty((len(values), len(positions))), np.empty(len(values)))
        solve_block(values, read_only(centre), positions - centre, *out)
        return out

    return solve


def isolation(positions: Array) -> Array:
    """Measure how far each archetype stands out from the others.

    Args:
        positions: Two or more archetypes, as K × D.

    Returns:
        Each one's squared distance from the polytope of the others.

    Example:
        >>> isolation(np.array([[0.0], [1.0], [4.0]])).round(2)
        array([1., 0., 9.])
    """
    others = ~np.eye(len(positions), dtype=bool)
    return np.concatenate(
        [solve_usage(positions[~mask], positions[mask]).residuals for mask in others]
    )


def count_purest(usage: Array) -> Array:
    """Return how many of its purest cells stand for each archetype.

    That is a tenth of an even share or 20, whichever is more, but no more than it dominates.

    Args:
        usage: The cells × K usages.

    Returns:
        A number for each archetype, which is at least 1.

    Example:
        >>> count_purest(np.eye(3)[[0] * 30 + [1] * 5]).tolist()
        [20, 5, 1]
    """
    n_cells, k = usage.shape
    return np.bincount(usage.argmax(axis=1), minlength=k).clip(1, max(20, n_cells // (10 * k)))
