"""How fits from different seeds agree, from the two criteria of stability."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import pdist, squareform

import paretope as pt
from paretope.errors import InputError, unknown
from paretope.plugins import Page, Plot, Result, View
from paretope_widgets.plots.style import axes

_KINDS = {
    "cells": ("usage_stability", "hamming", "Share of seeds that agree"),
    "archetypes": ("archetype_stability", "euclidean", "Distance"),
}


@dataclass(frozen=True)
class UsageStabilityView(View):
    """Show how often the seeds put two cells together."""

    contract = 1
    shows = ("criterion",)

    def show(self, result: Result) -> Page:
        """Return the consensus at the recommended K."""
        return _page(result, "cells", "Dark cells share a dominant archetype for most seeds.")


@dataclass(frozen=True)
class ArchetypeStabilityView(View):
    """Show how close the seeds' archetypes lie."""

    contract = 1
    shows = ("criterion",)

    def show(self, result: Result) -> Page:
        """Return the distances at the recommended K."""
        return _page(result, "archetypes", "Each dark block is an archetype that the seeds share.")


def _page(result: Result, of: str, caption: str) -> Page:
    details, k = result.findings.details, result.findings.record["recommended"]
    runs = details.get(_KINDS[of][0])
    compared = runs is not None and k in set(runs["n_archetypes"])
    plots = [Plot(caption, partial(_draw, details, k, of))] * compared
    return Page(f"The seeds' agreement on {of}", plots=plots)


def consensus(
    adata: AnnData,
    n_archetypes: int | None = None,
    *,
    of: Literal["cells", "archetypes"] = "cells",
    key: str = "archetypes",
    ax: Axes | None = None,
) -> Axes:
    """Draw how fits from different seeds agree, by default at the recommended K.

    Args:
        adata: An AnnData with the result of `paretope.select`.
        n_archetypes: The number of archetypes. By default it is the recommended one.
        of: With `cells`, it shows how often two cells share a dominant archetype, from
            `usage_stability`. With `archetypes`, it shows the distances between all seeds'
            archetypes, from `archetype_stability`.
        key: The key that the selection is stored under.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> adata = pt.testing.planted()
        >>> choice = pt.select(adata, [3], criteria="usage_stability")
        >>> pt.pl.consensus(adata).get_title()
        'K = 3'
    """
    if of not in _KINDS:
        raise unknown("kind of consensus", of, _KINDS)
    choice = pt.get_selection(adata, key)
    return _draw(choice.details, n_archetypes or choice.recommended, of, ax)


def _draw(details: Mapping[str, pd.DataFrame], k: int, of: str, ax: Axes | None) -> Axes:
    criterion, metric, label = _KINDS[of]
    table = details.get(criterion)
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
