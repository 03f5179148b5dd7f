"""Each modality's own normalisation and principal components, in units of its own noise."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from paretope.plugins import Embedding, Expression, ExpressionBlock
from paretope.toolkit import Array
from paretope.toolkit.counts import scaled_rows
from paretope.toolkit.pca import times
from paretope_plugins.embedders.pca.plain import N_COMPONENTS

_MIN_TO_CENTRE = 5  # antibodies; the mean of fewer is no measure of a cell's background
_MOST_NOISE = 0.25  # the variance of an antibody's log counts among like cells
_PANEL_MARGIN = 3  # noisy antibodies vary about this much more than quiet ones
_PEAK_MARGIN = 1.2
_MIN_DETECTED = 5  # cells
_N_SEARCHED, _N_PASSES = 32, 5


@dataclass(frozen=True)
class Components:
    """One modality's coordinates. Along each, the noise of a typical cell has a variance of 1."""

    scores: Array
    n_signal: int
    """This many leading components stand above noise."""
    edge: float
    """Noise alone could give a component this variance."""

    @property
    def signal(self) -> float:
        """The variance of those components, beyond that of their noise."""
        return float((self.scores[:, : self.n_signal].var(axis=0) - 1).clip(min=0).sum())


def of_genes(expression: Expression, embedding: Embedding) -> Components:
    """Rescale a PCA by the variance that its leading components leave to their own genes."""
    assert embedding.loadings is not None
    assert embedding.dimensions is not None
    scores, n_signal = embedding.coordinates, len(embedding.dims or ())
    leading = slice(max(n_signal, 1))
    squares, variances = embedding.loadings[:, leading] ** 2, scores[:, leading].var(axis=0)
    total = expression.moments.std**2
    left = np.maximum(total - squares @ variances, 0.01 * total)
    noise = np.average(left @ squares, weights=variances)
    edge = embedding.dimensions["threshold"].iloc[-1] / noise
    return Components(scores / np.float32(np.sqrt(noise)), n_signal, float(edge))


def of_panel(expression: Expression) -> Components:
    """Take the components of centred log ratios. The weaker components tell the noise."""
    n_cells, n_features = expression.n_cells, len(expression.genes)
    counted = expression.values == "counts" or expression.whole
    logged = counted or expression.values == "log"

    def read(block: ExpressionBlock) -> Array:
        values = np.log1p(block.raw.toarray()) if counted else block.raw.toarray()
        if logged and n_features >= _MIN_TO_CENTRE:
            values -= values.mean(axis=1, keepdims=True)
        return values

    def products(block: ExpressionBlock) -> Array:
        values = read(block)
        return np.vstack([values.sum(axis=0), values.T @ values])

    sums = expression.sum(products) / n_cells
    mean, covariance = sums[0], sums[1:] - np.outer(sums[0], sums[0])
    spread = np.sqrt(covariance.diagonal().clip(min=0))
    one_unit = logged or expression.feature_types == ("antibodies",)
    scale = np.ones(n_features) if one_unit else np.where(spread > 1e-6 * abs(mean), spread, np.inf)
    variances, axes = np.linalg.eigh(covariance / np.outer(scale, scale))
    if not (varies := variances > max(1e-6 * variances[-1], 1e-12)).any():
        return Components(np.zeros((n_cells, 1), np.float32), 0, np.inf)
    variances, axes = variances[varies][::-1], axes[:, varies][:, ::-1][:, :N_COMPONENTS]
    noise = min(np.quantile(variances, 0.25), _MOST_NOISE if logged else np.inf)
    loadings = axes / scale[:, None] / np.sqrt(noise)
    scores = expression.stack(lambda block: ((read(block) - mean) @ loadings).astype(np.float32))
    edge = _PANEL_MARGIN * _edge(n_features, n_cells)
    return Components(scores, int(np.sum(variances[:N_COMPONENTS] / noise > edge)), edge)


def of_peaks(expression: Expression) -> Components:
    """Take the components of each peak's share of a cell over its deviation, a kind of TF-IDF.

    Peaks are too many for a covariance matrix, so each pass multiplies a few directions by it.
    """
    n_cells, weights = expression.n_cells, expression.size_factors / expression.size_factors.sum()

    def moments(block: ExpressionBlock, own: Array) -> Array:
        values = block.linear
        seen = np.bincount(values.indices, values.data > 0, values.shape[1])
        return np.array([own @ values, own @ values.power(2), seen])

    mean, square, seen = expression.sum(moments, weights)
    used = np.flatnonzero((seen >= _MIN_DETECTED) & (square > 1.0001 * mean**2))
    if len(used) < 3:
        return Components(np.zeros((n_cells, 1), np.float32), 0, np.inf)
    peaks, mean, spread = expression.of_genes(used), mean[used], np.sqrt((square - mean**2)[used])
    # Deep cells saturate the peaks that are open most often. That moves them in these directions.
    depth = np.linalg.qr(np.column_stack([mean, mean * seen[used]]) / spread[:, None])[0]

    def centred(values: sparse.csr_array, loadings: Array) -> Array:
        return times(values, loadings) - mean @ loadings

    def multiplied(directions: Array) -> Array:
        loadings = directions / spread[:, None]

        def visit(block: ExpressionBlock, own: Array) -> Array:
            values = block.linear
            return scaled_rows(values, own).T @ centred(values, loadings)

        product = peaks.sum(visit, weights) / spread[:, None]
        return product - depth @ (depth.T @ product)

    width = min(_N_SEARCHED, len(used) - 2, n_cells - 1)
    product = np.random.default_rng(0).normal(size=(len(used), width))
    for _ in range(_N_PASSES):
        directions = np.linalg.qr(product)[0]
        product = multiplied(directions)
    variances, rotation = np.linalg.eigh(directions.T @ product)
    loadings = directions @ rotation[:, ::-1] / spread[:, None]
    scores = peaks.stack(lambda block: centred(block.linear, loadings).astype(np.float32))
    edge = _PEAK_MARGIN * _edge(len(used), n_cells)
    return Components(scores, int(np.sum(variances > edge)), edge)


def _edge(n_features: int, n_cells: int) -> float:
    """Return the largest variance in noise of variance 1, by the Marchenko-Pastur law."""
    return float((1 + np.sqrt(n_features / n_cells)) ** 2)
