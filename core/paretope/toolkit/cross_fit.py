"""Cell coordinates that do not depend on the gene being tested.

A gene that helped to place the cells differs between places even if it is pure noise. So genes
are split into folds, and each fold is tested on coordinates predicted from the other folds.
"""

from typing import NamedTuple

import numpy as np

from paretope._data.cells import Cells
from paretope._preprocess.variable_genes import N_TOP_GENES, variable_genes
from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import Context, Subject
from paretope.toolkit.pca import covariance, leading_components, project_genes

_N_FOLDS = 5
_SPARE_COMPONENTS = 5  # each further predictor leaks a little of the held-out genes


class Folds(NamedTuple):
    """Each gene's fold, and the cells' coordinates to use for each fold."""

    of_gene: Array
    cells: list[Cells]


def cross_fit(subject: Subject, context: Context, *, calibrate: bool = True) -> Folds:
    """Return the folds; without `calibrate`, one fold with the true coordinates.

    Every gene gets a fold, because a user's own embedding may have been built from any of them.
    """
    expression, cells = subject.expression, subject.cells
    if not calibrate:
        return Folds(np.zeros(len(expression.genes), int), [cells])
    variable = expression.variable
    if variable is None or not variable.any():
        variable = variable_genes(expression, N_TOP_GENES)
    std = expression.moments.std
    genes = np.flatnonzero(variable & (std > 0))
    if len(genes) < 2:
        raise InputError("Calibration needs at least 2 genes that vary. Pass calibrate=False.")
    n_folds = min(_N_FOLDS, len(genes))
    of_gene = context.rng.permutation(len(std)) % n_folds
    of_gene[genes] = context.rng.permutation(len(genes)) % n_folds
    scale = std[genes] if expression.values == "traits" else np.ones(len(genes))
    matrix = (covariance(expression, genes) / scale / scale[:, None]).astype(np.float32)
    n_predictors = len(genes) - np.count_nonzero(of_gene[genes] == 0)
    width = min(cells.n_dims + _SPARE_COMPONENTS, 50, n_predictors, max(len(cells) // 10, 1))
    loadings = np.zeros((len(std), n_folds, width))
    for fold in range(n_folds):
        context.check()
        others = np.flatnonzero(of_gene[genes] != fold)
        components = leading_components(matrix[np.ix_(others, others)], width, tolerance=1e-4)
        loadings[genes[others], fold] = components.loadings / scale[others, None]
    scores, centred = (
        project_genes(expression, loadings.reshape(len(std), -1)),
        cells.load() - cells.mean,
    )
    predicted = [
        Cells(cells.mean + part @ np.linalg.lstsq(part, centred, rcond=1e-5)[0])
        for part in np.hsplit(scores, n_folds)
    ]
    return Folds(of_gene, predicted)
