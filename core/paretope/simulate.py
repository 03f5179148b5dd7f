"""Simulated cells with known archetypes."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from paretope._types import Array
from paretope.toolkit.matching import correlations, pair_up

if TYPE_CHECKING:
    from anndata import AnnData


class Points(NamedTuple):
    """Cells × D coordinates, with the archetypes and usages that made them."""

    cells: Array
    positions: Array
    usage: Array


def points(
    n_cells: int = 2000,
    n_dims: int = 10,
    n_archetypes: int = 4,
    *,
    noise: float = 0.3,
    concentration: float = 0.6,
    random_state: int = 0,
) -> Points:
    """Mix standard normal archetypes by Dirichlet usages, and add Student-t noise (5 df)."""
    rng = np.random.default_rng(random_state)
    positions = rng.normal(size=(n_archetypes, n_dims))
    usage = rng.dirichlet(np.full(n_archetypes, concentration), n_cells)
    cells = usage @ positions + noise * rng.standard_t(5, (n_cells, n_dims))
    return Points(cells.astype(np.float32), positions, usage)


def counts(
    n_cells: int = 2000,
    n_genes: int = 1000,
    n_archetypes: int = 4,
    *,
    fold_change: float = 8.0,
    depth: float = 2500,
    depth_spread: float = 0.3,
    dispersion: float = 0.1,
    random_state: int = 0,
) -> "AnnData":
    """Return raw counts from gene programs mixed by Dirichlet(0.5) usages.

    Each archetype raises a twentieth of the genes by `fold_change`; 1 gives pure noise. Depth is
    log-normal, and counts are negative binomial (Poisson at `dispersion=0`). The truth is in
    `obsm["true_usage"]`, `varm["true_programs"]` and `var["marker_of"]`, which is -1 for others.
    """
    import pandas as pd
    from anndata import AnnData
    from scipy import sparse

    rng = np.random.default_rng(random_state)
    marker_of = rng.permutation(n_genes) % max(20, n_archetypes)
    marker_of[marker_of >= n_archetypes] = -1
    raised = marker_of == np.arange(n_archetypes)[:, None]
    programs = rng.lognormal(0, 1, n_genes) * np.where(raised, fold_change, 1)
    programs /= programs.sum(axis=1, keepdims=True)
    usage = rng.dirichlet(np.full(n_archetypes, 0.5), n_cells)
    expected = usage * rng.lognormal(np.log(depth), depth_spread, (n_cells, 1))
    blocks = []
    for block in np.array_split(expected, n_cells // 2000 + 1):
        rates = block @ programs
        if dispersion:
            rates *= rng.gamma(1 / dispersion, dispersion, rates.shape)
        blocks.append(sparse.csr_matrix(rng.poisson(rates).astype(np.float32)))
    return AnnData(
        sparse.vstack(blocks, format="csr"),
        obs=pd.DataFrame(index=[f"cell{i}" for i in range(n_cells)]),
        var=pd.DataFrame({"marker_of": marker_of}, index=[f"gene{i}" for i in range(n_genes)]),
        obsm={"true_usage": usage},
        varm={"true_programs": programs.T},
    )


def recovery(usage: Array, true_usage: Array) -> Array:
    """Return the correlation of each true archetype's usage with that of its match in a fit."""
    matrix = correlations(true_usage, usage)
    partners = pair_up(-matrix)
    return np.where(partners >= 0, matrix[np.arange(len(matrix)), partners], 0.0)
