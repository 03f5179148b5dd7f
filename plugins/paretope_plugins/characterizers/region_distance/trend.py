"""A test of a trend with distance that allows for patches. `docs/methods.md` describes it."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special, stats
from scipy.spatial.distance import cdist

from paretope.toolkit import Array
from paretope.toolkit.matching import correlations
from paretope.toolkit.threads import parallel_map, single_threaded_blas
from paretope.toolkit.tissue import tiles

_MAX_TILES, _STEPS = 32, 3  # each tile is cut into steps of distance, for regions that are small
_MARKS = 4  # places that stand for a step's cells

# What patches may be like: from rough to smooth, from small to large, and round or in layers.
_SHAPES: list[Callable[[Array], Array]] = [
    lambda d: np.exp(-d),
    lambda d: (1 + 2 * d) * np.exp(-2 * d),
    lambda d: np.exp(-(d**2)),
]
_RANGES = np.geomspace(0.03, 2, 6)  # as shares of the section's diameter
_ANGLES, _STRETCH = np.radians([0, 45, 90, 135]), 5
_NOISES = np.geomspace(1e-4, 1e3, 15)  # the variance outside the patches, over that in them


def trend(points: Array, distance: Array, usage: Array) -> tuple[Array, Array]:
    """Return each archetype's rank correlation with nearness, and its two-sided p-value."""
    nearness = -stats.rankdata(distance)
    ranks = np.column_stack(parallel_map(stats.rankdata, usage.T))
    r, p_value = correlations(ranks, nearness[:, None])[:, 0], np.full(usage.shape[1], np.nan)
    if not (varies := (np.ptp(ranks, axis=0) > 0) & (np.ptp(nearness) > 0)).any():
        return r, p_value
    normal = special.ndtri(ranks[:, varies] / (len(ranks) + 1)) * np.where(r[varies] < 0, -1, 1)
    steps = [
        step
        for tile in tiles(points, _MAX_TILES, _STEPS * _MARKS)
        for step in np.array_split(tile[np.argsort(nearness[tile], kind="stable")], _STEPS)
    ]
    marks = [points[s[rows]].mean(axis=0) for s in steps for rows in tiles(points[s], _MARKS, 1)]
    means = np.array([[1, nearness[s].mean() / len(ranks), *normal[s].mean(axis=0)] for s in steps])
    apart = list(_distances(np.array(marks)))
    with single_threaded_blas():
        chances = parallel_map(lambda shape: _chance_of_no_rise(shape, apart, means), _SHAPES)
    p_value[varies] = np.minimum(2 * np.max(chances, axis=0), 1)
    return r, p_value


def _distances(marks: Array) -> Iterator[Array]:
    """Yield the distances between the marks, in units of each size and direction of patches."""
    plane, layouts = marks[:, 0] + 1j * marks[:, 1], [marks]
    for turned in plane * np.exp(1j * _ANGLES[:, None]):
        layouts.append(np.column_stack([turned.real / _STRETCH, turned.imag, marks[:, 2:]]))
    for layout in layouts:
        apart = cdist(layout, layout).astype(np.float32)
        yield from (apart / float(apart.max() * each or 1) for each in _RANGES)


def _chance_of_no_rise(shape: Callable[[Array], Array], apart: list[Array], means: Array) -> Array:
    """Regress the archetypes' `means` on the first two columns, by generalised least squares.

    The one-sided p-values of the slope are averaged over the kinds of patches, each of which
    counts by its restricted likelihood.
    """
    n, evidence, t = len(means), [], []
    for distances in apart:
        covariance = shape(distances).reshape(n, _MARKS, -1).sum(axis=1, dtype=np.float64)
        spectrum, waves = np.linalg.eigh(covariance.reshape(n, n, _MARKS) @ np.ones(_MARKS))
        variances = spectrum.clip(min=0) / _MARKS**2 + _NOISES[:, None]
        upper: Any = np.linalg.qr(waves.T @ means / np.sqrt(variances)[..., None], mode="r")
        left = np.sum(upper[:, 2:, 2:] ** 2, axis=1).clip(min=1e-300)
        volume = np.log(variances).sum(axis=1) + np.log((upper[:, 0, 0] * upper[:, 1, 1]) ** 2)
        evidence.append(-(volume[:, None] + (n - 2) * np.log(left)) / 2)
        t.append(upper[:, 1, 2:] * np.sign(upper[:, 1, 1:2]) * np.sqrt((n - 2) / left))
    shares = special.softmax(np.concatenate(evidence), axis=0)
    return np.sum(shares * special.stdtr(n - 2, -np.concatenate(t)), axis=0)
