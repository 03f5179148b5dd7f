"""Whether each gene rises with each archetype's usage: a score test, in one pass over the blocks.

The score is the sum over cells of a gene's log value times a *contrast*: the usage that the other
genes predict, less its mean among cells of like depth. Contrasts sum to zero, so zeros drop out.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from paretope._data.cells import Block, Cells
from paretope._data.expression import ExpressionBlock
from paretope._types import Array
from paretope.toolkit.cross_fit import Folds
from paretope.toolkit.jit import kernel
from paretope.toolkit.lanes import WIDTH, load, padded, store
from paretope.toolkit.stats import skewed_p_value
from paretope.toolkit.strata import depth_strata, stratum_means
from paretope.toolkit.usage import usage_solver

__all__ = ["Scores", "score_test"]

_N_BANDS, _MIN_BAND = 200, 25  # bands of depth, in each of which the contrasts have one spread
_POOLED_SIZE = 20
_PSEUDOCOUNT = 2  # of the logarithm, in counts, whatever total the user's values were scaled to


class Scores(NamedTuple):
    """K × genes results; NaN where a gene or a usage is constant."""

    z: Array
    """The standardised scores, positive where a gene rises with a usage."""
    p_value: Array
    """Their two-sided p-values, which are not adjusted."""

    def p_value_of(self, effects: Array) -> Array:
        """Return the p-values of effects seen in the fit itself: 1 where the test contradicts them.

        An archetype that rests on a few genes is predicted poorly without them.
        """
        return np.where(self.z * effects < 0, 1, self.p_value)


def _held_out_usage(folds: Folds, fold: int) -> Cells:
    """Return the usages that the other folds' genes predict."""
    predicted = folds.cells(fold)
    solve = usage_solver(np.eye(predicted.n_dims), predicted.n_dims)
    return Cells(predicted.stack(lambda block: solve(block.values).usage))


def score_test(folds: Folds, samples: Array | None = None) -> Scores:
    """Test all genes against all usages.

    Args:
        folds: What `cross_fit` returned for the usages.
        samples: The same that `cross_fit` was given.

    Returns:
        A score and a p-value for each archetype and gene.

    Example:
        >>> from paretope.toolkit.cross_fit import cross_fit
        >>> folds = cross_fit(subject.expression, pt.plugins.Cells(subject.usage), context)
        >>> score_test(folds).z.shape
        (3, 300)
    """
    expression, learned, of_gene = folds.expression, folds.learned, folds.of_gene
    depth, n_cells = expression.depth, expression.n_cells
    bands = depth_strata(depth, samples, max(n_cells // _N_BANDS, _MIN_BAND))
    weights = np.ones(n_cells)
    if expression.values in ("counts", "log"):
        # The inverse of a cell's variance, if at the median depth half of it comes from sampling.
        weights = depth / (depth + np.median(depth))
        expression, learned = (
            replace(each, size_factors=each.size_factors * _PSEUDOCOUNT * folds.unit)
            for each in (expression, learned)
        )
    # A small sample's strata span a wide range of depth. Those of all cells take out what is left.
    pooled = None if samples is None else depth_strata(depth, size=_POOLED_SIZE)
    contrasts, spreads = [], []
    for fold, strata in enumerate(folds.strata):
        groupings = [strata] if pooled is None else [strata, pooled, strata, pooled, strata]
        contrasts.append(own := _contrasts(_held_out_usage(folds, fold), groupings, weights))
        spreads.append([padded(each) for each in _band_moments(own, bands)])
    k, centres = contrasts[0].shape[1], learned.moments.mean
    squares, cubes = np.stack(spreads, axis=2)  # each is bands × folds × lanes

    def visit(block: ExpressionBlock, bands: Array, *contrasts: Array) -> Array:
        log, own = block.log, padded(np.stack(contrasts, axis=1).reshape(-1, k))
        tables = own.reshape(len(bands), len(contrasts), -1), squares, cubes
        return _sums(log.data, log.indices, log.indptr, of_gene, centres, bands, *tables)

    sums = expression.sum(visit, bands, *contrasts).reshape(len(of_gene), 3, -1)
    score, variance, third = sums.transpose(1, 2, 0)[:, :k]
    if_all_zero = [
        np.tensordot(np.bincount(bands), each, 1)[of_gene, :k].T for each in (squares, cubes)
    ]
    variance = variance + if_all_zero[0] * centres**2
    third = third - if_all_zero[1] * centres**3
    varies = variance > 1e-12 * if_all_zero[0] * centres**2  # a constant leaves only rounding
    deviation = np.sqrt(np.where(varies, variance, np.nan))
    z = score / deviation / folds.inflation
    return Scores(z, skewed_p_value(z, third / deviation**3))


def _contrasts(usage: Cells, groupings: list[Array], weights: Array) -> Array:
    """Return the usages less their means in each grouping in turn, weighted as the last one is."""
    for strata in groupings:
        usage = Cells(usage.stack(partial(_less, stratum_means(usage.load(), strata), strata)))
    even = stratum_means(weights[:, None], strata).take(strata, axis=0)
    return usage.stack(lambda block, own: (block.values * own).astype(np.float32), even)


def _less(means: Array, strata: Array, block: Block) -> Array:
    return block.values - means.take(strata[block.rows], axis=0)


@kernel
def _band_moments(contrasts: Array, bands: Array) -> Array:
    """Return the mean square and the mean cube of the contrasts in each band."""
    moments, sizes = np.zeros((2, bands.max() + 1, contrasts.shape[1])), np.bincount(bands)
    for cell, band in enumerate(bands):
        for k in range(contrasts.shape[1]):
            moments[0, band, k] += contrasts[cell, k] ** 2
            moments[1, band, k] += contrasts[cell, k] ** 3
    return moments / sizes.reshape(-1, 1)


@kernel
def _sums(
    data: Array,
    genes: Array,
    indptr: Array,
    folds: Array,
    centres: Array,
    bands: Array,
    contrasts: Array,
    squares: Array,
    cubes: Array,
) -> Array:
    """Return what a block adds to each gene's score, variance and third moment, beyond zeros."""
    width = contrasts.shape[2]
    sums = np.zeros((len(folds), 3 * width))
    for cell, band in enumerate(bands):
        contrast, square, cube = contrasts[cell], squares[band], cubes[band]
        for entry in range(indptr[cell], indptr[cell + 1]):
            gene, value = genes[entry], data[entry]
            fold, centre = folds[gene], centres[gene]
            residual = value - centre
            second, third = residual**2 - centre**2, residual**3 + centre**3
            for lane in range(0, width, WIDTH):
                at = lane
                store(sums, gene, at, load(sums, gene, at) + load(contrast, fold, lane) * value)
                at += width
                store(sums, gene, at, load(sums, gene, at) + load(square, fold, lane) * second)
                at += width
                store(sums, gene, at, load(sums, gene, at) + load(cube, fold, lane) * third)
    return sums
