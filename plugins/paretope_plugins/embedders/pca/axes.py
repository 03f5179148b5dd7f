"""Weighted principal axes, with the directions of sequencing depth taken out."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from paretope.plugins import Expression
from paretope.toolkit import Array
from paretope.toolkit.counts import scaled_rows
from paretope.toolkit.pca import add_products, leading_components, mirror, times
from paretope.toolkit.threads import single_threaded_blas

_MIN_SPARSE_GENES = 30  # among fewer, the directions of depth are also those of the biology
_BLOCK = 16  # directions that one product with the cells advances
_SEARCHED = 5  # directions searched for each axis


class Axes(NamedTuple):
    """A linear map from log values to coordinates, and what the PCA saw."""

    loadings: Array
    centres: Array
    """Samples × genes: the mean, plus each sample's offset."""
    variances: Array
    gene_variances: Array
    removed: Array
    """Genes × up to 3 orthonormal directions of depth. The loadings are orthogonal to them."""

    def place(self, expression: Expression) -> Array:
        """Return the cells' coordinates."""
        loadings, origins = self.loadings, self.centres @ self.loadings
        return expression.stack(
            lambda block, own: (times(block.log, loadings) - origins[own]).astype(np.float32),
            expression.offsets[0],
        )


def cell_weights(depth: Array) -> Array:
    """Return the inverse of each cell's variance, if at the median depth half is from sampling."""
    depth = depth.clip(min=1e-6 * depth.max())
    return depth / (depth + np.median(depth))


def principal_axes(expression: Expression, weights: Array, n: int) -> Axes:
    """Return up to `n` axes."""
    shares = weights / weights.sum()
    mean, detected = _mean_and_detection(expression, shares)
    matrix = expression.sum(
        lambda block, own: scaled_rows(block.log, np.sqrt(own)), shares, add=add_products
    )
    mirror(matrix)
    samples, offsets = expression.offsets
    offsets, n_samples = _centred(offsets, samples, shares), len(offsets)
    if n_samples > 1:
        sums = expression.sum(
            lambda block, own, parts: (
                members_of(own, n_samples).multiply(parts) @ block.log
            ).toarray(),
            samples,
            shares,
        )
        taken = offsets.T @ (sums - np.bincount(samples, shares, n_samples)[:, None] * offsets / 2)
        matrix -= taken + taken.T
    removed = _depth_directions(detected / expression.n_cells, expression.values == "scaled")
    # Centring and both projections are one update of low rank.
    pulled = matrix @ removed - np.outer(mean, mean @ removed)
    pulled -= removed @ (removed.T @ pulled) / 2
    matrix -= np.column_stack([mean, pulled, removed]) @ np.column_stack([mean, removed, pulled]).T
    n = max(min(n, len(mean) - removed.shape[1], len(shares) - 1), 1)
    with single_threaded_blas():  # in single precision, the number of threads would show
        variances, loadings = leading_components(matrix.astype(np.float32), n, 1e-6)
    return Axes(
        loadings.astype(np.float64), mean + offsets, variances, matrix.diagonal().copy(), removed
    )


def scores_by_rows(expression: Expression, rows: Array, weights: Array, n: int) -> Array:
    """Return all cells on about the axes that `principal_axes` would find in some of them."""
    everyone = expression.stack(lambda block: block.log)
    log, shares, (samples, offsets) = everyone[rows], weights / weights.sum(), expression.offsets
    centres = shares @ log + _centred(offsets, samples[rows], shares)
    loadings = axes_in_memory(log, shares, n, expression.values == "scaled", centres, samples[rows])
    return (times(everyone, loadings) - (centres @ loadings)[samples]).astype(np.float32)


def axes_in_memory(
    log: sparse.csr_array, shares: Array, n: int, scaled: bool, centres: Array, samples: Array
) -> Array:
    """Return the loadings of up to `n` axes, with each cell measured from its sample's centre.

    For cells that fit in memory, a block Krylov search is several times faster than their
    covariance matrix.
    """
    by_gene, n_genes = log.T.tocsr(), log.shape[1]
    detected = _detected(log, log.min(axis=0).toarray().ravel() if scaled else None)
    known = _depth_directions(detected / len(shares), scaled)
    n_removed, parts = known.shape[1], list[Array]()
    directions = np.random.default_rng(0).normal(size=(n_genes, _BLOCK))
    while known.shape[1] < min(n_genes, _SEARCHED * n):
        if parts:
            pulls = parts[-1] * shares[:, None]
            directions = times(by_gene, pulls)
            if len(centres) > 1:  # about a single mean, the pulls sum to zero
                directions = directions - centres.T @ (members_of(samples, len(centres)) @ pulls)
        directions = directions[:, : n_genes - known.shape[1]]
        for _ in range(2):  # where the cells span no more directions, once leaves only rounding
            directions = np.linalg.qr(directions - known @ (known.T @ directions))[0]
        known = np.column_stack([known, directions])
        parts.append(times(log, directions) - (centres @ directions)[samples])
    scores = np.column_stack(parts) * np.sqrt(shares)[:, None]
    return known[:, n_removed:] @ np.linalg.eigh(scores.T @ scores)[1][:, ::-1][:, :n]


def members_of(samples: Array, n_samples: int) -> sparse.csr_array:
    """Return the samples × cells matrix that sums each sample's cells."""
    entries = np.ones(len(samples)), (samples, np.arange(len(samples)))
    return sparse.csr_array(entries, (n_samples, len(samples)))


def _centred(offsets: Array, samples: Array, shares: Array) -> Array:
    return offsets - np.bincount(samples, shares, len(offsets)) @ offsets


def _mean_and_detection(expression: Expression, shares: Array) -> Array:
    """Return each gene's weighted mean, and the number of cells that it is seen in."""
    lowest = None
    if expression.values == "scaled":
        lowest = np.min(list(expression.map(lambda block: block.raw.toarray().min(axis=0))), axis=0)
    return expression.sum(
        lambda block, own: np.array([own @ block.log, _detected(block.raw, lowest)]), shares
    )


def _detected(values: sparse.csr_array, lowest: Array | None) -> Array:
    """Count the cells that each gene is seen in. Scaling makes a gene's zeros its `lowest`."""
    if lowest is None:
        return np.bincount(values.indices, values.data != 0, values.shape[1])
    return np.count_nonzero(values.toarray() > lowest, axis=0)


def _depth_directions(detection: Array, scaled: bool) -> Array:
    """Return the directions in gene space along which depth moves a cell.

    What depth does to a gene's log value depends on little but the share of cells that detect the
    gene, and vanishes where none or all do. Three smooth bumps span that. Biology that merely goes
    with depth lies in other directions and stays, which a regression on depth would remove.
    """
    p = detection
    if np.count_nonzero((p > 0) & (p < 0.95)) < _MIN_SPARSE_GENES:
        return np.zeros((len(p), 0))
    bumps = np.column_stack([p * (1 - p) ** 3, p**2 * (1 - p) ** 2, p**3 * (1 - p)])
    if scaled:  # each gene was divided by about this
        bumps /= np.sqrt(p * (1 - p) + 1e-12)[:, None]
    return np.linalg.qr(bumps)[0]
