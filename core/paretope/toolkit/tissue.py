"""What plugins for tissue share: the parameter for sections, tiles, and what chance gives."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import numpy as np
from pydantic import Field
from scipy import sparse

from paretope._types import Array
from paretope.plugins import ObsColumn
from paretope.toolkit.neighbours import nearest_others
from paretope.toolkit.sampling import bounded_rows

__all__ = ["SectionKey", "chance_likeness", "tiles"]

SectionKey = Annotated[
    ObsColumn | None,
    Field(
        description="This column of obs names each cell's section. None means one section, and"
        " 'auto' looks for the column."
    ),
]
"""This is the type of a parameter that names the column of sections."""

_MARGIN = 2  # standard errors beyond the edge, which chance itself may pass
_MAX_CENTRES, _N_PAIRED = 5000, 8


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


def chance_likeness(n_directions: Array | int, n_pairs: int) -> Array:
    """Say how well the neighbours of shuffled cells can correlate, in the best of some directions.

    That is the edge of a random symmetric matrix's spectrum, with a margin.

    Args:
        n_directions: The number of directions from which the best is taken.
        n_pairs: The number of distinct pairs of neighbours.

    Returns:
        The correlation that is needed to show patches.

    Example:
        >>> float(chance_likeness(8, 10_000))
        0.06
    """
    return (np.sqrt(2 * n_directions) + _MARGIN) / np.sqrt(n_pairs)


def has_patches(sections: Iterable[tuple[Array, Any]]) -> bool:
    """Say whether cells are more like their neighbours than like the rest of their section.

    Each section is its cells' coordinates, and a dense or sparse matrix of their values.
    """
    shared: Any = 0
    spread: Any = 0
    n_pairs = 0
    for points, values in sections:
        if len(points) > _N_PAIRED:
            centres = bounded_rows(len(points), _MAX_CENTRES)
            nearest = nearest_others(points, centres, _N_PAIRED)[1]
            pairs = np.unique(np.sort([centres.repeat(_N_PAIRED), nearest.ravel()], axis=0), axis=1)
            ends = values[pairs.ravel()]
            ends = np.asarray(ends.toarray() if sparse.issparse(ends) else ends, np.float64)
            first, second = np.split(ends := ends - ends.mean(axis=0), 2)
            shared, spread = shared + first.T @ second, spread + ends.T @ ends
            n_pairs += len(first)
    if not np.any(spread):
        return False
    variances, axes = np.linalg.eigh(spread)
    varies = variances > 1e-9 * variances.max()
    axes = axes[:, varies] / np.sqrt(variances[varies])
    best = np.linalg.eigvalsh(axes.T @ (shared + shared.T) @ axes).max()
    return bool(best > chance_likeness(axes.shape[1], n_pairs))
