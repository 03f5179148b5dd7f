"""How a fit gives usages to cells that its optimizer did not see."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from paretope._data.cells import Cells
from paretope._types import Array
from paretope.plugins import Context, Optimizer
from paretope.plugins._registry import provenance
from paretope.toolkit.neighbours import interpolator
from paretope.toolkit.usage import solve_usage

_MAX_MEMBERS = 20_000


def own_placer(
    plugin: Optimizer | None,
    state: Mapping[str, Array],
    cells: Cells,
    usage: Array,
    context: Context,
) -> Callable[[Array], Array]:
    """Return the way from coordinates to usages, for a fit whose `usage` is its optimizer's own.

    That is the optimizer's `place` if it has one. Otherwise the nearest fitted cells decide.
    """
    if plugin is not None and type(plugin).place is not Optimizer.place:
        return partial(plugin.place, state)
    name = "" if plugin is None else f" {provenance(plugin)['name']!r}"
    context.note(
        f"The optimizer{name} cannot place further cells by their coordinates, so they get the "
        "usages of the nearest cells that it fitted."
    )
    rows = np.arange(0, len(cells), len(cells) // _MAX_MEMBERS + 1)
    return interpolator(cells.take(rows), Cells(usage).take(rows))


def nearest_mixture(positions: Array, coordinates: Array) -> Array:
    """Return the usages of the point in the polytope that is nearest to each cell."""
    return solve_usage(coordinates, positions).usage
