"""How well a reference explains the cells that it was mapped onto."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import paretope as pt
from paretope.plugins import Page, Plot, Result, View
from paretope_widgets.plots.style import FAINT, UNEXPLAINED, axes


@dataclass(frozen=True)
class MixtureView(View):
    """Give each archetype's share of the explained cells, and the misfits of all cells."""

    contract = 1
    shows = ("mapper",)

    def show(self, result: Result) -> Page:
        """Return the shares as a table, and the misfits as a histogram."""
        placed, table = result.placement, None
        n_placed, rows = len(placed.rows), placed.explained
        verdict = (
            f"The reference explains {len(rows):,} of the {n_placed:,} cells that were placed."
        )
        if len(rows):
            dominated = np.bincount(placed.dominant.codes[rows], minlength=placed.n_archetypes)
            table = pd.DataFrame(
                {
                    "archetype": placed.names,
                    "mean usage in those cells, %": (100 * placed.values[rows].mean(axis=0)).round(
                        1
                    ),
                    "cells that it dominates": dominated,
                }
            )
        caption = "How far each cell is from its best mixture of the archetypes."
        plots = [Plot(caption, lambda ax: _draw_misfits(ax, placed))] * (
            "misfit" in placed.per_cell
        )
        return Page("How well the reference fits", plots=plots, table=table, verdict=verdict)


def _draw_misfits(ax: Axes, placed: pt.Placement) -> None:
    misfits, marked = placed.per_cell["misfit"][placed.rows], placed.unexplained[placed.rows]
    ax, top = axes(ax, 5, 2.8), np.quantile(misfits, 0.995) if len(misfits) else 1
    groups = [misfits[mask].clip(max=top) for mask in (~marked, marked)]
    shades, labels = [FAINT, UNEXPLAINED], ["explained", "unexplained"]
    ax.hist(groups, 50, range=(0, top or 1), stacked=True, color=shades, label=labels)
    ax.set(xlabel="Misfit", ylabel="Cells")
    ax.legend(frameon=False)
