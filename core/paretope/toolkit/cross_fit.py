"""Cell coordinates that do not depend on the gene being tested.

A gene that helped to place the cells differs between places even if it is pure noise. So genes
are split into folds, and each fold is tested on coordinates predicted from the other folds.
`docs/statistics.md` gives the reason for each further step.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from paretope._data.cells import Cells
from paretope._data.expression import Expression
from paretope._preprocess.variable_genes import N_TOP_GENES, variable_genes
from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import Context
from paretope.toolkit.pca import covariance, gene_scales, leading_components, project_genes
from paretope.toolkit.strata import depth_strata

_N_FOLDS = 5
_UNKNOWN_SIGNAL = 20  # components to predict from where `preprocess` has not counted them


class Folds(NamedTuple):
    """What a gene test should use in place of the expression and the embedding."""

    expression: Expression
    of_gene: Array
    """Each gene's fold."""
    cells: list[Cells]
    """The coordinates for each fold."""
    inflation: float
    """Divide z-scores by this, to allow for the dependence that remains."""


def cross_fit(
    expression: Expression, cells: Cells, context: Context, *, calibrate: bool = True
) -> Folds:
    """Return the folds; without `calibrate`, one fold with everything as it is.

    Every gene gets a fold, because a user's own embedding may have been built from any of them.
    """
    if not calibrate:
        return Folds(expression, np.zeros(len(expression.genes), int), [cells], 1.0)
    expression, variable = expression.steadied(), expression.variable
    if variable is None or not variable.any():
        variable = variable_genes(expression, N_TOP_GENES)
    genes = np.flatnonzero(variable & (expression.moments.std > 0))
    if len(genes) < 2:
        raise InputError("Calibration needs at least 2 genes that vary. Pass calibrate=False.")
    n_folds = min(_N_FOLDS, len(genes))
    of_gene = context.rng.permutation(len(variable)) % n_folds
    of_gene[genes] = context.rng.permutation(len(genes)) % n_folds
    wanted = max(
        cells.n_dims, _UNKNOWN_SIGNAL if expression.n_signal is None else expression.n_signal
    )
    width = min(wanted, 50, int(np.count_nonzero(of_gene[genes])), max(len(cells) // 10, 1))
    scores = _fold_scores(expression, genes, of_gene[genes], width, context)
    centred, strata = cells.load() - cells.mean, depth_strata(expression.depth)
    predicted = []
    for part in np.hsplit(scores, n_folds):
        coordinates = _least_squares(part[:, :-1].astype(np.float64), centred)
        if expression.values in ("counts", "log"):
            # At one depth, a cell with more of one gene has less of all others.
            levels = pd.DataFrame({"others": part[:, -1], "depth": np.log(expression.depth)})
            levels -= levels.groupby(strata).transform("mean")
            coordinates -= _least_squares(levels.to_numpy(), coordinates)
        predicted.append(Cells((cells.mean + coordinates).astype(cells.load().dtype)))
    # On simulated noise, the excess variance of z stayed below 10 components a gene.
    return Folds(expression, of_gene, predicted, np.sqrt(min(1 + 10 * width / len(genes), 1.5)))


def _fold_scores(
    expression: Expression, genes: Array, folds: Array, width: int, context: Context
) -> Array:
    """Return, for each fold in turn, `width` components of the other genes and then their sum."""
    scale, matrix = gene_scales(expression, genes), covariance(expression, genes).astype(np.float32)
    loadings = np.zeros((len(expression.genes), folds.max() + 1, width + 1))
    for fold in range(folds.max() + 1):
        context.check()
        others = np.flatnonzero(folds != fold)
        components = leading_components(matrix[others].take(others, axis=1), width, tolerance=1e-3)
        loadings[genes[others], fold, :-1] = components.loadings / scale[others, None]
        loadings[genes[others], fold, -1] = 1
    return project_genes(expression, loadings.reshape(len(loadings), -1))


def _least_squares(predictors: Array, targets: Array) -> Array:
    return predictors @ np.linalg.lstsq(predictors, targets, rcond=1e-6)[0]
