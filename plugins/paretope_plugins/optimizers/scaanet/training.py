"""The loss and the training loop. One compiled step serves every epoch and size of data."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from paretope.errors import PluginError
from paretope.plugins import Context
from paretope.toolkit import Array
from paretope_plugins.optimizers.scaanet import likelihoods
from paretope_plugins.optimizers.scaanet.inputs import Batch, Reader
from paretope_plugins.optimizers.scaanet.network import (
    Weights,
    dense,
    hidden,
    regular_simplex,
    share_logits,
)
from paretope_plugins.optimizers.scaanet.settings import Settings

Layout = tuple[tuple[str, tuple[int, ...]], ...]  # the weights' names and shapes

_ENOUGH_STEPS = 150
_PLATEAU = 10  # epochs without gain before the published recipe halves its rate


def losses(weights: Weights, batch: Batch, settings: Settings) -> tuple[Any, Any]:
    """Return the total loss, and the reconstruction loss: a mean over cells and genes."""
    encoded = hidden(weights, "encoder", batch.inputs)
    usage = jax.nn.softmax(dense(weights, "usage", encoded))
    latent, logits = usage @ weights["archetypes"], share_logits(weights, usage)
    shifted = logits - jax.lax.stop_gradient(logits.max(axis=1, keepdims=True))
    raised = jnp.exp(shifted)
    scale = batch.library / raised.sum(axis=1, keepdims=True)
    per_cell = _misfit(weights, batch, latent, shifted + jnp.log(scale), raised * scale, settings)
    reconstruction = jnp.sum(per_cell * batch.valid) / (batch.valid.sum() * logits.shape[1])

    # Each archetype should be a mixture of the batch's cells.
    support = jax.nn.softmax(dense(weights, "support", encoded), axis=0, where=batch.valid[:, None])
    target = regular_simplex(usage.shape[1]).astype(np.float32)
    archetypal = jnp.sum((target - support.T @ latent) ** 2) / max(target.size, 1)
    return reconstruction + settings.archetypal_weight * archetypal, reconstruction


def _misfit(
    weights: Weights, batch: Batch, latent: Any, log_mean: Any, mean: Any, settings: Settings
) -> Any:
    counts: Any = batch.counts
    if settings.likelihood == "mse":  # of shares, in units of the mean share
        return jnp.sum(((mean - counts) * (counts.shape[1] / batch.library)) ** 2, axis=1)
    if "noise" in weights:
        depth = batch.library if settings.as_published else jnp.log(batch.library / 1000)
        noise = hidden(weights, "noise", jnp.concatenate([latent, depth], axis=1))
    if settings.has_dispersion:
        raw = (
            weights["gene_dispersion"]
            if settings.dispersion == "gene"
            else dense(weights, "dispersion", noise)
        )
        theta = jnp.clip(jax.nn.softplus(raw), 1e-4, 1e4)
        terms = likelihoods.negative_binomial(counts, log_mean, mean, theta)
    else:
        terms = likelihoods.poisson(counts, log_mean, mean)
    if settings.has_dropout:
        terms = likelihoods.zero_inflated(counts, terms, dense(weights, "dropout", noise))
    return batch.log_factorials - terms.sum(axis=1)


def _directions(settings: Settings) -> Any:
    if settings.as_published:
        return optax.chain(optax.clip(5), optax.scale_by_rms(0.9, 1e-7, eps_in_sqrt=False))
    return optax.scale_by_adam()


def _unpack(flat: Any, layout: Layout) -> dict[str, Any]:
    ends = np.cumsum([math.prod(shape) for _, shape in layout])
    return {
        name: flat[end - math.prod(shape) : end].reshape(shape)
        for (name, shape), end in zip(layout, ends, strict=True)
    }


@partial(jax.jit, static_argnames=("layout", "settings"))
def _step(
    flat: Any,
    memory: Any,
    batch: Batch,
    rate: float,
    thawed: bool,
    layout: Layout,
    settings: Settings,
) -> tuple[Any, ...]:
    """Update the weights, which are one vector because an update of each array compiles slowly."""
    gradients, loss = jax.grad(losses, has_aux=True)(_unpack(flat, layout), batch, settings)
    gradients["archetypes"] *= thawed
    gradient = jnp.concatenate([gradients[name].ravel() for name, _ in layout])
    direction, memory = _directions(settings).update(gradient, memory)
    return flat - rate * direction, memory, loss


def train(
    start: dict[str, Array],
    training: Reader,
    held_out: Reader,
    settings: Settings,
    context: Context,
) -> tuple[dict[str, Array], float, int]:
    """Return the weights with the lowest held-out loss, that loss, and the epochs run."""
    n_epochs = settings.epochs or max(-(-_ENOUGH_STEPS // len(training)), 2)
    # Only what shapes the step may key it, or each change would compile anew.
    layout = tuple((name, each.shape) for name, each in start.items())
    step = partial(
        _step,
        layout=layout,
        settings=replace(settings, learning_rate=0, epochs=None, warm_up=0, patience=0),
    )
    weights = jax.device_put(np.concatenate(list(start.values()), axis=None, dtype=np.float32))
    shapes = jax.eval_shape(_directions(settings).init, weights)
    memory = jax.device_put(jax.tree.map(lambda like: np.zeros(like.shape, like.dtype), shapes))
    best, lowest, n_stale, rate = weights, np.inf, 0, settings.learning_rate
    with context.progress("Training", n_epochs) as advance:
        for epoch in range(n_epochs):
            for place, batch in enumerate(training.batches(context.rng)):
                context.check()
                if not settings.as_published:
                    done = (epoch + place / len(training)) / n_epochs
                    rate = settings.learning_rate * (1 + math.cos(math.pi * done)) / 2
                weights, memory, _ = step(weights, memory, batch, rate, epoch >= settings.warm_up)
            parts = [
                (float(step(weights, memory, batch, 0.0, False)[2]), batch.valid.sum())
                for batch in held_out.batches(np.random.default_rng(0))
            ]
            loss = float(
                np.average([part[0] for part in parts], weights=[part[1] for part in parts])
            )
            if not np.isfinite(loss):
                raise PluginError(
                    f"scaanet diverged in epoch {epoch + 1}. Lower learning_rate, now "
                    f"{settings.learning_rate:g}."
                )
            n_stale = 0 if loss < lowest else n_stale + 1
            best, lowest = (best, lowest) if n_stale else (weights, loss)
            if n_stale and n_stale % _PLATEAU == 0:
                rate = max(rate / 2, min(0.001, rate))
            advance()
            if n_stale >= settings.patience:
                break
    return _unpack(np.asarray(best), layout), lowest, epoch + 1
