"""Weighted principal axes, with the directions of sequencing depth taken out."""

from typing import NamedTuple

import numpy as np

from paretope.plugins import Expression, ExpressionBlock
from paretope.toolkit import Array
from paretope.toolkit.counts import scaled_rows
from paretope.toolkit.pca import add_products, leading_components, mirror, times

_MIN_SPARSE_GENES = 30  # among fewer, the directions of depth are also those of the biology


class Axes(NamedTuple):
    """A linear map from log values to coordinates, and what the PCA saw."""

    loadings: Array
    mean: Array
    variances: Array
    gene_variances: Array
    removed: Array
    """Genes × up to 3 orthonormal directions of depth. The loadings are orthogonal to them."""

    def place(self, expression: Expression) -> Array:
        """Return any cells' coordinates."""
        loadings, offset = self.loadings, self.mean @ self.loadings
        return expression.stack(lambda b: (times(b.log, loadings) - offset).astype(np.float32))


def cell_weights(depth: Array) -> Array:
    """Return the inverse of each cell's variance, if at the median depth half is from sampling."""
    depth = depth.clip(min=1e-6 * depth.max())
    return depth / (depth + np.median(depth))


def principal_axes(expression: Expression, weights: Array, n: int, tolerance: float) -> Axes:
    """Return up to `n` axes."""
    shares = weights / weights.sum()
    mean, detected = _mean_and_detection(expression, shares)
    matrix = expression.sum(
        lambda block, own: scaled_rows(block.log, np.sqrt(own)), shares, add=add_products
    )
    mirror(matrix)
    removed = _depth_directions(detected / expression.n_cells, expression.values == "scaled")
    # Centring and both projections are one update of low rank.
    pulled = matrix @ removed - np.outer(mean, mean @ removed)
    pulled -= removed @ (removed.T @ pulled) / 2
    matrix -= np.column_stack([mean, pulled, removed]) @ np.column_stack([mean, removed, pulled]).T
    n = max(min(n, len(mean) - removed.shape[1], len(shares) - 1), 1)
    variances, loadings = leading_components(matrix.astype(np.float32), n, tolerance)
    return Axes(loadings.astype(np.float64), mean, variances, matrix.diagonal().copy(), removed)


def _mean_and_detection(expression: Expression, shares: Array) -> Array:
    """Return each gene's weighted mean, and the number of cells that it is seen in."""
    lowest = None
    if expression.values == "scaled":  # scaling has made a gene's zeros its lowest value
        lowest = np.min(list(expression.map(lambda block: block.raw.toarray().min(axis=0))), axis=0)

    def sums(block: ExpressionBlock, own: Array) -> Array:
        raw = block.raw
        if lowest is None:
            seen = np.bincount(raw.indices, raw.data != 0, raw.shape[1])
        else:
            seen = np.count_nonzero(raw.toarray() > lowest, axis=0)
        return np.array([own @ block.log, seen])

    return expression.sum(sums, shares)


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
