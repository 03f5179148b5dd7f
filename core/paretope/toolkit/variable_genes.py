"""Variable genes by Seurat's rule: dispersion, against genes of similar mean."""

import numpy as np
import pandas as pd

from paretope._data.expression import Expression
from paretope._types import Array

__all__ = ["N_TOP_GENES", "variable_genes"]

N_TOP_GENES = 2000
_N_BINS = 20


def variable_genes(expression: Expression, n_top: int) -> Array:
    """Choose the most variable genes. Constant genes are never among them.

    Args:
        expression: The cells' expression.
        n_top: The number of genes to choose. Of traits, all that vary are chosen.

    Returns:
        A mask of the genes.

    Example:
        >>> variable_genes(subject.expression, 50).sum().item()
        50
    """
    std = expression.moments.std
    if expression.values == "traits" or np.count_nonzero(std) <= n_top:
        return std > 0
    score = std if expression.values == "scaled" else _relative_dispersion(expression)
    chosen = np.zeros(len(std), bool)
    chosen[np.argsort(-np.where(std > 0, score, np.nan), kind="stable")[:n_top]] = True
    return chosen


def _relative_dispersion(expression: Expression) -> Array:
    mean, std = expression.moments_of(lambda block: block.linear)
    with np.errstate(divide="ignore", invalid="ignore"):
        dispersion = pd.Series(np.where(std > 0, np.log(std**2 / mean), np.nan))
    peers = dispersion.groupby(pd.cut(np.log1p(mean), _N_BINS), observed=True)
    score = (dispersion - peers.transform("mean")) / peers.transform("std")
    return score.mask(peers.transform("count") == 1, 1.0).to_numpy()  # a gene alone in its bin
