"""The findings of `quantile`, with their curves."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

import paretope as pt
from paretope.errors import InputError, unknown
from paretope.plugins import Page, Plot, Result, View
from paretope.toolkit.genes import find_gene
from paretope_widgets.plots.colouring import category_colors
from paretope_widgets.plots.findings import color_of, feature_labels
from paretope_widgets.plots.style import axes, literal, shortened, side_legend
from paretope_widgets.views.generic import Generic


@dataclass(frozen=True)
class QuantileView(View):
    """Show the enriched features, and how they fall with distance from an archetype."""

    contract = 1

    def show(self, result: Result) -> Page:
        """Add the chosen archetype's curves to the generic page."""
        page = Generic().show(result)
        if (chosen := result.archetype) is None:
            return page
        caption = f"The most enriched features, against the distance from {chosen}."
        curves = Plot(caption, lambda ax: enrichment(result.findings, chosen, ax=ax))
        return replace(page, plots=[*page.plots, curves])


def enrichment(
    findings: pt.Findings,
    archetype: str,
    features: str | Sequence[str] | None = None,
    *,
    n: int = 5,
    ax: Axes | None = None,
) -> Axes:
    """Draw how features fall with distance from an archetype, from the findings of `quantile`.

    Args:
        findings: The findings of `quantile`.
        archetype: The name of the archetype.
        features: The features to draw. By default they are the most enriched ones.
        n: This many features are drawn if none are named.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> findings = pt.characterize(pt.testing.planted(), "quantile", sample_key=None)
        >>> ax = pt.pl.enrichment(findings, "A1", n=3)
    """
    if "curves" not in findings.details:
        raise InputError("These are not the findings of quantile.")
    color_of(findings, archetype)
    table = findings.top(n) if features is None else findings.table
    table = table[table["archetype"] == archetype]
    if features is not None:
        spellings, rows = [pd.Index(table["feature"]), pd.Index(feature_labels(table))], set()
        for name in [features] if isinstance(features, str) else features:
            if (row := find_gene(spellings, name)) is None:
                raise unknown("feature", name, spellings[-1])
            rows.add(row)
        table = table.iloc[sorted(rows)]
    curves = findings.details["curves"]
    curves = curves[curves["archetype"] == archetype].set_index("feature").filter(like="bin_")
    ax = axes(ax, 5.2, 3.4)
    shades = category_colors(len(table))
    for feature, label, shade in zip(table["feature"], feature_labels(table), shades, strict=True):
        means = curves.loc[feature].to_numpy()
        bins = np.arange(1, len(means) + 1)
        ax.plot(bins, means - means.mean(), "o-", color=shade, ms=3, label=shortened(f" {label}"))
    ax.axhline(0, color="grey", linewidth=0.6, zorder=0)
    ax.set(
        xlabel=literal(f"Bin of distance from {archetype}"), ylabel="Mean, less that of all cells"
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    side_legend(ax)
    return ax
