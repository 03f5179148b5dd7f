"""Whether two modalities tell of the same cells, and their joint components."""

import numpy as np
import pandas as pd
from scipy import linalg, stats

from paretope.plugins import Cells
from paretope.toolkit import Array
from paretope.toolkit.pca import leading_components
from paretope.toolkit.sampling import bounded_rows
from paretope.toolkit.strata import depth_strata, within
from paretope_plugins.embedders.pca.multimodal.components import Components
from paretope_plugins.embedders.pca.plain import N_COMPONENTS

_N_COMPARED = 10  # components of each side
_LEAST_SHARED = 0.02  # of a component's variance; among many cells, any trace is significant
_ALPHA = 1e-4
_STRATUM = 10


def are_related(first: Components, second: Components, depth: Array) -> bool:
    """Test the canonical correlations of their ranks, among cells of like `depth` in the second."""
    rows = np.flatnonzero(depth > 0)
    rows = rows[bounded_rows(len(rows))]
    strata, bases = depth_strata(depth[rows], size=_STRATUM), []
    for each in (first, second):
        scores = each.scores[rows, : min(each.n_signal, _N_COMPARED)]
        bases.append(linalg.orth(within(stats.rankdata(scores, axis=0), strata)))
    products, freedom = bases[0].T @ bases[1], len(rows) - strata.max() - 1
    shared = np.sum(products**2)
    return bool(shared > _LEAST_SHARED and stats.chi2.sf(freedom * shared, products.size) < _ALPHA)


def completed(scores: Array, present: Array, known: Array) -> Array:
    """Return scores for all cells. Those that are not `present` are predicted from `known` ones."""
    if present.all():
        return scores
    predictors = np.column_stack([known, np.ones(len(known), known.dtype)])
    rows = np.flatnonzero(present)
    rows = rows[bounded_rows(len(rows))]
    slopes = np.linalg.lstsq(predictors[rows], scores[rows])[0]
    return np.where(present[:, None], scores, predictors @ slopes)


def joint(signals: dict[str, Array], spare: Array, edge: float) -> tuple[Array, pd.DataFrame]:
    """Return the principal components of the modalities' signals, and what each owes to which.

    `spare` components of noise follow, for fits that need more dimensions than there are.
    """
    cells = Cells(np.column_stack(list(signals.values())))
    variances, axes = leading_components(cells.covariance, min(cells.n_dims, N_COMPONENTS))
    spare, mean = spare[:, : N_COMPONENTS - len(variances)], cells.mean
    scores = cells.stack(lambda block: ((block.values - mean) @ axes).astype(np.float32))
    owners = np.repeat(list(signals), [each.shape[1] for each in signals.values()])
    parts = {
        f"from {kind}": variances * (axes[owners == kind] ** 2).sum(axis=0) for kind in signals
    }
    table = pd.DataFrame({"component": np.arange(len(variances)) + 1, "tested_variance": variances})
    table = table.assign(threshold=edge, kept=variances > edge, **parts)
    return np.column_stack([scores, spare]), table
