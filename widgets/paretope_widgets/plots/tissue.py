"""Archetypes in tissue."""

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.transforms import Affine2D

import paretope as pt
from paretope.errors import InputError, unknown
from paretope_widgets.plots.colouring import Colouring
from paretope_widgets.plots.dots import draw_cells, draw_legend
from paretope_widgets.plots.findings import draw_matrix
from paretope_widgets.plots.style import axes, literal

_MAX_SIDE = 2048  # pixels of the picture


def spatial(
    adata: AnnData,
    color: str | None = None,
    *,
    section: str | None = None,
    section_key: str | None = "auto",
    image: bool = True,
    threshold: float | None = None,
    diameter: float | None = None,
    key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw one section's cells over its picture.

    Args:
        adata: Cells with positions, and a fit or a mapper's result.
        color: An `obs` column, a gene, an archetype or `blend`; by default the dominant archetype.
        section: By default the first.
        section_key: As for `paretope.get_sections`.
        image: Whether to draw the picture, if there is one.
        threshold: Hide cells whose value, or highest usage, is lower.
        diameter: Of a dot, in the units of the positions.
        key: The fit or the mapper's result; by default the first.
        ax: The axes to draw on.
    """
    sections = pt.get_sections(adata, section_key)
    placed = pt.get_placement(adata, key) if key or pt.get_keys(adata) else None
    colouring, chosen = (
        Colouring.of(adata, placed, color).above(threshold),
        named(sections, section),
    )
    ax = draw_tissue(ax, chosen, colouring, image, diameter)
    if len(sections) > 1:
        ax.set_title(literal(chosen.name))
    return ax


def neighbours(
    findings: pt.Findings, *, section: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw which archetypes `spatial_structure` found side by side, in one section or all."""
    if "neighbours" not in findings.details:
        raise InputError("These are not the findings of spatial_structure.")
    table = findings.details["neighbours"]
    if section is not None and section not in set(table["section"]):
        raise unknown("section", section, table["section"].unique())
    table = table if section is None else table[table["section"] == section]
    sums = table.groupby(["archetype", "receiver"], observed=False)[["n_edges", "expected"]].sum()
    ratios = pd.Series(np.log2((sums["n_edges"] + 1) / (sums["expected"] + 1))).unstack()
    ax = axes(ax, 0.35 * len(ratios) + 3, 0.35 * len(ratios) + 2)
    draw_matrix(ax, ratios, "Neighbours, log₂ of seen over expected", aspect="equal")
    return ax


def named(sections: list[pt.Section], name: str | None) -> pt.Section:
    """Return the section of that name, or the first."""
    matches = [each for each in sections if name is None or each.name == str(name)]
    if not matches:
        raise unknown("section", name, [each.name for each in sections])
    return matches[0]


def draw_tissue(
    ax: Axes | None,
    section: pt.Section,
    colouring: Colouring,
    image: bool = True,
    diameter: float | None = None,
) -> Axes:
    """Draw a section's cells with y running down, as in pictures, and its first picture behind."""
    ax = axes(ax)
    draw_cells(
        ax, section.coordinates[:, :2], section.rows, colouring, diameter or section.diameter
    )
    draw_legend(ax, colouring)
    low, high = section.bounds
    margin = section.diameter + 0.02 * (high - low).max()
    if image and section.images:
        _draw_image(ax, section.images[0], low - margin, high + margin)
    ax.set(xlim=(low[0] - margin, high[0] + margin), ylim=(high[1] + margin, low[1] - margin))
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax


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
