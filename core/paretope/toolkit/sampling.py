"""Weighted samples that stand in for all cells."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from paretope._data.cells import BLOCK_ROWS, Block, Cells
from paretope._types import Array

__all__ = ["Sample", "bounded_rows", "highest", "importance_sample"]

Score = Callable[[Block], Array]


class Sample(NamedTuple):
    """Distinct rows, with weights that make their sums estimate the sums over all cells."""

    rows: Array
    """These are the row numbers of the sampled cells."""
    weights: Array
    """Each sampled cell stands for this much of the weight of all cells."""


def bounded_rows(n_cells: int, limit: int = 20_000) -> Array:
    """Choose a random sample of bounded size, which is the same on each call.

    Args:
        n_cells: The number of cells.
        limit: The most cells to choose.

    Returns:
        Ascending row numbers.

    Example:
        >>> len(bounded_rows(1000, limit=30))
        30
    """
    if n_cells <= limit:
        return np.arange(n_cells)
    return np.sort(np.random.default_rng(0).choice(n_cells, limit, replace=False))


def draw(cumulative: Array, quantiles: Array) -> Array:
    """Return the row at each quantile in [0, 1) of a running sum of masses."""
    rows = np.searchsorted(cumulative, quantiles * cumulative[-1], side="right")
    return np.minimum(rows, len(cumulative) - 1)


def block_sums(cells: Cells, score: Score) -> Array:
    """Return each block's weighted sum of `score`."""
    return np.array(cells.collect(lambda block: block.weighted_sum(score(block))))


def draw_cells(cells: Cells, score: Score, sums: Array, quantiles: Array) -> tuple[Array, Array]:
    """Return the row and score at each quantile of the cells' weights times their scores.

    `sums` are the `block_sums`. They place each draw in a block, so no score leaves its block.
    """
    order, ends = np.argsort(quantiles), np.cumsum(sums)
    owners = draw(ends, quantiles[order])
    within = 1 - (ends[owners] - quantiles[order] * ends[-1]) / np.maximum(sums[owners], 1e-300)
    within, firsts = within.clip(0, 1 - 1e-15), np.searchsorted(owners, np.arange(len(sums) + 1))

    def pick(block: Block) -> tuple[Array, Array]:
        number = block.rows.start // BLOCK_ROWS
        if len(own := within[firsts[number] : firsts[number + 1]]) == 0:
            return np.empty(0, np.int64), own
        scores = score(block)
        rows = draw(np.cumsum(scores * block.weights), own)
        return block.rows.start + rows, scores[rows]

    rows, scores = (np.concatenate(parts) for parts in zip(*cells.collect(pick), strict=True))
    back = np.argsort(order)
    return rows[back], scores[back]


def importance_sample(
    cells: Cells,
    size: int,
    uniform_share: float,
    rng: np.random.Generator,
    scores: Score | None = None,
) -> Sample:
    """Draw cells with probability q, and weigh each by its own weight over `size` × q.

    Each draw comes from its own equal slice of q, which lowers the variance.

    Args:
        cells: The cells to draw from.
        size: The number of draws. A cell that is drawn twice is listed once.
        uniform_share: This share of q follows the cells' weights, and the rest their weighted
            scores.
        rng: The source of randomness.
        scores: A function that scores a block's cells. By default a cell's score is its squared
            distance from the mean.

    Returns:
        The rows and their weights.

    Example:
        >>> cells = pt.plugins.Cells(np.arange(100.0)[:, None])
        >>> importance_sample(cells, 4, 1.0, np.random.default_rng(0)).weights.round()
        array([25., 25., 25., 25.])
    """
    mean, (weights, sums) = cells.mean, cells.block_totals.T
    score = scores or (lambda block: block.squared_distances(mean))
    sums = sums if scores is None else block_sums(cells, score)
    if (total := sums.sum()) > 0:
        base, slope = uniform_share / cells.total_weight, (1 - uniform_share) / total
    else:
        base, slope = 1 / cells.total_weight, 0.0
    drawn, chances = draw_cells(
        cells,
        lambda block: base + slope * score(block),
        base * weights + slope * sums,
        (np.arange(size) + rng.random(size)) / size,
    )
    rows, firsts, counts = np.unique(drawn, return_index=True, return_counts=True)
    return Sample(rows, counts / (size * chances[firsts]))


def highest(cells: Cells, score: Score, n: int) -> Array:
    """Find the cells with the highest score, block by block.

    Args:
        cells: The cells to search.
        score: A function that scores a block's cells.
        n: The number of cells to find.

    Returns:
        Their rows, in rising order of the score.

    Example:
        >>> highest(pt.plugins.Cells(np.array([[9.0], [1.0], [5.0]])), lambda b: b.values[:, 0], 2)
        array([2, 0])
    """

    def best(block: Block) -> tuple[Array, Array]:
        scores = score(block)
        rows = np.argpartition(scores, -min(n, len(scores)))[-n:]
        return block.rows.start + rows, scores[rows]

    rows, scores = (np.concatenate(parts) for parts in zip(*cells.collect(best), strict=True))
    return rows[np.lexsort((-rows, scores))[-n:]]
