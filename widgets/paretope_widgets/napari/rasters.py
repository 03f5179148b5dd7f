"""Coloured cells as pyramids of images, each level of which is painted when it is first seen."""

import warnings
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

import paretope as pt
from paretope.toolkit import Array
from paretope.toolkit.jit import kernel
from paretope_widgets.plots.colouring import unpacked
from paretope_widgets.plots.dots import painted
from paretope_widgets.results import explained

_MAX_SIDE, _MIN_SIDE = 4096, 256
_FINEST, _MIN_OUTLINED, _MIN_EDGED = 200, 5, 10  # pixels across a cell


class Level:
    """A lazy RGBA image. `read` gets the slices of its rows and columns."""

    dtype, ndim = np.dtype(np.uint8), 3

    def __init__(self, shape: tuple[int, ...], read: Callable[[tuple[Any, ...]], Array]) -> None:
        self.shape, self.size, self._read = (*shape, 4), 4 * shape[0] * shape[1], read
        self._whole: Array | None = None

    def __getitem__(self, key: Any) -> Array:
        key = key if isinstance(key, tuple) else (key,)
        return self._read((*key, slice(None))[:2])[(..., *key[2:])]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        self._whole = self[:, :] if self._whole is None else self._whole
        return np.array(self._whole, dtype, copy=copy)

    def repaint(self) -> None:
        """Update the array that was handed out: napari keeps that of a pyramid's coarsest level."""
        if self._whole is not None:
            self._whole[:] = self[:, :]


class CellRaster:
    """Dots for a whole section, for views with more cells than napari can draw as points."""

    def __init__(self, section: pt.Section, step: float | None = None) -> None:
        self._points, self._diameter = (
            np.ascontiguousarray(section.coordinates[:, :2]),
            section.diameter,
        )
        margin = section.diameter * (1 if step is None else 3)
        self._origin = section.bounds[0] - margin
        extent = section.bounds[1] + margin - self._origin
        self._step = step or max(
            min(section.spacing, section.diameter) / 3, extent.max() / _MAX_SIDE
        )
        n_levels = max(int(np.log2(extent.max() / self._step / _MIN_SIDE)), 1) + 1
        coarsest = np.ceil(extent[::-1] / self._step / 2 ** (n_levels - 1)).astype(int)
        shapes = [tuple((coarsest << n_levels - 1 - level).tolist()) for level in range(n_levels)]
        self.levels = [Level(shape, partial(self._read, n)) for n, shape in enumerate(shapes)]
        self.placing = {
            "scale": (self._step,) * 2,
            "translate": self._origin[::-1] + self._step / 2,
        }
        self.recolour(np.zeros(len(self._points), np.uint32))

    def recolour(self, pixels: Array) -> None:
        """Take a colour for each of the section's cells."""
        self._pixels, self._painted = pixels, dict[int, Array]()

    def _read(self, level: int, key: tuple[Any, ...]) -> Array:
        if (image := self._painted.get(level)) is None:
            step, shape = self._step * 2**level, self.levels[level].shape[:2]
            image = self._painted[level] = self._dots(slice(None), self._origin, step, shape)
        return image[key]

    def _dots(self, cells: Any, corner: Array, step: float, shape: tuple[int, ...]) -> Array:
        affine = np.column_stack([np.eye(2), -corner]) / step
        # Up to the next whole pixel, or a view from afar would be full of holes.
        width = self._diameter / step + 0.49
        return painted(self._points[cells], self._pixels[cells], affine, shape, width)


class OutlineRaster(CellRaster):
    """Cells in their outlines. Only what is in view is painted, and from afar they are dots.

    napari's Shapes layer would take a second for every 500 cells that come into view.
    """

    def __init__(self, section: pt.Section, read: Callable[[], pt.Outlines]) -> None:
        super().__init__(section, section.diameter / _FINEST)
        self._read_outlines = read

    @cached_property
    def _polygons(self) -> tuple[tuple[Array, Array, Array, Array], Array]:
        """The polygons as `_fill` takes them, and the cells that have none."""
        try:
            found = self._read_outlines()
        except Exception as error:  # napari would ask again at every draw
            warnings.warn(f"The cells are drawn as discs. {explained(error)}", stacklevel=1)
            found = pt.Outlines(np.arange(0), np.arange(0), np.empty((0, 2)))
        corners = np.ascontiguousarray(found.corners, np.float32)
        starts, cells = np.append(0, found.sizes).cumsum(), found.cells.astype(np.int64)
        boxes, outlined = _boxes(corners, starts, cells, self._points, float(self._diameter))
        cells[~np.append(outlined, False)[cells]] = -1
        return (corners, starts, cells, boxes), np.flatnonzero(~outlined)

    def _read(self, level: int, key: tuple[Any, ...]) -> Array:
        step, sides = self._step * 2**level, self.levels[level].shape[:2]
        rows, columns = (range(n)[part] for n, part in zip(sides, key, strict=True))
        corner = self._origin + step * np.array([columns.start, rows.start])
        shape = len(rows), len(columns)
        if self._diameter / step < _MIN_OUTLINED:
            return self._dots(slice(None), corner, step, shape)
        (polygons, bare), labels = self._polygons, np.full(shape, -1, np.int64)
        _fill(*polygons, corner, step, labels)
        image = self._dots(bare, corner, step, shape)
        _colour(
            labels, self._pixels, self._diameter / step >= _MIN_EDGED, image.view(np.uint32)[..., 0]
        )
        return image


