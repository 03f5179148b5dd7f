"""What plugins for tissue share: the parameter for sections, and tiles."""

from collections.abc import Iterator
from typing import Annotated

import numpy as np
from pydantic import Field

from paretope._types import Array
from paretope.plugins import ObsColumn

__all__ = ["SectionKey", "tiles"]

SectionKey = Annotated[
    ObsColumn | None,
    Field(
        description="This column of obs names each cell's section. None means one section, and"
        " 'auto' looks for the column."
    ),
]
"""This is the type of a parameter that names the column of sections."""


def tiles(points: Array, n: int, min_cells: int) -> Iterator[Array]:
    """Divide a section into compact tiles of equal size, by halving along the longest side.

    Args:
        points: The coordinates of the section's cells.
        n: The most tiles to make, which should be a power of two.
        min_cells: No tile is cut into halves that are smaller than this.

    Returns:
        Each tile's row numbers.

    Example:
        >>> [len(rows) for rows in tiles(np.indices((10, 10)).reshape(2, -1).T, 8, 20)]
        [25, 25, 25, 25]
    """
    if n < 2 or len(points) < 2 * min_cells:
        yield np.arange(len(points))
        return
    along = points[:, np.argmax([np.ptp(axis) for axis in points.T])]
    for half in np.array_split(np.argpartition(along, len(along) // 2), 2):
        yield from (half[rows] for rows in tiles(points[half], n // 2, min_cells))
