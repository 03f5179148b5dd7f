"""Small statistics that several tests share. NaN means untested, and affects no other value."""

import numpy as np
from scipy import special

from paretope._types import Array

__all__ = ["adjust", "skewed_p_value", "t_of_correlation", "t_p_value", "welch", "welch_of_samples"]


def adjust(p_values: Array) -> Array:
    """Adjust p-values for the false discovery rate, by Benjamini and Hochberg's method.

    Args:
        p_values: An array of any shape, whose entries are one family of tests.

    Returns:
        The adjusted p-values, in the same shape.

    Example:
        >>> adjust(np.array([0.01, np.nan, 0.04])).tolist()
        [0.02, nan, 0.04]
    """
    from scipy.stats import false_discovery_control

    adjusted, tested = np.array(p_values, dtype=np.float64), ~np.isnan(p_values)
    if tested.any():
        adjusted[tested] = false_discovery_control(adjusted[tested].clip(0, 1))
    return adjusted


def t_of_correlation(r: Array, n: int) -> Array:
    """Turn correlations into t statistics.

    Args:
        r: Pearson's correlations.
        n: The number of pairs behind each.

    Returns:
        The t values of the slopes, which have `n` - 2 degrees of freedom.

    Example:
        >>> t_of_correlation(np.array([0.6]), 18).round(2).tolist()
        [3.0]
    """
    return r * np.sqrt((n - 2) / np.maximum(1 - r**2, np.finfo(float).eps))


def t_p_value(t: Array, df: Array | float) -> Array:
    """Test t statistics against zero.

    Args:
        t: The statistics.
        df: Their degrees of freedom.

    Returns:
        The two-sided p-values.

    Example:
        >>> t_p_value(np.array([-2.228, 0.0]), 10).round(3).tolist()
        [0.05, 1.0]
    """
    return 2 * special.stdtr(df, -np.abs(t))


def skewed_p_value(z: Array, skew: Array) -> Array:
    """Return the two-sided p-value of a standardised statistic with this skewness under the null.

    A gene seen in a few cells has a long tail, where the normal p-value is far too small. That
    tail is taken from the gamma distribution of equal skewness; the short one stays normal.

    Args:
        z: Statistics that have mean 0 and variance 1 under the null.
        skew: Their skewness under the null.

    Returns:
        The p-values, which are never below the normal ones.

    Example:
        >>> skewed_p_value(np.array([3.0, -3.0]), np.ones(2)).round(3).tolist()
        [0.021, 0.003]
    """
    toward_tail = np.maximum(skew * np.sign(z), 1e-3)
    shape = 4 / toward_tail**2
    tail = special.gammaincc(shape, shape + np.abs(z) * np.sqrt(shape))
    return 2 * np.maximum(tail, special.ndtr(-np.abs(z)))


def welch(mean: Array, variance: Array, n: Array) -> tuple[Array, Array, Array]:
    """Compare two groups of unequal variance, from their summaries.

    Args:
        mean: The means, with the two groups along the first axis.
        variance: The unbiased variances, likewise.
        n: The groups' sizes, likewise.

    Returns:
        The first mean less the second, its standard error, and its degrees of freedom.

    Example:
        >>> means, variances, sizes = np.array([5.0, 3.0]), np.array([2.0, 2.0]), np.array([4, 4])
        >>> [float(each) for each in welch(means, variances, sizes)]
        [2.0, 1.0, 6.0]
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        parts = variance / n
        squared = parts.sum(axis=0)
        df = squared**2 / (parts**2 / (n - 1)).sum(axis=0)
    return mean[0] - mean[1], np.sqrt(np.where(squared > 0, squared, np.nan)), df


def welch_of_samples(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """Return `welch` for each column of two samples × columns arrays.

    With only two samples in a group, Welch's df rejects too often, so the safe df of 1 is used.

    Args:
        first: One group's samples × columns.
        second: The other group's, with the same columns.

    Returns:
        For each column, the difference of the means, its standard error, and its df.

    Example:
        >>> first, second = np.array([[4.0], [5.0], [6.0]]), np.array([[1.0], [2.0], [3.0]])
        >>> difference, error, df = welch_of_samples(first, second)
        >>> t_p_value(difference / error, df).round(3).tolist()
        [0.021]
    """
    groups = first, second
    means, variances = [g.mean(axis=0) for g in groups], [g.var(axis=0, ddof=1) for g in groups]
    sizes = np.array([[len(group)] for group in groups])
    difference, error, df = welch(np.array(means), np.array(variances), sizes)
    return difference, error, df if sizes.min() > 2 else np.ones_like(df)
