"""Pictures of tissue and outlines of cells, placed in the cells' coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paretope._types import Array


@dataclass(frozen=True)
class Image:
    """One channel, a colour picture or a segmentation. Its pixels may still be on disk.

    Example:
        >>> import numpy, paretope as pt
        >>> half_size = numpy.diag([0.5, 0.5, 1])
        >>> pt.Image("stain", [numpy.zeros((8, 6, 3))], half_size).is_colour
        True
    """

    name: str
    """The picture is listed under this name."""
    levels: list[Any]
    """Each resolution is rows × columns, and × 3 or 4 for colour. The finest comes first."""
    affine: Array
    """This matrix takes (row, column, 1), the centre of one of the finest pixels, to (y, x, 1)."""
    labels: Array | None = None
    """In a segmentation, the pixels of each of the section's cells have this value."""

    @property
    def is_colour(self) -> bool:
        """This says whether the last axis is red, green and blue."""
        return len(self.levels[0].shape) == 3

    @classmethod
    def of_channels(
        cls, name: str, levels: list[Any], affine: Array, channels: Sequence[str]
    ) -> list["Image"]:
        """Split channels × rows × columns, unless it is one colour picture.

        Args:
            name: The name of the whole image.
            levels: Its resolutions, the finest first, with the channels on the first axis.
            affine: The matrix from the finest pixels to the cells' coordinates.
            channels: The channels' names. Red, green and blue make a colour picture.

        Returns:
            The colour picture, or an image for each channel.
        """
        spelled = "".join(channel[:1].lower() for channel in channels)
        if spelled in ("rgb", "rgba") or (spelled == "012" and levels[0].dtype == np.uint8):
            return [cls(name, [level.transpose(1, 2, 0) for level in levels], affine)]
        return [
            cls(
                f"{name} {channel}" if len(channels) > 1 else name,
                [each[c] for each in levels],
                affine,
            )
            for c, channel in enumerate(channels)
        ]


@dataclass(frozen=True)
class Outlines:
    """Polygons around a section's cells. A cell may have several, or none.

    Example:
        >>> import numpy, paretope as pt
        >>> triangle = numpy.array([[0, 0], [4, 0], [0, 3]])
        >>> pt.Outlines(cells=numpy.array([7]), sizes=numpy.array([3]), corners=triangle).sizes
        array([3])
    """

    cells: Array
    """Each polygon is of the section's cell with this number. With -1 it is not drawn."""
    sizes: Array
    """Each polygon has this many corners."""
    corners: Array
    """Each corner has an x and a y in the cells' coordinates, one polygon after another."""
