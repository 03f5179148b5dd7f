"""The evidence for the number of dimensions and of archetypes."""

from typing import Any, Literal

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, MaxNLocator
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import pdist, squareform

import paretope as pt
from paretope.errors import InputError, unknown
from paretope_widgets.plots.style import FAINT, INK, axes, colors, literal


def statistics(choice: pt.Selection) -> list[str]:
    """List the columns of a selection's table that can be drawn."""
    return list(choice.table.select_dtypes("number").dropna(axis=1, how="all").columns[1:])


def selection(
    adata: AnnData, statistic: str | None = None, *, key: str = "archetypes", ax: Axes | None = None
) -> Axes:
    """Draw one column of the selection's table (by default the first) against K."""
    choice = pt.get_selection(adata, key)
    table = choice.table.set_index("n_archetypes")
    statistic = statistic or table.columns[0]
    if statistic not in table:
        raise unknown("statistic", statistic, table.columns)
    ax = axes(ax, 3.9, 2.9)
    ax.plot(table[statistic], "o-", color=INK, markersize=4)
    ax.axvline(choice.recommended, color=colors(2)[1], label="recommended", zorder=0)
    label = literal(statistic).replace("r2", "R²").replace("_", " ")
    ax.set(xlabel="Archetypes", ylabel=label[0].upper() + label[1:])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax


def consensus(
    adata: AnnData,
    n_archetypes: int | None = None,
    *,
    of: Literal["cells", "archetypes"] = "cells",
    key: str = "archetypes",
    ax: Axes | None = None,
) -> Axes:
    """Draw how fits from different seeds agree, by default at the recommended K.

    `cells` shows how often two cells share a dominant archetype, from `usage_stability`.
    `archetypes` shows the distances between all seeds' archetypes, from `archetype_stability`.
    """
    kinds = {
        "cells": ("usage_stability", "hamming", "Share of seeds that agree"),
        "archetypes": ("archetype_stability", "euclidean", "Distance"),
    }
    if of not in kinds:
        raise unknown("kind of consensus", of, kinds)
    choice, (criterion, metric, label) = pt.get_selection(adata, key), kinds[of]
    k, table = n_archetypes or choice.recommended, choice.details.get(criterion)
    if table is None or k not in set(table["n_archetypes"]):
        raise InputError(f"Call paretope.select with criteria={criterion!r} and K = {k} first.")
    runs = table[table["n_archetypes"] == k].drop(columns="n_archetypes").dropna(axis=1)
    distances = pdist(runs.to_numpy(float), metric)
    order = leaves_list(linkage(distances, "average"))
    matrix = squareform(distances)[np.ix_(order, order)]
    ax = axes(ax, 4.8, 4)
    style: Any = {"cmap": "Blues", "vmin": 0, "vmax": 1} if of == "cells" else {"cmap": "Blues_r"}
    image = ax.imshow(1 - matrix if of == "cells" else matrix, interpolation="nearest", **style)
    what = "Cells" if of == "cells" else "Archetypes of all seeds"
    ax.set(xticks=[], yticks=[], xlabel=what, ylabel=what, title=f"K = {k}")
    ax.spines[:].set_visible(True)
    ax.figure.colorbar(image, ax=ax, shrink=0.7, label=label)
    return ax


def splits(adata: AnnData, *, key: str = "archetypes", ax: Axes | None = None) -> Axes:
    """Draw how archetypes split as K grows. A line's width is the parent's share in the child."""
    details = pt.get_selection(adata, key).details
    if "splits" not in details:
        raise InputError("Splits need a selection with at least two numbers of archetypes.")
    table, ax = details["splits"], axes(ax, 6, 4.2)
    first = table["parent_k"].min()
    roots = sorted(set(table["parent"][table["parent_k"] == first]))
    heights = {(first, name): place - (len(roots) - 1) / 2 for place, name in enumerate(roots)}
    for (before, k), links in table.groupby(["parent_k", "n_archetypes"]):
        pull = links["share"] * [heights[before, name] for name in links["parent"]]
        children = pull.groupby(links["archetype"]).sum().sort_values().index
        heights |= {(k, name): place - (k - 1) / 2 for place, name in enumerate(children)}
        for link in links[links["share"] >= 0.1].itertuples():
            ends = heights[before, link.parent], heights[k, link.archetype]
            ax.plot(
                [before, k], ends, color=INK, linewidth=4 * link.share, alpha=0.2 + 0.5 * link.share
            )
    for (k, name), height in heights.items():
        box = {"boxstyle": "round", "facecolor": "white", "edgecolor": INK}
        ax.text(k, height, name, ha="center", va="center", fontsize="small", bbox=box)
    ax.set(xlabel="Archetypes", xticks=sorted({k for k, _ in heights}), yticks=[])
    ax.spines["left"].set_visible(False)
    return ax


def dimensions(adata: AnnData, *, use_rep: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw each principal component's variance against what shuffled genes give.

    `use_rep` is the embedding; by default that of the latest `preprocess`.
    """
    table = pt.get_preprocessing(adata, use_rep).dimensions
    if table is None:
        raise InputError("Nothing was shuffled. Call paretope.preprocess without n_dims.")
    table = table[table["tested_variance"] > 1e-6 * table["tested_variance"].max()]
    ax = axes(ax, 4.5, 3.2)
    for kept, shade, label in [(True, colors(1)[0], "kept"), (False, FAINT, "not kept")]:
        part = table[table["kept"] == kept]
        ax.scatter(part["component"], part["tested_variance"], s=16, color=shade, label=label)
    ax.plot(table["component"], table["threshold"], color=INK, linewidth=1, label="shuffled")
    ax.set(xlabel="Principal component", ylabel="Variance", yscale="log")
    ax.yaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_minor_formatter(LogFormatter())
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.legend(frameon=False)
    return ax
