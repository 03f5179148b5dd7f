"""Cells among their archetypes."""

from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes

import paretope as pt
from paretope.errors import InputError, unknown
from paretope.toolkit.profiles import kernel_weights
from paretope_widgets.plots.colouring import Colouring
from paretope_widgets.plots.dots import MAX_MARKERS, draw_cells, draw_legend, marker_area, shuffled
from paretope_widgets.plots.layouts import Layout, in_embedding, lay_out
from paretope_widgets.plots.polytope import draw_ellipses, draw_polytope
from paretope_widgets.plots.style import axes


def archetypes(
    adata: AnnData,
    color: str | None = None,
    *,
    dims: tuple[int, ...] = (0, 1),
    ellipses: bool = False,
    key: str = "archetypes",
    ax: Axes | None = None,
) -> Axes:
    """Draw the cells and the polytope in two or three of the fitted dimensions, counted from 0.

    Args:
        adata: An AnnData with a fit.
        color: An `obs` column, a gene, an archetype or `blend`. By default each cell has the colour
            of its dominant archetype.
        dims: The fitted dimensions to draw, counted from 0.
        ellipses: Whether to add each archetype's 95% region. It needs a selection that resampled
            the cells with this fit's settings.
        key: The key that the fit is stored under.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> pt.pl.archetypes(pt.testing.planted(), "donor").get_xlabel()
        'PC 1'
    """
    fit = pt.get_fit(adata, key)
    regions = pt.get_ellipsoids(adata, key) if ellipses and fit.positions.shape[1] > 1 else None
    ax = draw(ax, fit, lay_out(fit, "polytope", dims), Colouring.of(adata, fit, color))
    if regions is not None:
        draw_ellipses(ax, regions, tuple(dims))
    return ax


def simplex(
    adata: AnnData, color: str | None = None, *, key: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw the archetypes on a circle, and each cell at the mixture that its usages give.

    Args:
        adata: An AnnData with a fit or a mapper's result.
        color: An `obs` column, a gene, an archetype or `blend`. By default each cell has the colour
            of its dominant archetype.
        key: The key of a fit or of a mapper's result. By default the first is taken.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> ax = pt.pl.simplex(pt.testing.planted(), "blend")
    """
    placed = pt.get_placement(adata, key)
    colouring = Colouring.of(adata, placed, color).marking(placed)
    return draw(ax, placed, lay_out(placed, "simplex"), colouring)


def mds(
    adata: AnnData, color: str | None = None, *, key: str = "archetypes", ax: Axes | None = None
) -> Axes:
    """Lay the archetypes out by their distances, and interpolate each cell by its usages.

    The distances are in the embedding or, for an optimizer that fits counts, between gene programs.

    Args:
        adata: An AnnData with a fit.
        color: An `obs` column, a gene, an archetype or `blend`. By default each cell has the colour
            of its dominant archetype.
        key: The key that the fit is stored under.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> pt.pl.mds(pt.testing.planted()).get_xlabel()
        'MDS 1'
    """
    fit = pt.get_fit(adata, key)
    ax = draw(ax, fit, lay_out(fit, "mds"), Colouring.of(adata, fit, color))
    ax.set(xticks=[], yticks=[])
    ax.set_aspect("equal", "datalim")
    return ax


def embedding(
    adata: AnnData,
    basis: str = "umap",
    color: str | None = None,
    *,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw any embedding in `obsm`, with each archetype marked among the cells that use it most.

    Args:
        adata: An AnnData with a fit or a mapper's result.
        basis: The name of the embedding in `obsm`, with or without its `X_`.
        color: An `obs` column, a gene, an archetype or `blend`. By default each cell has the colour
            of its dominant archetype.
        key: The key of a fit or of a mapper's result. By default the first is taken.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> pt.pl.embedding(pt.testing.planted(), "spatial").get_xlabel()
        'spatial 1'
    """
    placed = pt.get_placement(adata, key)
    ax = draw(ax, placed, in_embedding(adata, placed, basis), Colouring.of(adata, placed, color))
    ax.set(xticks=[], yticks=[])
    return ax


def weights(
    adata: AnnData,
    archetype: str,
    *,
    length_scale: float | None = None,
    dims: tuple[int, ...] = (0, 1),
    key: str = "archetypes",
    ax: Axes | None = None,
) -> Axes:
    """Draw how much each cell counts in one archetype's profile, against the closest cell.

    Args:
        adata: An AnnData with a fit.
        archetype: The name of the archetype.
        length_scale: The width of the kernel. By default it is that of the archetypes' profiles.
        dims: The fitted dimensions to draw, counted from 0.
        key: The key that the fit is stored under.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on.

    Example:
        >>> import paretope as pt
        >>> ax = pt.pl.weights(pt.testing.planted(), "A1")
    """
    fit = pt.get_fit(adata, key)
    if archetype not in fit.names:
        raise unknown("archetype", archetype, fit.names)
    own = kernel_weights(fit.cells.subset(fit.rows), fit.positions, length_scale)
    values = np.full(adata.n_obs, np.nan)
    values[fit.rows] = own[:, fit.names.index(archetype)]
    title = f"Weight for {archetype}"
    colouring = Colouring.of_numbers(title, values / np.nanmax(values), (0, 1))
    return draw(ax, fit, lay_out(fit, "polytope", dims), colouring)


def draw(
    ax: Any, placed: pt.Placement, layout: Layout, colouring: Colouring, legend: bool = True
) -> Axes:
    """Draw a layout, on new axes if there are none."""
    solid = layout.points.shape[1] == 3
    ax = axes(ax, projection="3d" if solid else None)
    if solid != (ax.name == "3d"):
        raise InputError("Three dims need axes with projection='3d', and two need plain axes.")
    if solid:  # matplotlib projects and sorts each marker, so a sample stands for many cells
        some = shuffled(np.arange(len(layout.rows)))[:MAX_MARKERS]
        style = {"s": marker_area(len(some)) / 2, "lw": 0, "rasterized": True, "depthshade": False}
        ax.scatter(*layout.points[some].T, c=colouring.rgba(layout.rows[some]), **style)
        ax.computed_zorder = False
        ax.set_box_aspect(None, zoom=0.88)
        ax.locator_params(nbins=5)
    else:
        draw_cells(ax, layout.points, layout.rows, colouring)
    draw_polytope(ax, layout, placed.names)
    marked = layout.corners is not None and list(colouring.categories or ()) == list(placed.names)
    if legend and not marked:
        draw_legend(ax, colouring)
    return ax
