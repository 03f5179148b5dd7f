"""Robust fitting: refit with less weight on badly fitted cells, until the weights settle."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from paretope._data.cells import Cells
from paretope._types import Array
from paretope.plugins import Model

Robust = Literal["huber", "bisquare"]

_HUBER, _BISQUARE, _GROSS = 2.0, 6.0, 20.0  # cut-offs, in median residual lengths
_MAX_ROUNDS = 15


def fit_robustly(cells: Cells, kind: Robust, refit: Callable[[Cells], Model]) -> Model:
    """Return the settled model. Its `rss` and `r2` count every cell in full."""
    # The first residuals are distances from the centre, because an archetype that had already
    # settled on an outlier would hide it.
    sample = cells.take(np.arange(0, len(cells), len(cells) // 10_000 + 1))
    lengths = np.sqrt(cells.squared_distances(np.median(sample, axis=0)))
    # Where most cells lie inside the polytope, the median residual is zero and needs a floor.
    floor = 0.1 * (_median(lengths, cells) or lengths.max() or 1.0)
    factors = _factors(lengths / max(_median(lengths, cells), floor), kind)
    for _ in range(_MAX_ROUNDS):
        model = refit(cells.reweighted(cells.weights * factors))
        lengths = np.sqrt(model.residuals)
        before, factors = factors, _factors(lengths / max(_median(lengths, cells), floor), kind)
        if np.abs(factors - before).max() < 0.02:
            break
    return replace(model, cells=cells, metrics={**model.metrics, "robust_r2": model.r2})


def _median(lengths: Array, cells: Cells) -> float:
    return float(np.quantile(lengths, 0.5, weights=cells.weights, method="inverted_cdf"))


def _factors(lengths: Array, kind: Robust) -> Array:
    if kind == "huber":
        # With any weight at all, a gross outlier could support an archetype and stretch the hull.
        return np.where(lengths < _GROSS, _HUBER / np.maximum(lengths, _HUBER), 0)
    return np.maximum(1 - (lengths / _BISQUARE) ** 2, 0) ** 2
