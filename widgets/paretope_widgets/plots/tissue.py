"""Archetypes in tissue."""

from collections.abc import Sequence
from math import ceil
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.transforms import Affine2D
from pandas.api.types import is_list_like

import paretope as pt
from paretope.errors import unknown
from paretope_widgets.plots.colouring import Colouring
from paretope_widgets.plots.dots import draw_cells, draw_legend
from paretope_widgets.plots.style import axes, literal, shortened

_MAX_SIDE = 2048  # pixels of the picture
_IN_A_ROW = 4


def spatial(
    adata: AnnData,
    color: str | None = None,
    *,
    section: str | Sequence[str] | None = None,
    section_key: str | None = "auto",
    image: bool = True,
    threshold: float | None = None,
    diameter: float | None = None,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the cells over their picture, with several sections side by side on one colour scale.

    Args:
        adata: An AnnData with positions, and with a fit or a mapper's result.
        color: An `obs` column, a gene, an archetype or `blend`. By default each cell has the colour
            of its dominant archetype.
        section: The name of a section, or a list of names. By default all are drawn.
        section_key: The `obs` column of sections, or None if there is only one. With `auto` it is
            looked for.
        image: Whether to draw the picture, if there is one.
        threshold: Cells whose value, or highest usage, is lower than this are hidden.
        diameter: The width of a dot, in the units of the positions.
        key: The key of a fit or of a mapper's result. By default the first is taken.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes that were drawn on. Several sections are its `child_axes`.

    Example:
        >>> import paretope as pt
        >>> ax = pt.pl.spatial(pt.testing.planted(), "A1", threshold=0.2)
    """
    sections = pt.get_sections(adata, section_key)
    placed = pt.get_placement(adata, key) if key or pt.get_keys(adata) else None
    colouring = Colouring.of(adata, placed, color).above(threshold)
    names: Any = () if section is None else section if is_list_like(section) else [section]
    chosen = [named(sections, name) for name in names] or sections
    ax = draw_sections(ax, chosen, colouring, image, diameter)
    if len(sections) > len(chosen) == 1:
        ax.set_title(literal(chosen[0].name))
    return ax


def named(sections: list[pt.Section], name: str | None) -> pt.Section:
    """Return the section of that name, or the first."""
    matches = [each for each in sections if name is None or each.name == str(name)]
    if not matches:
        raise unknown("section", name, [each.name for each in sections])
    return matches[0]


def draw_sections(
    ax: Axes | None,
    sections: Sequence[pt.Section],
    colouring: Colouring,
    image: bool = True,
    diameter: float | None = None,
) -> Axes:
    """Draw sections in a grid, with one legend."""
    if len(sections) == 1:
        ax = axes(ax)
        _draw_section(ax, sections[0], colouring, image, diameter)
    else:
        n_rows = ceil(len(sections) / max(_IN_A_ROW, len(sections) ** 0.5))
        n_columns = ceil(len(sections) / n_rows)
        side = min(2.6, 16 / n_columns)
        ax = axes(ax, side * n_columns + 1.5, (side + 0.3) * n_rows)
        ax.set_axis_off()
        for number, section in enumerate(sections):
            row, column = divmod(number, n_columns)
            box = np.array([column, n_rows - 1 - row, 0.97, 0.88]) / ([n_columns, n_rows] * 2)
            _draw_section(panel := ax.inset_axes(tuple(box)), section, colouring, image, diameter)
            panel.set_anchor("N")
            panel.set_title(shortened(section.name), fontsize="small", pad=2)
    draw_legend(ax, colouring)
    return ax


def _draw_section(
    ax: Axes, section: pt.Section, colouring: Colouring, image: bool, diameter: float | None
) -> None:
    """Draw a section's cells with y running down, as in pictures, and its first picture behind."""
    draw_cells(
        ax, section.coordinates[:, :2], section.rows, colouring, diameter or section.diameter
    )
    low, high = section.bounds
    margin = section.diameter + 0.02 * (high - low).max()
    if image and section.images:
        _draw_image(ax, section.images[0], low - margin, high + margin)
    ax.set(xlim=(low[0] - margin, high[0] + margin), ylim=(high[1] + margin, low[1] - margin))
    ax.set_aspect("equal")
    ax.set_axis_off()


def _draw_image(ax: Axes, image: pt.Image, low: np.ndarray, high: np.ndarray) -> None:
    """Read only the part in view, from the coarsest level that is still sharp."""
    frame = np.array([[y, x, 1] for y in (low[1], high[1]) for x in (low[0], high[0])])
    corners, full = (frame @ np.linalg.inv(image.affine).T)[:, :2], image.levels[0].shape[:2]
    first, last = corners.min(axis=0).clip(0, full), (corners.max(axis=0) + 1).clip(0, full)
    if (last <= first).any():
        return
    wanted = max((last - first).max() / _MAX_SIDE, 1)
    level = [each for each in image.levels if full[0] / each.shape[0] <= wanted][-1]
    scale = np.divide(full, level.shape[:2])
    (top, left), (bottom, right) = (first / scale).astype(int), np.ceil(last / scale).astype(int)
    step = int(max(wanted / scale[0], 1))
    pixels = np.asarray(level[top:bottom:step, left:right:step])
    ends = np.array([top, left]) + np.array(pixels.shape[:2]) * step
    extent = np.array([left, ends[1], ends[0], top]) * scale[[1, 1, 0, 0]] - 0.5
    to_tissue = Affine2D(image.affine[np.ix_([1, 0, 2], [1, 0, 2])])
    if image.is_colour and pixels.dtype != np.uint8:
        pixels = pixels / max(pixels.max(), 1)
    limits = (None, None) if image.is_colour else np.percentile(pixels, [0.5, 99.5])
    ax.imshow(
        pixels,
        "gray_r",
        vmin=limits[0],
        vmax=limits[1],
        extent=tuple(extent),
        transform=to_tissue + ax.transData,
        alpha=0.75 if image.is_colour else 0.45,
        zorder=0,
    )