class LabelRaster:
    """A segmentation, in which each label takes the colour of its cell."""

    def __init__(self, image: pt.Image, labels: Array, diameter: float) -> None:
        self._order = np.append(np.argsort(labels), -1)
        self._labels = np.append(labels[self._order[:-1]], -1)
        across = diameter / np.sqrt(abs(np.linalg.det(image.affine))) / image.levels[0].shape[0]
        self.levels = [
            Level(each.shape, partial(self._read, each, across * each.shape[0] >= _MIN_EDGED))
            for each in image.levels
        ]
        self.placing = {"affine": image.affine}
        self.recolour(np.zeros(len(labels), np.uint32))

    def recolour(self, pixels: Array) -> None:
        """Take a colour for each of the section's cells."""
        self._pixels = pixels

    def _read(self, level: Any, edged: bool, key: tuple[Any, ...]) -> Array:
        labels = np.asarray(level[key]).astype(np.int64)
        places = np.searchsorted(self._labels[:-1], labels)
        cells = np.where(self._labels[places] == labels, self._order[places], -1)
        _colour(cells, self._pixels, bool(edged), image := np.zeros(cells.shape, np.uint32))
        return unpacked(image)


@kernel
def _boxes(
    corners: Array, starts: Array, cells: Array, points: Array, slack: float
) -> tuple[Array, Array]:
    """Return each polygon's bounds, and which cells lie at one of their polygons.

    The others have been moved since they were read, or share a name with another file's cell.
    """
    boxes, outlined = np.empty((len(cells), 4), np.float32), np.zeros(len(points), np.bool_)
    for polygon, cell in enumerate(cells):
        left, top, right, bottom = np.inf, np.inf, -np.inf, -np.inf
        for place in range(starts[polygon], starts[polygon + 1]):
            x, y = corners[place, 0], corners[place, 1]
            left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
        boxes[polygon] = left, top, right, bottom
        if cell >= 0 and left - slack <= points[cell, 0] <= right + slack:
            outlined[cell] |= top - slack <= points[cell, 1] <= bottom + slack
    return boxes, outlined


@kernel
def _fill(
    corners: Array, starts: Array, cells: Array, boxes: Array, at: Array, step: float, labels: Array
) -> None:
    """Give each pixel whose centre is in a polygon the number of that polygon's cell."""
    n_rows, n_columns = labels.shape
    x0, y0 = at[0] + step / 2, at[1] + step / 2
    crossed = np.zeros(n_columns + 1, np.bool_)
    for polygon, cell in enumerate(cells):
        if cell < 0 or not boxes[polygon, 0] <= boxes[polygon, 2]:
            continue
        left = max(int(np.ceil((boxes[polygon, 0] - x0) / step)), 0)
        right = min(int(np.ceil((boxes[polygon, 2] - x0) / step)), n_columns)
        top = max(int(np.ceil((boxes[polygon, 1] - y0) / step)), 0)
        bottom = min(int(np.ceil((boxes[polygon, 3] - y0) / step)), n_rows)
        for row in range(top, bottom if left < right else top):
            y, last = y0 + row * step, starts[polygon + 1] - 1
            for place in range(starts[polygon], starts[polygon + 1]):
                (xa, ya), (xb, yb), last = corners[last], corners[place], place
                if (ya <= y) != (yb <= y):
                    x = xa + (y - ya) * (xb - xa) / (yb - ya)
                    crossed[min(max(int(np.ceil((x - x0) / step)), left), right)] ^= True
            is_inside = False
            for column in range(left, right):
                is_inside ^= crossed[column]
                if is_inside:
                    labels[row, column] = cell
            crossed[left : right + 1] = False


@kernel
def _colour(cells: Array, pixels: Array, edged: bool, image: Array) -> None:
    """Paint the cells that are not hidden, with an edge of half the brightness."""
    n_rows, n_columns = cells.shape
    for row in range(n_rows):
        for column in range(n_columns):
            cell = cells[row, column]
            pixel = np.int64(pixels[cell]) if cell >= 0 else 0
            if pixel == 0:
                continue
            around = (
                cells[max(row - 1, 0), column],
                cells[min(row + 1, n_rows - 1), column],
                cells[row, max(column - 1, 0)],
                cells[row, min(column + 1, n_columns - 1)],
            )
            image[row, column] = pixel
            for other in around:
                if edged and other != cell:
                    image[row, column] = pixel & 0xFF000000 | pixel >> 1 & 0x7F7F7F
