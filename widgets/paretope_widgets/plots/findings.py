"""Any characterizer's findings."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

import paretope as pt
from paretope.errors import InputError, unknown
from paretope_widgets.plots.style import axes, colors, literal


def feature_labels(table: pd.DataFrame) -> pd.Series:
    """Return the names to show for a table's features: gene symbols where it has them."""
    return table["symbol" if "symbol" in table else "feature"].astype(str)


def bars(findings: pt.Findings, archetype: str, *, n: int = 10, ax: Axes | None = None) -> Axes:
    """Draw one archetype's `n` highest scores."""
    names = list(findings.table["archetype"].cat.categories)
    if archetype not in names:
        raise unknown("archetype", archetype, names)
    top = findings.top(n)
    top = top[top["archetype"] == archetype]
    ax = axes(ax, 4.5, 0.25 * n + 1)
    ax.barh(range(len(top)), top["score"], color=colors(len(names))[names.index(archetype)])
    ax.set_yticks(range(len(top)), map(literal, feature_labels(top)))
    ax.set(xlabel="Score", title=literal(archetype), ylim=(max(len(top), 1) - 0.4, -0.6))
    return ax


def heatmap(findings: pt.Findings, *, n: int = 5, ax: Axes | None = None) -> Axes:
    """Draw every archetype's score for each archetype's `n` highest features."""
    top = findings.top(n).drop_duplicates("feature")
    if top.empty:
        raise InputError("No feature has a positive score, so there is nothing to draw.")
    table = findings.table[findings.table["feature"].isin(top["feature"])]
    scores = table.pivot_table("score", "archetype", "feature", observed=False, dropna=False)
    scores = scores[top["feature"]]
    ax = axes(ax, 0.22 * len(top) + 2.5, 0.3 * len(scores) + 1.8)
    limit = np.nanmax(np.abs(scores.to_numpy()))
    image = ax.imshow(scores, cmap="RdBu_r", vmin=-limit, vmax=limit, aspect="auto")
    ax.set_xticks(range(len(top)), map(literal, feature_labels(top)), rotation=90, fontsize="small")
    ax.set_yticks(range(len(scores)), map(literal, scores.index))
    ax.spines[:].set_visible(False)
    ax.figure.colorbar(image, ax=ax, label="Score", pad=0.01)
    return ax
