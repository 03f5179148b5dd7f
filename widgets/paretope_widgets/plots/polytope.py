"""Drawing the archetypes: their markers, names, edges and bootstrap regions."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Bbox
from scipy.special import chdtri

from paretope.toolkit import Array
from paretope_widgets.plots.layouts import Layout
from paretope_widgets.plots.style import INK, colors, literal

_HALO: dict[str, Any] = {
    "fontweight": "bold",
    "path_effects": [withStroke(linewidth=3, foreground="white")],
    "zorder": 6,
}
_MAX_JOINED = 12  # with more archetypes, the edges between all pairs would hide the cells
_SIDES = np.array([(x, y) for y in (1, 0, -1) for x in (0, 1, -1) if x or y])


def draw_polytope(ax: Any, layout: Layout, names: tuple[str, ...]) -> None:
    """Draw the archetypes and label the axes, in two or three dimensions."""
    ax.set(**dict(zip(("xlabel", "ylabel", "zlabel"), layout.labels, strict=False)))
    if (corners := layout.corners) is None:
        return
    for edge in layout.edges if len(names) <= _MAX_JOINED or not layout.labels else ():
        ax.plot(*corners[list(edge)].T, color=INK, linewidth=0.6, alpha=0.4, zorder=2)
    marker = {"c": colors(len(names)), "s": 70, "edgecolors": INK, "marker": "D", "zorder": 5}
    if corners.shape[1] == 3:
        ax.scatter(*corners.T, depthshade=False, **marker)
        for name, corner in zip(names, corners, strict=True):
            place = corner + 0.16 * (corner - corners.mean(axis=0))
            ax.text(*place, literal(name), ha="center", va="center", **_HALO)
        return
    ax.scatter(*corners.T, **marker)
    if layout.labels:
        ax.margins(0.12)
    else:
        ax.set(aspect="equal", xlim=(-1.25, 1.25), ylim=(-1.25, 1.25))
        ax.set_axis_off()
    _name_corners(ax, corners, names)


def _name_corners(ax: Any, corners: Array, names: tuple[str, ...]) -> None:
    """Put each name on the outer side of its marker, unless it would cover another there."""
    room = ax.bbox.size * 72 / ax.figure.dpi  # all sizes are in points
    places = (0.1 + 0.8 * (corners - ax.dataLim.min) / np.maximum(ax.dataLim.size, 1e-300)) * room
    taken = [Bbox([place - 5, place + 5]) for place in places]
    frame = Bbox.from_extents(0, -20, *(room + 20)) if ax.axison else Bbox([-room, 2 * room])
    for name, corner, place in zip(names, corners, places, strict=True):
        lines = textwrap.wrap(name, 14, max_lines=3, placeholder="…")
        half = np.array([3.6 * max(map(len, lines)), 6 * len(lines)])
        offsets = _SIDES * (half + 7 / np.linalg.norm(_SIDES, axis=1, keepdims=True))
        boxes = [Bbox([place + each - half, place + each + half]) for each in offsets]
        clashes = [
            box.count_overlaps(taken) + (frame.count_contains(box.corners()) < 4) for box in boxes
        ]
        outward = _SIDES @ (place - places.mean(axis=0)) / np.linalg.norm(_SIDES, axis=1)
        best = np.lexsort((-outward, clashes))[0]
        taken.append(boxes[best])
        shift = {"xytext": offsets[best], "textcoords": "offset points", **_HALO}
        ax.annotate(literal("\n".join(lines)), corner, ha="center", va="center", **shift)


def draw_ellipses(ax: Any, ellipsoids: tuple[Array, Array], dims: tuple[int, ...]) -> None:
    """Draw each archetype's 95% region."""
    around, down = np.meshgrid(np.linspace(0, 2 * np.pi, 49), np.linspace(0, np.pi, 25))
    sphere = np.array([np.cos(around) * np.sin(down), np.sin(around) * np.sin(down), np.cos(down)])
    unit = sphere if len(dims) == 3 else sphere[:2, 12:13]
    for centre, covariance, shade in zip(*ellipsoids, colors(len(ellipsoids[0])), strict=True):
        variances, directions = np.linalg.eigh(covariance[np.ix_(dims, dims)])
        radii = directions * np.sqrt(variances.clip(min=0) * chdtri(len(dims), 0.05))
        surface = centre[list(dims), None, None] + np.tensordot(radii, unit, 1)
        if len(dims) == 3:
            ax.plot_surface(*surface, color=shade, alpha=0.35, linewidth=0, zorder=4)
        else:
            ax.fill(*surface[:, 0], facecolor=(shade, 0.25), edgecolor=INK, linewidth=0.8, zorder=4)
