"""Usages beside groups of cells, and beside genes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes

import paretope as pt
from paretope.errors import InputError, unknown
from paretope.toolkit import Array
from paretope_widgets.plots.colouring import RAMP, category_colors
from paretope_widgets.plots.findings import draw_matrix
from paretope_widgets.plots.style import axes, literal, side_legend

_MAX_GROUPS, _MAX_COLUMNS, _N_BINS = 100, 2000, 15


def usage(
    adata: AnnData,
    groupby: str,
    *,
    per_cell: bool = False,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each group's mean usages or, with `per_cell`, those of up to 2,000 cells by group.

    Args:
        adata: An AnnData with a fit or a mapper's result.
        groupby: The `obs` column that holds the groups.
        per_cell: Whether to draw single cells, and not the groups' means.
        key: The key of a fit or of a mapper's result. By default the first is taken.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> pt.pl.usage(pt.testing.planted(), "donor").get_xlabel()
        'donor'
    """
    placed = pt.get_placement(adata, key)
    if groupby not in adata.obs:
        raise unknown("obs column", groupby, adata.obs.columns)
    rows = _explained(placed)
    codes, groups = pd.factorize(adata.obs[groupby].iloc[rows], sort=True)
    if not 0 < len(groups) <= _MAX_GROUPS:
        raise InputError(f"{groupby!r} has {len(groups):,} values; the limit is {_MAX_GROUPS}.")
    rows, codes = rows[codes >= 0], codes[codes >= 0]
    sums = [np.bincount(codes, column[rows]) for column in placed.values.T]
    means = pd.DataFrame(sums / np.bincount(codes), list(placed.names), list(map(str, groups)))
    style: Any = (
        {"cmap": RAMP, "vmin": 0, "vmax": 1 if per_cell else None}
        if placed.returns == "usages"
        else {}
    )
    what = placed.returns.removesuffix("s")
    ax = axes(ax, 8 if per_cell else 0.3 * len(groups) + 2.5, 0.3 * len(means) + 2)
    if not per_cell:
        draw_matrix(ax, means, f"Mean {what}", **style)
    else:
        # Every group gets the same width, so that a rare one shows.
        width, blocks = _MAX_COLUMNS // len(groups), []
        for code, favourite in enumerate(means.to_numpy().argmax(axis=0)):
            own = rows[codes == code]
            own = own[np.argsort(-placed.values[own, favourite], kind="stable")]
            blocks.append(placed.values[own[np.arange(width) * len(own) // width]])
        extent = (-0.5, len(groups) - 0.5, len(means) - 0.5, -0.5)
        draw_matrix(ax, means, what.capitalize(), np.vstack(blocks).T, extent=extent, **style)
        ax.vlines(np.arange(1, len(groups)) - 0.5, *extent[2:], color="white", linewidth=1)
    ax.set_xlabel(literal(groupby))
    return _noting_unexplained(ax, placed)


def expression(
    adata: AnnData,
    archetype: str,
    genes: str | Sequence[str],
    *,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw genes' mean log expression along one archetype's usage, with 95% intervals.

    Args:
        adata: An AnnData with a fit or a mapper's result.
        archetype: The name of the archetype.
        genes: The name of one gene, or those of several.
        key: The key of a fit or of a mapper's result. By default the first is taken.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> adata = pt.testing.planted()
        >>> pt.pl.expression(adata, "A1", adata.var_names[:2]).get_xlabel()
        'Usage of A1'
    """
    placed = pt.get_placement(adata, key)
    if archetype not in placed.names:
        raise unknown("archetype", archetype, placed.names)
    genes, rows = [genes] if isinstance(genes, str) else list(genes), _explained(placed)
    along = placed.values[rows, placed.names.index(archetype)]
    table = pd.DataFrame(
        {n: pt.get_values(adata, g, kind="gene").array[rows] for n, g in enumerate(genes)}
    )
    bins = pd.cut(along, _N_BINS, labels=False)
    groups, places = table.groupby(bins), pd.Series(along).groupby(bins).mean()
    enough = groups.size() >= min(5, groups.size().max())
    means, errors, places = groups.mean()[enough], 1.96 * groups.sem()[enough], places[enough]
    ax = axes(ax, 5.2, 3.4)
    for (number, mean), shade in zip(means.items(), category_colors(len(genes)), strict=True):
        ax.plot(places, mean, "o-", color=shade, markersize=3, label=literal(f" {genes[number]}"))
        band = mean - errors[number], mean + errors[number]
        ax.fill_between(places, *band, color=shade, alpha=0.2, linewidth=0)
    what = placed.returns.removesuffix("s").capitalize()
    ax.set(xlabel=literal(f"{what} of {archetype}"), ylabel="Mean log expression")
    side_legend(ax)
    return _noting_unexplained(ax, placed)


def _explained(placed: pt.Placement) -> Array:
    if len(placed.explained) == 0:
        raise InputError(f"The reference explains none of the cells under {placed.key!r}.")
    return placed.explained


def _noting_unexplained(ax: Axes, placed: pt.Placement) -> Axes:
    if n_marked := np.count_nonzero(placed.unexplained):
        ax.set_title(f"Without {n_marked:,} unexplained cells", fontsize="small")
    return ax
