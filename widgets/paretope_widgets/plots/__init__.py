"""Figures, on matplotlib. Each takes `ax=` and returns the axes that it drew on."""

from paretope_widgets.plots.cells import archetypes, mds, simplex
from paretope_widgets.plots.choices import dimensions, selection, splits
from paretope_widgets.plots.findings import bars, heatmap
from paretope_widgets.plots.style import colors

__all__ = [
    "archetypes",
    "bars",
    "colors",
    "dimensions",
    "heatmap",
    "mds",
    "selection",
    "simplex",
    "splits",
]
