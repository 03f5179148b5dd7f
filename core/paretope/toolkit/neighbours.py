"""What the nearest cells say, in tissue or in an embedding."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from paretope._types import Array
from paretope.errors import InputError
from paretope.toolkit.jit import kernel
from paretope.toolkit.threads import N_THREADS, parallel_map

__all__ = ["means_within", "nearest_others", "neighbourhood_means", "require_radius"]

_N_NEIGHBOURS = 12
_MAX_MEASURED, _MAX_SEARCHED = 2000, 100_000  # cells whose neighbours give the spacing
_CELLS_AT_ONCE = 50_000
_MAX_WITHIN = 5000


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


def nearest_others(points: Array, rows: Array, n: int) -> tuple[Array, Array]:
    """Find the nearest neighbours of some points among the others.

    Args:
        points: The coordinates of all points.
        rows: The row numbers of those whose neighbours are wanted.
        n: The number of neighbours, which must be below the number of points.

    Returns:
        The distances and the neighbours' row numbers, each as `rows` × `n`, the nearest first.

    Example:
        >>> nearest_others(np.array([[0.0], [1.0], [9.0]]), np.array([0, 2]), 2)[1].tolist()
        [[1, 2], [1, 0]]
    """
    tree = _tree(points, balanced_tree=False)
    distances, nearest = tree.query(points[rows], n + 1, workers=N_THREADS)
    # Among points that coincide, a point need not be the first of its own neighbours.
    return distances[:, 1:], np.where(nearest == rows[:, None], nearest[:, :1], nearest)[:, 1:]


def require_radius(points: Array, radius: float) -> None:
    """Refuse a radius that seems to be in other units than the positions.

    Args:
        points: The coordinates of one section's cells.
        radius: The radius of a neighbourhood.

    Returns:
        Nothing. An `InputError` is raised if hardly any cell has a neighbour, or most have
        thousands or the whole section.

    Example:
        >>> require_radius(np.indices((9, 9)).reshape(2, -1).T, 2.0)
    """
    queries = points[:: len(points) // 100 + 1]
    sizes = _tree(points, balanced_tree=False).query_ball_point(queries, radius, return_length=True)
    few, many = sizes.mean() < 1.1, np.median(sizes) >= min(_MAX_WITHIN, len(points))
    if few or many:
        raise InputError(
            f"A radius of {radius:g} holds {'no other cell' if few else 'too many cells'}. It is "
            f"in the units of the positions, in which cells lie about {spacing(points):.3g} apart."
        )


def means_within(
    points: Array, members: Array, values: Any, radius: float, *, tapered: bool = False
) -> tuple[Array, Array]:
    """Average values over all that lies within a radius of each point.

    Args:
        points: The x, y and perhaps z of the points that get a mean.
        members: The coordinates of the cells that have values.
        values: A dense or sparse matrix with a row for each member.
        radius: Members up to this distance count.
        tapered: Whether their weights fall from 1 as a Gaussian's do over three deviations.

    Returns:
        A row of means for each point, which is NaN without a member, and the sum of its weights.

    Example:
        >>> members = np.array([[0.0, 0.0], [1.0, 0.0], [9.0, 0.0]])
        >>> means, sizes = means_within(members, members, 10 * members[:, :1], 2.0)
        >>> means.ravel().tolist(), sizes.tolist()
        ([5.0, 5.0, 90.0], [2.0, 2.0, 1.0])
    """
    # In strips as high as the radius, sorted by x, a point's neighbours lie in three runs.
    both = np.concatenate([points[:, :2], members[:, :2]], dtype=np.float64)
    x, y = ((both - both.min(axis=0)) / radius).T
    width, reach = x.max() + 3, 1 + 1e-6
    own, theirs = np.split(np.floor(y / reach) * width + x, [len(points)])
    order = np.argsort(theirs, kind="stable")
    theirs, members = theirs[order], np.asarray(members[order], np.float64)
    values = values[order].astype(np.float32, copy=False)
    values = values.toarray() if sparse.issparse(values) else values
    means, sizes = np.empty((len(points), values.shape[1]), np.float32), np.empty(len(points))

    def visit(rows: Array) -> None:
        middles = own[rows] + width * np.array([[-1], [0], [1]])
        runs = np.searchsorted(theirs, [middles - reach, middles + reach])
        means[rows], sizes[rows] = _means_of_runs(
            np.asarray(points[rows], np.float64), members, values, runs, float(radius), tapered
        )

    parallel_map(visit, np.array_split(np.argsort(own), len(points) // _CELLS_AT_ONCE + 1))
    return means, sizes


@kernel
def _means_of_runs(
    points: Array, members: Array, values: Array, runs: Array, radius: float, tapered: bool
) -> tuple[Array, Array]:
    means, sizes = np.zeros((len(points), values.shape[1]), np.float32), np.zeros(len(points))
    for point in range(len(points)):
        total = means[point]
        for strip in range(3):
            for member in range(runs[0, strip, point], runs[1, strip, point]):
                square = 0.0
                for axis in range(points.shape[1]):
                    square += (points[point, axis] - members[member, axis]) ** 2
                if square <= radius**2:
                    weight = np.float32(np.exp(-4.5 * square / radius**2) if tapered else 1.0)
                    sizes[point] += weight
                    for column in range(len(total)):
                        total[column] += weight * values[member, column]
        for column in range(len(total)):
            total[column] /= sizes[point]
    return means, sizes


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
