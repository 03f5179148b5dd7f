"""Short texts about cells, for hovering and for selections."""

import numpy as np

import paretope as pt
from paretope.plugins import Cells
from paretope.toolkit import Array


def of_values(placed: pt.Placement, values: Array) -> str:
    """List one value for each archetype, the highest first."""
    if np.isnan(values).all():
        return "not placed"
    form = "{:.0%}" if placed.returns == "usages" else "{:.1f}"
    return ", ".join(
        f"{placed.names[k]}\u00a0{form.format(values[k])}" for k in np.argsort(-values)
    )


def of_selection(placed: pt.Placement | None, chosen: Array) -> str:
    """Say how many cells a mask holds, and their mean usages or scores."""
    head = f"{np.count_nonzero(chosen):,} cells selected."
    if placed is None or np.isnan(means := mean_values(placed, np.flatnonzero(chosen))).all():
        return head
    return f"{head} Mean {placed.returns}: {of_values(placed, means)}."


def mean_values(placed: pt.Placement, rows: Array) -> Array:
    """Return the mean usages or scores of those cells among the ascending `rows` that have any."""
    if len(rows := rows[placed.dominant.codes[rows] >= 0]) == 0:
        return np.full(placed.n_archetypes, np.nan)
    return Cells(placed.values).subset(rows).mean
