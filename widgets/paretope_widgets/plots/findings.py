"""Any characterizer's findings."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import paretope as pt
from paretope.errors import InputError, unknown
from paretope.toolkit import Array
from paretope_widgets.plots.style import axes, colors, literal, shortened, slanted


def feature_labels(table: pd.DataFrame) -> pd.Series:
    """Return the names to show for a table's features: gene symbols where it has them."""
    return table["symbol" if "symbol" in table else "feature"].astype(str)


def bars(findings: pt.Findings, archetype: str, *, n: int = 10, ax: Axes | None = None) -> Axes:
    """Draw one archetype's `n` highest scores.

    Args:
        findings: The findings of any characterizer.
        archetype: The name of the archetype.
        n: At most this many features are drawn.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> findings = pt.characterize(pt.testing.planted())
        >>> len(pt.pl.bars(findings, "A1", n=5).patches)
        5
    """
    shade, top = color_of(findings, archetype), findings.top(n)
    top = top[top["archetype"] == archetype]
    labels = [shortened(label) for label in feature_labels(top)]
    ax = axes(ax, 3.5 + 0.08 * max(map(len, labels), default=0), 0.25 * n + 1)
    ax.barh(range(len(top)), top["score"], color=shade)
    ax.set_yticks(range(len(top)), labels, fontsize="small")
    ax.set(xlabel="Score", title=literal(archetype), ylim=(max(len(top), 1) - 0.4, -0.6))
    if top.empty:
        ax.text(0.5, 0.5, "Nothing is higher here.", ha="center", transform=ax.transAxes)
    return ax


def heatmap(findings: pt.Findings, *, n: int = 5, ax: Axes | None = None) -> Axes:
    """Draw every archetype's score for each archetype's `n` highest features.

    Args:
        findings: The findings of any characterizer.
        n: This many features are taken from each archetype.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> findings = pt.characterize(pt.testing.planted())
        >>> ax = pt.pl.heatmap(findings, n=3)
    """
    top = findings.top(n).drop_duplicates("feature")
    if top.empty:
        raise InputError("No feature has a positive score, so there is nothing to draw.")
    table = findings.table[findings.table["feature"].isin(top["feature"])]
    scores = table.pivot_table("score", "archetype", "feature", observed=False, dropna=False)
    scores = scores[top["feature"]].set_axis(feature_labels(top), axis=1)
    longest = min(scores.columns.str.len().max(), 45)
    if longest > 15:  # names of pathways read better across
        scores = scores.T
        ax = axes(ax, 0.35 * scores.shape[1] + 0.08 * longest + 1.5, 0.2 * len(scores) + 1.2)
    else:
        ax = axes(ax, 0.2 * len(top) + 2.5, 0.3 * len(scores) + 1.6)
    draw_matrix(ax, scores, "Score")
    return ax


def draw_matrix(
    ax: Axes, table: pd.DataFrame, label: str, values: Array | None = None, **style: Any
) -> None:
    """Draw a table, or other `values` under its labels. By default zero is white."""
    values = table.to_numpy(float) if values is None else values
    limit = np.abs(values[np.isfinite(values)]).max(initial=1e-12)
    style = {"cmap": "RdBu_r", "vmin": -limit, "vmax": limit, "aspect": "auto", **style}
    image = ax.imshow(values, interpolation="nearest", **style)
    turn: Any = (
        {"rotation": 90} if table.shape[1] > 14 else slanted(table.columns, 30 // table.shape[1])
    )
    ax.set_xticks(range(table.shape[1]), map(shortened, table.columns), fontsize="small", **turn)
    ax.set_yticks(range(len(table)), map(shortened, table.index), fontsize="small")
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, ax=ax, label=label, pad=0.02)


def color_of(findings: pt.Findings, archetype: str) -> str:
    """Return an archetype's colour, or raise an error that lists the archetypes."""
    names = list(findings.table["archetype"].cat.categories)
    if archetype not in names:
        raise unknown("archetype", archetype, names)
    return colors(len(names))[names.index(archetype)]
