"""Exact usages for given archetypes."""

from typing import NamedTuple

import numpy as np

from paretope._data.cells import Cells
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
    positions = np.ascontiguousarray(positions, dtype=np.float64)
    if not 1 <= len(positions) <= MAX_ARCHETYPES or positions.shape[1:] != (cells.n_dims,):
        raise InputError(
            f"Expected 1 to {MAX_ARCHETYPES} archetypes in the cells' {cells.n_dims} dimensions, "
            f"got an array of shape {positions.shape}."
        )
    # The median keeps nearby archetypes well resolved beside a distant one.
    centre = read_only(np.sort(positions, axis=0)[len(positions) // 2])
    centred = positions - centre
    usage, residuals = np.empty((len(cells), len(positions))), np.empty(len(cells))
    cells.map(
        lambda block: solve_block(
            block.values, centre, centred, usage[block.rows], residuals[block.rows]
        )
    )
    return Usage(usage, residuals)


def isolation(positions: Array) -> Array:
    """Return each of two or more archetypes' squared distance from the hull of the others."""
    others = ~np.eye(len(positions), dtype=bool)
    return np.concatenate(
        [solve_usage(positions[~mask], positions[mask]).residuals for mask in others]
    )
