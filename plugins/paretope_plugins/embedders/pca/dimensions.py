"""Shuffled PCA: which components hold more variance than the same genes, shuffled, would give."""

from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from paretope.plugins import Context, Expression
from paretope.toolkit import Array
from paretope.toolkit.jit import kernel
from paretope.toolkit.pca import add_products, gene_scales, leading_components, mirror
from paretope.toolkit.strata import depth_strata

Rule = Literal["leading", "paper"]

_MAX_CELLS = 10_000
_N_SHUFFLES = {"leading": 5, "paper": 50}
_N_DEVIATIONS = {"leading": 4.0, "paper": 1.0}
_MARGIN = {"leading": 1.02, "paper": 1.0}  # a few shuffles can understate the deviation


def shuffled_pca(
    expression: Expression,
    genes: Array,
    variances: Array,
    rule: Rule,
    context: Context,
) -> pd.DataFrame:
    """Return each component's variance, its null threshold, and whether it is `kept`.

    The `leading` rule shuffles within strata of depth and removes the strata's means, because
    depth alone gives pure noise a strong component. It keeps the leading run above the null.
    """
    n_components, scale = len(variances), gene_scales(expression, genes)
    if sampled := expression.n_cells > _MAX_CELLS:
        rows = context.rng.choice(expression.n_cells, _MAX_CELLS, replace=False)
        expression = expression.subset(np.sort(rows))
    strata = depth_strata(expression.depth if rule == "leading" else np.ones(expression.n_cells))
    order = np.argsort(strata, kind="stable")
    values = expression.of_genes(genes).stack(lambda block: block.log)
    values = values[order]
    values.data /= scale[values.indices]
    strata, bounds = strata[order], np.append(0, np.cumsum(np.bincount(strata)))
    columns = values.tocsc()
    between = _between_strata(values, strata)

    def spectrum(matrix: sparse.csr_array, removed: Array) -> Array:
        products = add_products(None, matrix)
        mirror(products)
        products -= removed
        scatter = leading_components(products.astype(np.float32), n_components, tolerance=1e-3)
        return scatter.variances / (len(strata) - 1)

    null = []
    with context.progress("Shuffling", _N_SHUFFLES[rule]) as advance:
        for _ in range(_N_SHUFFLES[rule]):
            draws = context.rng.random(columns.nnz, np.float32)
            rows = _shuffle_rows(columns.indices, columns.indptr, strata, bounds, draws)
            shuffled = sparse.csc_array((columns.data, rows, columns.indptr), columns.shape)
            null.append(spectrum(shuffled.tocsr(), between))  # a shuffle keeps the strata's means
            advance()
    observed = spectrum(values, between)
    threshold = np.mean(null, axis=0) + _N_DEVIATIONS[rule] * np.std(null, axis=0, ddof=1)
    threshold *= _MARGIN[rule]
    kept = observed > threshold
    if rule == "leading":
        kept = np.logical_and.accumulate(kept)
        # The embedding still holds the axis of depth, which may push a real component back by one.
        if 0 < (run := kept.sum()) < n_components:
            total = spectrum(values, _between_strata(values, 0 * strata)) if sampled else variances
            kept[run] = total[run] > max(threshold[run], observed[run - 1] * 0.99)
    return pd.DataFrame(
        {
            "component": np.arange(1, n_components + 1),
            "variance": variances,
            "tested_variance": observed,
            "null_mean": np.mean(null, axis=0),
            "threshold": threshold,
            "kept": kept,
        }
    )


def _between_strata(values: sparse.csr_array, strata: Array) -> Array:
    """Return the part of `values.T @ values` that the strata's means account for."""
    weights = 1 / np.sqrt(np.bincount(strata))[strata]
    means = (sparse.csr_array((weights, (strata, np.arange(len(strata))))) @ values).toarray()
    return means.T @ means


@kernel
def _shuffle_rows(rows: Array, starts: Array, strata: Array, bounds: Array, draws: Array) -> Array:
    """Move each column's entries to random, distinct rows of their strata (Fisher-Yates)."""
    deck, shuffled = np.empty(len(strata), np.int32), np.empty_like(rows)
    for row in range(len(deck)):
        deck[row] = row
    for column in range(len(starts) - 1):
        top = 0
        for entry in range(starts[column], starts[column + 1]):
            stratum = strata[rows[entry]]
            top = max(top, bounds[stratum])
            pick = top + int(np.float64(draws[entry]) * (bounds[stratum + 1] - top))
            deck[top], deck[pick] = deck[pick], deck[top]
            shuffled[entry] = deck[top]
            top += 1
    return shuffled
