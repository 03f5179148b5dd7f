"""The cells within a drawn outline."""

from collections.abc import Sequence

import numpy as np
from anndata import AnnData
from matplotlib.path import Path

import paretope as pt
from paretope.toolkit import Array
from paretope_widgets.plots.layouts import View, lay_out
from paretope_widgets.plots.tissue import named

Outline = Sequence[Sequence[float]]


def inside(
    adata: AnnData,
    *outlines: Outline,
    view: View = "polytope",
    dims: tuple[int, int] = (0, 1),
    section: str | None = None,
    key: str | None = None,
) -> Array:
    """Return a mask of the cells that lie within any of the outlines.

    Args:
        adata: An AnnData with a fit or a mapper's result.
        *outlines: Each outline is a list of (x, y) corners.
        view: The layout that the outlines were drawn on, if they were not drawn on a section.
        dims: The two dimensions on that layout's axes, counted from 0.
        section: The section of the tissue that the outlines were drawn on.
        key: The key of a fit or of a mapper's result. By default the first is taken.

    Returns:
        A boolean array with a value for each cell.

    Example:
        >>> import paretope as pt
        >>> adata = pt.testing.planted()
        >>> everything = [(-99, -99), (99, -99), (99, 99), (-99, 99)]
        >>> int(pt.widgets.inside(adata, everything).sum())
        600
    """
    if section is None:
        layout = lay_out(pt.get_placement(adata, key), view, dims)
        rows, points = layout.rows, layout.points
    else:
        chosen = named(pt.get_sections(adata), section)
        rows, points = chosen.rows, chosen.coordinates[:, :2]
    mask = np.zeros(adata.n_obs, bool)
    for outline in outlines:
        corners = np.array(outline, np.float64)
        near = np.flatnonzero(within(points, corners.min(axis=0), corners.max(axis=0)))
        mask[rows[near[Path(np.vstack([corners, corners[:1]])).contains_points(points[near])]]] = (
            True
        )
    return mask


def within(points: Array, low: Array, high: Array) -> Array:
    """Return a mask of the points in a rectangle."""
    x, y = points.T
    return (x >= low[0]) & (x <= high[0]) & (y >= low[1]) & (y <= high[1])


def shortened_outline(corners: Array) -> list[tuple[float, float]]:
    """Return an outline in few enough corners and digits to stand in a script."""
    corners = np.asarray(corners, np.float64)
    digits = 4 - np.floor(np.log10(np.maximum(np.ptp(corners, axis=0), 1e-100))).astype(int)
    kept = corners[:: len(corners) // 150 + 1].tolist()
    return [(round(x, int(digits[0])), round(y, int(digits[1]))) for x, y in kept]
