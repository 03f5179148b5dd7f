"""Small statistics that several tests share. NaN means untested, and affects no other value."""

import numpy as np
from scipy import special

from paretope._types import Array


def adjust(p_values: Array) -> Array:
    """Return Benjamini-Hochberg adjusted p-values, over all entries."""
    from scipy.stats import false_discovery_control

    adjusted, tested = np.array(p_values, dtype=np.float64), ~np.isnan(p_values)
    if tested.any():
        adjusted[tested] = false_discovery_control(adjusted[tested].clip(0, 1))
    return adjusted


def t_of_correlation(r: Array, n: int) -> Array:
    """Return the t value of the slope between `n` pairs with correlation `r`."""
    return r * np.sqrt((n - 2) / np.maximum(1 - r**2, np.finfo(float).eps))


def t_p_value(t: Array, df: Array | float) -> Array:
    """Return the two-sided p-value of a t statistic."""
    return 2 * special.stdtr(df, -np.abs(t))


def skewed_p_value(z: Array, skew: Array) -> Array:
    """Return the two-sided p-value of a standardised statistic with this skewness under the null.

    A gene seen in a few cells has a long tail, where the normal p-value is far too small. That
    tail is taken from the gamma distribution of equal skewness; the short one stays normal.
    """
    toward_tail = np.maximum(skew * np.sign(z), 1e-3)
    shape = 4 / toward_tail**2
    tail = special.gammaincc(shape, shape + np.abs(z) * np.sqrt(shape))
    return 2 * np.maximum(tail, special.ndtr(-np.abs(z)))


def welch(mean: Array, variance: Array, n: Array) -> tuple[Array, Array, Array]:
    """Return the difference of two groups (first axis), its standard error and its df."""
    with np.errstate(divide="ignore", invalid="ignore"):
        parts = variance / n
        squared = parts.sum(axis=0)
        df = squared**2 / (parts**2 / (n - 1)).sum(axis=0)
    return mean[0] - mean[1], np.sqrt(np.where(squared > 0, squared, np.nan)), df


def welch_of_samples(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Return `welch` for each column of two samples × columns arrays.

    With only two samples in a group, Welch's df rejects too often, so the safe df of 1 is used.
    """
    groups = first, second
    means, variances = [g.mean(axis=0) for g in groups], [g.var(axis=0, ddof=1) for g in groups]
    sizes = np.array([[len(group)] for group in groups])
    difference, error, df = welch(np.array(means), np.array(variances), sizes)
    return difference, error, df if sizes.min() > 2 else np.ones_like(df)
