"""Figures, on matplotlib. Each takes `ax=` and returns the axes that it drew on."""

from paretope_widgets.plots.cells import archetypes, embedding, mds, simplex, weights
from paretope_widgets.plots.choices import consensus, dimensions, selection, splits
from paretope_widgets.plots.conditions import distances, samples
from paretope_widgets.plots.findings import bars, enrichment, heatmap
from paretope_widgets.plots.groups import expression, usage
from paretope_widgets.plots.network import crosstalk
from paretope_widgets.plots.style import colors
from paretope_widgets.plots.tissue import neighbours, spatial

__all__ = [
    "archetypes",
    "bars",
    "colors",
    "consensus",
    "crosstalk",
    "dimensions",
    "distances",
    "embedding",
    "enrichment",
    "expression",
    "heatmap",
    "mds",
    "neighbours",
    "samples",
    "selection",
    "simplex",
    "spatial",
    "splits",
    "usage",
    "weights",
]
