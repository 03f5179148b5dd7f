"""Weighted samples that stand in for all cells."""

from typing import NamedTuple

import numpy as np

from paretope._data.cells import Cells
from paretope._types import Array


class Sample(NamedTuple):
    """Distinct rows, with weights that make their sums estimate the sums over all cells."""

    rows: Array
    weights: Array


def draw(cumulative: Array, quantiles: Array) -> Array:
    """Return the row at each quantile in [0, 1) of a running sum of masses."""
    rows = np.searchsorted(cumulative, quantiles * cumulative[-1], side="right")
    return np.minimum(rows, len(cumulative) - 1)


def importance_sample(
    cells: Cells,
    size: int,
    uniform_share: float,
    rng: np.random.Generator,
    scores: Array | None = None,
) -> Sample:
    """Make `size` draws with probability q, and weigh each by its own weight over `size` × q.

    q mixes the cells' weights (`uniform_share`) with their weighted `scores` (the rest), by default
    the squared distances from the mean. Each draw comes from its own equal slice of q, which
    lowers the variance.
    """
    scores = cells.spread if scores is None else scores
    total = cells.weighted_sum(scores)
    base = uniform_share / cells.weights.sum()
    if total > 0:
        slope = (1 - uniform_share) / total
    else:
        base, slope = 1 / cells.weights.sum(), 0.0
    masses = scores * slope
    masses += base
    masses *= cells.weights
    drawn = draw(np.cumsum(masses, out=masses), (np.arange(size) + rng.random(size)) / size)
    rows, counts = np.unique(drawn, return_counts=True)
    return Sample(rows, counts / (size * (base + slope * scores[rows])))
