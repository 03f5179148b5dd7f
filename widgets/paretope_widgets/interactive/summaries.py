"""Short texts about cells, for hovering and for selections."""

import numpy as np

import paretope as pt
from paretope.plugins import Cells
from paretope.toolkit import Array


def of_values(placed: pt.Placement, values: Array) -> str:
    """List one value for each archetype: usages with the highest first, and scores in order."""
    if np.isnan(values).all():
        return "not placed"
    usages = placed.returns == "usages"
    form, order = ("{:.0%}", np.argsort(-values)) if usages else ("{:.1f}", range(len(values)))
    return ", ".join(f"{placed.names[k]}\u00a0{form.format(values[k])}" for k in order)


def of_selection(placed: pt.Placement | None, chosen: Array) -> str:
    """Say how many cells a mask holds, and their mean usages or scores."""
    head = f"{np.count_nonzero(chosen):,} cells selected."
    if placed is not None and (n_marked := np.count_nonzero(placed.unexplained & chosen)):
        head += f" The reference cannot explain {n_marked:,} of them."
    if placed is None or np.isnan(means := mean_values(placed, np.flatnonzero(chosen))).all():
        return head
    return f"{head} Mean {placed.returns}: {of_values(placed, means)}."


def mean_values(placed: pt.Placement, rows: Array) -> Array:
    """Return the mean usages or scores of those cells among the ascending `rows` that have any."""
    if len(rows := np.intersect1d(rows, placed.explained, assume_unique=True)) == 0:
        return np.full(placed.n_archetypes, np.nan)
    return Cells(placed.values).subset(rows).mean
