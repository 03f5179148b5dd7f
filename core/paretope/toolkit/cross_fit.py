"""Cell coordinates that do not depend on the gene being tested.

A gene that helped to place the cells differs between places even if it is pure noise. So genes
are split into folds, and each fold is tested on coordinates predicted from the other folds.
`docs/statistics.md` gives the reason for each further step.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from paretope._data.cells import Block, Cells
from paretope._data.expression import Expression
from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import Context
from paretope.toolkit.pca import covariance, gene_scales, leading_components, project_genes, times
from paretope.toolkit.strata import depth_strata, share_strata, within
from paretope.toolkit.variable_genes import N_TOP_GENES, variable_genes

__all__ = ["Folds", "cross_fit"]

_N_FOLDS = 5
_MIN_DEPTH = 10
_MIN_SCALED_GENES = 500
_CELLS_A_GENE = 500
_MAX_LEARNED = 20_000  # cells that the prediction is learned from; all are then placed by it
_UNKNOWN_SIGNAL = 20  # components to predict from where `preprocess` has not counted them


class Folds(NamedTuple):
    """What a gene test should use in place of the expression and the cells."""

    expression: Expression
    """The values to test, with the depth that the strata were made from."""
    of_gene: Array
    """Each gene's fold."""
    cells: Callable[[int], Cells]
    """Computes a fold's coordinates."""
    strata: list[Array]
    """For each fold, the groups of cells that may be compared."""
    inflation: float
    """Divide z-scores by this, to allow for the dependence that remains."""
    learned: Expression
    """The cells that the prediction was learned from, for figures that need not be exact."""
    unit: float = 1.0
    """What one count is in a typical cell's `linear` values, where that is known."""


