"""Log probabilities of counts, each without its constant term −log x!."""

from typing import Any

import jax
import jax.numpy as jnp


def poisson(counts: jax.Array, log_mean: jax.Array, mean: jax.Array) -> jax.Array:
    """Return Poisson's."""
    return counts * log_mean - mean


@jax.custom_jvp
def negative_binomial(
    counts: jax.Array, log_mean: jax.Array, mean: jax.Array, theta: jax.Array
) -> jax.Array:
    """Return that with variance μ + μ²/θ.

    log Γ(x + θ) − log Γ(θ) is Stirling's series three steps further on, good to 1e-6. Taking the
    difference term by term is faster than `lgamma`, and keeps its digits in float32 at large θ.
    """
    far = theta + 3
    steps = (1 + counts / theta) * (1 + counts / (theta + 1)) * (1 + counts / (theta + 2))
    gammas = (far - 0.5) * jnp.log1p(counts / far) - counts - jnp.log(steps)
    gammas += _stirling_tail(counts + far) - _stirling_tail(far)
    return (
        gammas
        + counts * (log_mean + jnp.log((counts + far) / (theta + mean)))
        - theta * jnp.log1p(mean / theta)
    )


@negative_binomial.defjvp
def _negative_binomial_slopes(values: Any, changes: Any) -> tuple[jax.Array, jax.Array]:
    """Give the derivatives in closed form, which compile and run faster than traced ones."""
    (counts, log_mean, mean, theta), (_, d_log_mean, d_mean, d_theta) = values, changes
    far, ratio = theta + 3, (counts + theta) / (theta + mean)
    digammas = jnp.log1p(counts / far) + _digamma_tail(counts + far) - _digamma_tail(far)
    for step in (theta, theta + 1, theta + 2):
        digammas += counts / (step * (counts + step))
    by_theta = digammas - jnp.log1p(mean / theta) + 1 - ratio
    change = counts * d_log_mean - ratio * d_mean + by_theta * d_theta
    return negative_binomial.fun(counts, log_mean, mean, theta), change


def zero_inflated(counts: jax.Array, log_probability: jax.Array, logit: jax.Array) -> jax.Array:
    """Mix in extra zeros, with probability sigmoid(`logit`)."""
    either = jnp.logaddexp(logit, log_probability)
    return jnp.where(counts == 0, either, log_probability) - jax.nn.softplus(logit)


def _stirling_tail(z: jax.Array) -> jax.Array:
    inverse = 1 / z
    square = inverse * inverse
    return inverse * (1 / 12 - square * (1 / 360 - square / 1260))


def _digamma_tail(z: jax.Array) -> jax.Array:
    inverse = 1 / z
    square = inverse * inverse
    return -inverse / 2 - square * (1 / 12 - square * (1 / 120 - square / 252))
