"""The variance that noise alone could give each component, from random matrix theory."""

import numpy as np
from scipy import optimize

from paretope.plugins import Expression, ExpressionBlock
from paretope.toolkit import Array
from paretope_plugins.embedders.pca.axes import Axes

_NOISE_MARGIN = 1.1  # for chance, and for noise that is not quite a gene's times a cell's


def noise_edges(
    axes: Axes, sample: Expression, coordinates: Array, weights: Array, n_cells: int
) -> Array:
    """Return what noise could give each component, up to the first that does not exceed it.

    Noise is independent, with a variance for each gene and each cell. Those are what the earlier
    components leave: a shuffle would count a marker's signal as noise, and hide the later ones.
    """
    centres, removed, shares = axes.centres, axes.removed, weights / weights.sum()

    def spread(block: ExpressionBlock, samples: Array) -> Array:
        values = block.log
        along = np.sum((values @ removed - (centres @ removed)[samples]) ** 2, axis=1)
        shared = (values @ centres.T)[np.arange(len(samples)), samples]
        return values.power(2).sum(axis=1) - 2 * shared + np.sum(centres**2, 1)[samples] - along

    # Each variance left, and the share of that gene's or cell's freedom that is left to hold it.
    genes, gene_room = axes.gene_variances.copy(), 1 - np.sum(removed**2, axis=1)
    cells, cell_room = (
        shares * sample.stack(spread, sample.offsets[0]),
        1 - shares * len(shares) / n_cells,
    )
    edges = []
    for variance, loading, scores in zip(
        axes.variances, axes.loadings.T, coordinates.T, strict=True
    ):
        by_gene, by_cell = (
            left.clip(min=0) / room.clip(min=1e-6)
            for left, room in ((genes, gene_room), (cells, cell_room))
        )
        by_cell = by_cell / cells.sum() * len(shares) / n_cells
        edges.append(_NOISE_MARGIN * _spectrum_edge(by_gene, by_cell, n_cells / len(shares)))
        if not variance > edges[-1]:
            break
        genes, gene_room = genes - variance * loading**2, gene_room - loading**2
        cells = cells - shares * scores**2
        cell_room = cell_room - shares * scores**2 / variance * len(shares) / n_cells
    return np.array(edges)


def _spectrum_edge(genes: Array, cells: Array, copies: float) -> float:
    """Return the largest eigenvalue of XᵀX for independent X of variance `cells[i] * genes[j]`.

    By the Marchenko-Pastur law for such matrices it is the least λ for which some e solves
    e = Σ genes / (λ − t genes), with t = Σ cells / (1 − e cells).
    """
    if not (genes.max() > 0 and np.isfinite(cells).all() and cells.max() > 0):
        return np.inf

    def eigenvalue(share: float) -> float:
        e = share / cells.max()
        poles = genes * copies * np.sum(cells / (1 - e * cells))
        low, high = poles.max() + genes.max() / e / 2, poles.max() + 2 * genes.sum() / e
        return optimize.brentq(lambda x: np.sum(genes / (x - poles)) - e, low, high, rtol=1e-5)

    return optimize.minimize_scalar(eigenvalue, bounds=(0, 1), options={"xatol": 1e-3}).fun