def cross_fit(
    expression: Expression,
    cells: Cells,
    context: Context,
    *,
    calibrate: bool = True,
    samples: Array | None = None,
) -> Folds:
    """Split the genes into folds, and place the cells anew without each fold.

    Every gene gets a fold, because a user's own embedding may have been built from any of them.

    Args:
        expression: The cells' genes or traits.
        cells: Their coordinates in an embedding, or their usages.
        context: The plugin's context, for random numbers and notes.
        calibrate: False gives one fold, with everything as it is.
        samples: A number for each cell's sample. No stratum then spans two of them.

    Returns:
        The folds.

    Example:
        >>> folds = cross_fit(subject.expression, subject.cells, context)
        >>> len(folds.strata), len(folds.cells(0))
        (5, 600)
    """
    if not calibrate:
        of_gene, stratum = np.zeros(len(expression.genes), int), np.zeros(len(cells), np.int32)
        return Folds(expression, of_gene, lambda _: cells, [stratum], 1.0, expression)
    rows, learned, targets = np.arange(len(cells)), expression, cells
    if len(cells) > _MAX_LEARNED:
        rows = np.sort(context.rng.choice(len(cells), _MAX_LEARNED, replace=False))
        learned, targets = expression.subset(rows).loaded(), cells.subset(rows)
    variable = expression.variable
    if variable is None or not variable.any():
        variable = variable_genes(learned, N_TOP_GENES)
    genes = np.flatnonzero(variable & (learned.moments.std > 0))
    if len(genes) < 2:
        raise InputError(
            "Each gene is tested on cells placed by the other genes, so at least 2 must vary."
        )
    n_folds = min(_N_FOLDS, len(genes))
    of_gene = context.rng.permutation(len(variable)) % n_folds
    of_gene[genes] = context.rng.permutation(len(genes)) % n_folds
    unit, has_depth = 1.0, expression.values != "traits"
    if expression.values == "scaled":
        expression, shares = _with_detected_genes(expression, learned, of_gene)
        strata = share_strata(expression.depth, shares, np.zeros(len(cells), bool), samples)
        if len(of_gene) < _MIN_SCALED_GENES:
            context.note(
                f"Among fewer than {_MIN_SCALED_GENES} scaled genes, depth can pass for a marker. "
                "Test counts or log values if you have them."
            )
    elif has_depth:
        if expression.count_units is not None:
            unit = float(np.median(expression.count_units[rows]))
        expression, shares, alone = _steadied(expression, learned.depth_weights, of_gene, context)
        learned = replace(learned, size_factors=expression.size_factors[rows])
        strata = share_strata(expression.depth, shares, alone, samples)
    else:
        strata = [depth_strata(np.ones(len(cells)), samples)] * n_folds
    wanted = max(
        cells.n_dims, _UNKNOWN_SIGNAL if expression.n_signal is None else expression.n_signal
    )
    width = min(wanted, 50, int(np.count_nonzero(of_gene[genes])), max(len(cells) // 10, 1))
    predictors = learned.of_genes(genes)
    maps = _fold_maps(predictors, targets, of_gene[genes], width, context)
    projected = project_genes(expression.of_genes(genes), maps, predictors.moments.mean)
    parts = np.hsplit(projected, n_folds)

    def place(fold: int) -> Cells:
        context.check()
        if not has_depth:
            return _placed(Cells(parts[fold]), cells, None)
        nuisance = np.log(expression.depth), shares[:, fold]
        return _placed(Cells(parts[fold]), cells, strata[fold], *nuisance)

    # The excess variance of z in simulated noise. Its second part is the bias that is left because
    # counts only estimate depth. That shows where there are very many cells for each gene.
    excess = min(10 * width / len(genes), 0.5) + len(cells) / len(genes) / _CELLS_A_GENE
    return Folds(expression, of_gene, place, strata, np.sqrt(1 + excess), learned, unit)


def _steadied(
    expression: Expression, depth_weights: Array, of_gene: Array, context: Context
) -> tuple[Expression, Array, Array]:
    """Return the steadied expression, each fold's share of the depth, and the nearly empty cells.

    Those have too few counts to tell which other cells are like them.
    """
    weights = np.eye(of_gene.max() + 1)[of_gene] * depth_weights[:, None]
    parts = expression.stack(lambda block: times(block.linear, weights))
    if (units := expression.count_units) is None:
        sums = parts.sum(axis=1)
        shares = parts / np.where(sums > 0, sums, 1)[:, None]
        return expression.steadied(sums), shares, np.zeros(len(sums), bool)
    # Fractions of a count say which genes were seen, and ranks would magnify them.
    counts = np.rint(parts / units[:, None])
    depth = counts.sum(axis=1).clip(min=1)
    if (empty := depth < _MIN_DEPTH).any():
        context.note(
            f"{empty.sum():,} cells with fewer than {_MIN_DEPTH} counts add nothing to p-values."
        )
    return expression.steadied(depth * units), counts / depth[:, None], empty


def _with_detected_genes(
    expression: Expression, learned: Expression, of_gene: Array
) -> tuple[Expression, Array]:
    """Return scaled values with their detected genes as depth, and each fold's share of those.

    Scaling has made a gene's zeros its lowest value.
    """
    lowest = np.min([*learned.map(lambda block: block.raw.toarray().min(axis=0))], axis=0)
    folds = np.eye(of_gene.max() + 1)[of_gene]
    detected = expression.stack(lambda block: (block.raw.toarray() > lowest) @ folds)
    depth = detected.sum(axis=1).clip(min=1)
    return replace(expression, depth=depth), detected / depth[:, None]


def _fold_maps(
    expression: Expression, cells: Cells, folds: Array, width: int, context: Context
) -> Array:
    """Return, for each fold in turn, the map from the other genes to the cells, then to their sum.

    The map goes through `width` principal components of those genes, by least squares.
    """
    genes, mean = np.arange(len(folds)), cells.mean
    scale, matrix = gene_scales(expression, genes), covariance(expression, genes).astype(np.float32)
    cross = expression.sum(lambda block, own: block.log.T @ (own - mean), cells.load())
    cross /= scale[:, None] * (len(cells) - 1)
    maps = np.zeros((len(genes), folds.max() + 1, cells.n_dims + 1))
    for fold in range(folds.max() + 1):
        context.check()
        others = np.flatnonzero(folds != fold)
        variances, axes = leading_components(matrix[others].take(others, axis=1), width, 1e-2)
        inverse = 1 / np.where(variances > 1e-6 * variances[0], variances, np.inf)
        maps[others, fold, :-1] = (axes * inverse) @ (axes.T @ cross[others]) / scale[others, None]
        maps[others, fold, -1] = 1
    return maps.reshape(len(genes), -1)


def _placed(predicted: Cells, cells: Cells, strata: Array | None, *nuisance: Array) -> Cells:
    """Return the cells at their predicted coordinates, less what depth still explains of them."""
    mean, dtype = cells.mean - predicted.mean[:-1], cells.dtype
    if strata is None:
        return Cells(predicted.stack(lambda block: (block.values[:, :-1] + mean).astype(dtype)))
    # At one depth, a cell with more of one gene has less of all others.
    level = predicted.stack(lambda block: block.values[:, -1])
    levels = within(np.column_stack([level, *nuisance]), strata)
    cross = predicted.sum(lambda block, own: own.T @ block.values[:, :-1], levels)
    slopes = np.linalg.lstsq(levels.T @ levels, cross, rcond=1e-12)[0]

    def place(block: Block, own: Array) -> Array:
        return (block.values[:, :-1] + mean - own @ slopes).astype(dtype)

    return Cells(predicted.stack(place, levels))
