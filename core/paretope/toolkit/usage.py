"""Exact usages for given archetypes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from paretope._data.cells import Block, Cells
from paretope._data.scratch import allocate, release
from paretope._types import Array, read_only
from paretope.errors import InputError
from paretope.toolkit.usage_kernels import solve_block

MAX_ARCHETYPES = 60  # a cell's archetypes are the bits of one integer


class Usage(NamedTuple):
    """Each cell's mixture of archetypes, and its squared distance from that mixture."""

    usage: Array
    residuals: Array


def solve_usage(cells: Cells | Array, positions: Array) -> Usage:
    """Return the nearest point to each cell in the convex hull of `positions` (K × D).

    Where several mixtures give that point, the most even one is returned.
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
    """Return `solve_usage` as a function of one block's values, which may run on a worker."""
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
    """Return each of two or more archetypes' squared distance from the hull of the others."""
    others = ~np.eye(len(positions), dtype=bool)
    return np.concatenate(
        [solve_usage(positions[~mask], positions[mask]).residuals for mask in others]
    )
