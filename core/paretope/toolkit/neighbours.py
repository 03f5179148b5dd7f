"""What the nearest cells say, in tissue or in an embedding."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from paretope._types import Array
from paretope.toolkit.threads import N_THREADS

__all__ = ["neighbourhood_means"]

_N_NEIGHBOURS = 12
_MAX_MEASURED, _MAX_SEARCHED = 2000, 100_000  # cells whose neighbours give the spacing
_CELLS_AT_ONCE = 50_000


def spacing(points: Array) -> float:
    """Return the side of the square that one of these points has to itself, where there are any."""
    if len(points) > _MAX_SEARCHED:  # a strip across the middle has the same density
        offsets = np.abs(points[:, 0] - np.median(points[:, 0]))
        points = points[np.argpartition(offsets, _MAX_SEARCHED)[:_MAX_SEARCHED]]
    n = min(_N_NEIGHBOURS, len(points) - 1)
    queries = points[:: len(points) // _MAX_MEASURED + 1]
    reach = _tree(points, balanced_tree=False).query(queries, [n + 1])[0]
    return float(np.median(reach) * np.sqrt(np.pi / (n + 1))) or 1.0


def neighbourhood_means(points: Array, members: Array, values: Any, n: int) -> Array:
    """Average values over each point's nearest neighbours.

    Args:
        points: The coordinates of the points that get a mean.
        members: The coordinates of the cells that have values.
        values: A dense or sparse matrix with a row for each member.
        n: This many members are averaged.

    Returns:
        A row of means for each point.

    Example:
        >>> members = np.array([[0.0], [1.0], [9.0]])
        >>> neighbourhood_means(members, members, 10 * members, 2).ravel().tolist()
        [5.0, 5.0, 50.0]
    """
    tree, n, parts = _tree(members), min(n, len(members)), []
    for part in np.array_split(points, len(points) // _CELLS_AT_ONCE + 1):
        nearest = tree.query(part, range(1, n + 1), workers=N_THREADS)[1]
        shares = np.full(nearest.size, 1 / n), nearest.ravel(), np.arange(0, nearest.size + 1, n)
        means = sparse.csr_array(shares, (len(part), len(members))) @ values
        parts.append((means.toarray() if sparse.issparse(means) else means).astype(np.float32))
    return np.concatenate(parts)


def interpolator(members: Array, values: Array) -> Callable[[Array], Array]:
    """Return a function that gives points the `values` of the nearest `members`.

    Those are weighted by distance to the power of −4, so a member gets exactly its own values.
    """
    tree, ranks = _tree(members), range(1, min(_N_NEIGHBOURS, len(members)) + 1)

    def interpolate(points: Array) -> Array:
        distances, nearest = tree.query(points, ranks)
        weights = (distances[:, :1].clip(min=1e-100) / distances.clip(min=1e-100)) ** 4
        return np.einsum("cn,cnk->ck", weights / weights.sum(axis=1)[:, None], values[nearest])

    return interpolate


def _tree(points: Array, **options: bool) -> Any:
    from scipy.spatial import KDTree  # a tenth of a second, which most runs can spare

    return KDTree(points, **options)
