"""Coloured cells as pyramids of images, each level of which is painted when it is first seen."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import paretope as pt
from paretope.toolkit import Array
from paretope_widgets.plots.colouring import unpacked
from paretope_widgets.plots.dots import painted

_MAX_SIDE, _MIN_SIDE = 4096, 256


class Level:
    """A lazy RGBA image. `read` gets the slices of its rows and columns."""

    dtype, ndim = np.dtype(np.uint8), 3

    def __init__(self, shape: tuple[int, ...], read: Callable[[tuple[Any, ...]], Array]) -> None:
        self.shape, self.size, self._read = (*shape, 4), 4 * shape[0] * shape[1], read

    def __getitem__(self, key: Any) -> Array:
        key = key if isinstance(key, tuple) else (key,)
        return self._read(key[:2])[(..., *key[2:])]

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.asarray(self[:, :], dtype)


class CellRaster:
    """Dots for a whole section, for views with more cells than napari can draw as points."""

    def __init__(self, section: pt.Section) -> None:
        self._points, self._diameter = (
            np.ascontiguousarray(section.coordinates[:, :2]),
            section.diameter,
        )
        self._origin = section.bounds[0] - section.diameter
        extent = section.bounds[1] + section.diameter - self._origin
        self._step = max(min(section.spacing, section.diameter) / 3, extent.max() / _MAX_SIDE)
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
            step = self._step * 2**level
            affine = np.column_stack([np.eye(2), -self._origin]) / step
            shape = self.levels[level].shape
            # Up to the next whole pixel, or a view from afar would be full of holes.
            image = painted(
                self._points, self._pixels, affine, shape[:2], self._diameter / step + 0.49
            )
            self._painted[level] = image
        return image[key]


class LabelRaster:
    """A segmentation, in which each label takes the colour of its cell."""

    def __init__(self, image: pt.Image, labels: Array) -> None:
        self._order = np.argsort(labels)
        self._labels = np.append(labels[self._order], -1)
        self.levels = [Level(each.shape, partial(self._read, each)) for each in image.levels]
        self.placing = {"affine": image.affine}
        self.recolour(np.zeros(len(labels), np.uint32))

    def recolour(self, pixels: Array) -> None:
        """Take a colour for each of the section's cells."""
        self._pixels = np.append(pixels[self._order], np.uint32(0))

    def _read(self, level: Any, key: tuple[Any, ...]) -> Array:
        labels = np.asarray(level[key]).astype(np.int64)
        places = np.searchsorted(self._labels[:-1], labels)
        return unpacked(np.where(self._labels[places] == labels, self._pixels[places], 0))
