"""The cells within a drawn outline."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.path import Path

import paretope as pt
from paretope.toolkit import Array
from paretope_widgets.plots.layouts import View, lay_out
from paretope_widgets.plots.tissue import named

Outline = Sequence[Sequence[float]]
Regions = Mapping[str, Sequence[Outline]]

_OUTLINES = "_outlines"  # after a column's name; `paretope.save` takes that entry along
_TYPES = {"section": "category", "outline": int, "x": float, "y": float}


def inside(
    adata: AnnData,
    *outlines: Outline,
    view: View = "polytope",
    dims: tuple[int, int] = (0, 1),
    section: str | None = None,
    regions: Regions | None = None,
    key: str | None = None,
) -> Array:
    """Return a mask of the cells that lie within any of the outlines.

    Args:
        adata: An AnnData with a fit or a mapper's result.
        *outlines: Each outline is a list of (x, y) corners.
        view: The layout that the outlines were drawn on, if they were not drawn on a section.
        dims: The two dimensions on that layout's axes, counted from 0.
        section: The section of the tissue that the outlines were drawn on.
        regions: The outlines of several sections, by the sections' names.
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
    mask = np.zeros(adata.n_obs, bool)
    if section is None and regions is None:
        layout = lay_out(pt.get_placement(adata, key), view, dims)
        drawn = [(layout.rows, layout.points, outlines)]
    else:
        sections = pt.get_sections(adata)
        by_section = {**(regions or {}), **({} if section is None else {section: outlines})}
        chosen = [(named(sections, name), each) for name, each in by_section.items()]
        drawn = [(part.rows, part.coordinates[:, :2], tuple(each)) for part, each in chosen]
    for rows, points, each in drawn:
        for outline in each:
            mask[rows[enclosed(points, outline)]] = True
    return mask


def enclosed(points: Array, outline: Outline) -> Array:
    """Return the numbers of the points within an outline."""
    corners = np.array(outline, np.float64)
    near = np.flatnonzero(within(points, corners.min(axis=0), corners.max(axis=0)))
    return near[Path(np.vstack([corners, corners[:1]])).contains_points(points[near])]


def outlines_entry(adata: AnnData, column: str, regions: Regions) -> dict[str, pd.DataFrame]:
    """Return what `uns` is to hold of the outlines that made a column, or no longer make it."""
    if not regions and column + _OUTLINES not in adata.uns:
        return {}
    drawn = [(section, outline) for section, each in regions.items() for outline in each]
    rows = [(name, n, *corner) for n, (name, outline) in enumerate(drawn) for corner in outline]
    return {column + _OUTLINES: pd.DataFrame(rows, columns=[*_TYPES]).astype(_TYPES).rename(str)}


def kept_regions(adata: AnnData) -> dict[str, Regions]:
    """Return the outlines of each `obs` column that was drawn on the tissue."""
    tables = {str(column): adata.uns.get(f"{column}{_OUTLINES}") for column in adata.obs}
    return {
        column: {
            str(section): [each[["x", "y"]].to_numpy() for _, each in part.groupby("outline")]
            for section, part in table.groupby("section", observed=True)
        }
        for column, table in tables.items()
        if isinstance(table, pd.DataFrame) and {*_TYPES} <= {*table}
    }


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
