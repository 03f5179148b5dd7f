"""Patches and neighbours, from the findings of `spatial_structure`."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import paretope as pt
from paretope.errors import InputError, unknown
from paretope.plugins import Page, Plot, Result, View
from paretope_widgets.plots.findings import draw_matrix
from paretope_widgets.plots.style import axes

_COLUMNS = {"archetype": "Archetype", "feature": "Section", "score": "Moran's I", "p_adjusted": "q"}
_SCALE = (
    "Moran's I is 0 for an archetype that is scattered at random, and near 1 for large patches."
)


@dataclass(frozen=True)
class SpatialStructureView(View):
    """Show how patchy each archetype is, and which lie side by side."""

    contract = 1

    def show(self, result: Result) -> Page:
        """Return the matrix of neighbours, and Moran's I in each section."""
        caption = "Red pairs are neighbours more often than by chance."
        pairs = Plot(caption, lambda ax: neighbours(result.findings, ax=ax))
        table = result.rows[list(_COLUMNS)].rename(columns=_COLUMNS)
        return Page("Spatial structure", [_SCALE], [pairs], table, on_cards=False)


def neighbours(
    findings: pt.Findings, *, section: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw which archetypes `spatial_structure` found side by side, in one section or all.

    Args:
        findings: The findings of `spatial_structure`.
        section: The name of one section. By default all sections are added up.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> findings = pt.characterize(pt.testing.planted(), "spatial_structure")
        >>> ax = pt.pl.neighbours(findings)
    """
    if "neighbours" not in findings.details:
        raise InputError("These are not the findings of spatial_structure.")
    table = findings.details["neighbours"]
    if section is not None and section not in set(table["section"]):
        raise unknown("section", section, table["section"].unique())
    table = table if section is None else table[table["section"] == section]
    sums = table.groupby(["archetype", "receiver"], observed=False)[["n_edges", "expected"]].sum()
    ratios = pd.Series(np.log2((sums["n_edges"] + 1) / (sums["expected"] + 1))).unstack()
    ax = axes(ax, 0.35 * len(ratios) + 3, 0.35 * len(ratios) + 2)
    draw_matrix(ax, ratios, "Neighbours, log₂ of seen over expected", aspect="equal")
    return ax
