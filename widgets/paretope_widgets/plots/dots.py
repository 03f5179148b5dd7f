"""Drawing cells: as markers where they are few, and straight into pixels where they are many."""

from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import EllipseCollection
from matplotlib.colors import Normalize
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.transforms import Affine2D, IdentityTransform

from paretope.toolkit import Array
from paretope.toolkit.jit import kernel
from paretope_widgets.plots.colouring import RAMP, Colouring, unpacked
from paretope_widgets.plots.style import literal

MAX_MARKERS = 20_000
_MAX_LEGEND = 36


def shuffled(rows: Array) -> Array:
    """Return rows in a fixed random order, so that no group is drawn on top of the others."""
    return np.random.default_rng(0).permutation(rows)


def painted(
    points: Array, pixels: Array, affine: Array, shape: tuple[int, ...], width: float
) -> Array:
    """Return an RGBA image with a dot for each point; `affine` takes it to (column, row)."""
    image = np.zeros(shape, np.uint32)
    arrays = np.require(points, np.float64, ("C", "W")), np.require(pixels, np.uint32, ("C", "W"))
    _paint(*arrays, np.array(affine, np.float64), float(width), image)
    return unpacked(image)


@kernel
def _paint(points: Array, pixels: Array, affine: Array, width: float, image: Array) -> None:
    """Give each pixel the colour of one of its cells: an opaque one first, then one by chance."""
    side, (n_rows, n_columns) = max(int(width + 0.5), 1), image.shape
    ranks, middle = np.zeros(image.shape, np.uint16), (side - 1) / 2
    for cell in range(len(points)):
        x, y, pixel = points[cell, 0], points[cell, 1], pixels[cell]
        left = np.floor(affine[0, 0] * x + affine[0, 1] * y + affine[0, 2] - middle)
        top = np.floor(affine[1, 0] * x + affine[1, 1] * y + affine[1, 2] - middle)
        if pixel == 0 or not (-side < left < n_columns and -side < top < n_rows):
            continue
        rank = (pixel >> 31) * 0x8000 + (cell * 0x9E3779B1 >> 17 & 0x7FFF)
        for row in range(max(int(top), 0), min(int(top) + side, n_rows)):
            for column in range(max(int(left), 0), min(int(left) + side, n_columns)):
                inside = (row - top - middle) ** 2 + (column - left - middle) ** 2 <= side**2 / 4
                if inside and rank >= ranks[row, column]:
                    image[row, column], ranks[row, column] = pixel, rank


class Dots(AxesImage):
    """Every cell, painted anew for the current view and resolution whenever it is drawn."""

    def __init__(self, ax: Axes, points: Array, pixels: Array, diameter: float | None) -> None:
        super().__init__(ax, zorder=1)
        self.set_data(np.zeros((1, 1, 4), np.uint8))
        self._cells, self._diameter, self._ax = (points, pixels), diameter, ax

    def get_window_extent(self, renderer: Any = None) -> Any:
        """Cover the axes."""
        return self._ax.bbox

    def make_image(self, renderer: Any, magnification: float = 1.0, unsampled: bool = False) -> Any:
        """Paint the cells."""
        box, (points, pixels) = self._ax.bbox, self._cells
        to_image = self._ax.transData + Affine2D().translate(-box.x0, -box.y0).scale(magnification)
        affine, size = (
            to_image.get_affine().get_matrix(),
            np.ceil(np.multiply(box.size, magnification)),
        )
        width = np.sqrt(size.prod() / len(points))
        if self._diameter is not None:
            width = min(self._diameter * abs(affine[0, 0]), size.min() / 10)
        image = painted(points, pixels, affine, (int(size[1]), int(size[0])), width)
        return image, box.x0, box.y0, IdentityTransform()


def draw_cells(
    ax: Axes, points: Array, rows: Array, colouring: Colouring, diameter: float | None = None
) -> Artist:
    """Draw the cells in `rows` at `points`, one for each. `diameter` is in the data's units."""
    ax.update_datalim(
        [[column.min() for column in points.T], [column.max() for column in points.T]]
    )
    ax.autoscale_view()
    if len(rows) > MAX_MARKERS:
        return ax.add_image(Dots(ax, points.astype(np.float64), colouring.pixels[rows], diameter))
    order = shuffled(np.arange(len(rows)))
    order = order[np.argsort(colouring.pixels[rows[order]] >> 31, kind="stable")]  # opaque on top
    style: dict[str, Any] = {"linewidths": 0, "rasterized": True}
    points, shades = points[order], colouring.rgba(rows[order])
    if diameter is None:
        return ax.scatter(points[:, 0], points[:, 1], s=marker_area(len(rows)), c=shades, **style)
    style |= {"offsets": points, "offset_transform": ax.transData, "facecolors": shades}
    return ax.add_collection(EllipseCollection(diameter, diameter, 0, units="xy", **style), False)


def marker_area(n_cells: int) -> float:
    """Return a marker size that keeps so many cells apart."""
    return float(np.clip(12_000 / n_cells, 1.5, 20))


def draw_legend(ax: Axes, colouring: Colouring) -> None:
    """Add a colour bar, or the categories unless they are too many to read."""
    if colouring.limits is not None:
        ramp = ScalarMappable(Normalize(*colouring.limits), RAMP)
        ax.figure.colorbar(ramp, ax=ax, shrink=0.7, label=literal(colouring.title))
    elif colouring.categories and len(colouring.categories) <= _MAX_LEGEND:
        ax.legend(
            [
                Line2D([], [], marker="o", ls="", color=each)
                for each in colouring.categories.values()
            ],
            [
                literal(f" {name}") for name in colouring.categories
            ],  # a leading _ would hide a label
            title=literal(colouring.title),
            loc="center left",
            bbox_to_anchor=(1, 0.5),
            ncols=1 + (len(colouring.categories) > _MAX_LEGEND // 2),
            frameon=False,
            fontsize="small" if len(colouring.categories) <= _MAX_LEGEND // 2 else "x-small",
            title_fontsize="small",
            handletextpad=0,
            columnspacing=0,
        )
