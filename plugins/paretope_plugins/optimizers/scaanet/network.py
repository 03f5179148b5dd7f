"""The autoencoder. It runs on numpy and JAX arrays alike, so a stored fit needs no compiling."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from paretope.toolkit import Array
from paretope_plugins.optimizers.scaanet.settings import Settings

Weights = Mapping[str, Any]


def regular_simplex(k: int) -> Array:
    """Return K unit vectors in K − 1 dimensions that sum to zero, in lower-triangular form."""
    if k == 1:
        return np.zeros((1, 0))
    first = np.linalg.cholesky((k * np.eye(k - 1) - 1) / (k - 1))
    return np.vstack([first, -first.sum(axis=0)])


def random_weights(
    n_inputs: int, n_genes: int, k: int, settings: Settings, rng: np.random.Generator
) -> dict[str, Array]:
    """Return Glorot's truncated normal weights, zero biases, and the archetypes' simplex."""
    width = settings.width
    layers = {
        "encoder": (n_inputs, width),
        "usage": (width, k),
        "support": (width, k),
        "decoder": (k - 1, width),
        "shares": (width, n_genes),
    }
    weights = {"archetypes": regular_simplex(k)}
    if settings.has_dispersion and settings.dispersion == "gene":
        weights["gene_dispersion"] = rng.normal(size=n_genes)
    elif settings.has_dispersion:
        layers |= {"noise": (k, width), "dispersion": (width, n_genes)}
    if settings.has_dropout:
        layers |= {"noise": (k, width), "dropout": (width, n_genes)}
    for name, shape in layers.items():
        draws = ndtri(rng.uniform(ndtr(-2), ndtr(2), shape))
        weights[name] = draws * np.sqrt(2 / sum(shape)) / 0.8796  # the deviation left by truncating
        weights[f"{name}_bias"] = np.zeros(shape[1])
    return weights


def dense(weights: Weights, name: str, inputs: Any) -> Any:
    """Apply one affine layer."""
    return inputs @ weights[name] + weights[f"{name}_bias"]


def hidden(weights: Weights, name: str, inputs: Any) -> Any:
    """Apply one layer with a leaky ReLU of slope 0.2."""
    values = dense(weights, name, inputs)
    return 0.6 * values + 0.4 * abs(values)


def encode(weights: Weights, inputs: Array) -> Array:
    """Return usages."""
    return softmax(dense(weights, "usage", hidden(weights, "encoder", inputs)), axis=1)


def share_logits(weights: Weights, usage: Any) -> Any:
    """Return each gene's expected share of the cell, before the softmax."""
    return dense(weights, "shares", hidden(weights, "decoder", usage @ weights["archetypes"]))
