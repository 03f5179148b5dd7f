"""Negative binomial regression on one covariate, by Newton's method, with one cell a lane."""

from typing import Any

import numpy as np

from paretope.toolkit import Array
from paretope.toolkit.jit import inner_kernel, kernel
from paretope.toolkit.lanes import WIDTH, load, repeat, total

_MAX_SLOPE = 32.0
_MAX_STEPS = 50


@inner_kernel
def _exp(x: Any) -> Any:
    """Return e^x, to 1e-11 for |x| up to `_MAX_SLOPE`. libm would take one lane at a time."""
    x = x * (1 / 128)
    value = repeat(1.0)
    for order in range(10, 0, -1):
        value = 1.0 + value * (x * (1.0 / order))
    for _ in range(7):
        value = value * value
    return value


@inner_kernel
def _fit(
    counts: Array, depth: Array, usage: Array, k: int, alpha: float, level: float, slope: float
) -> tuple[float, float, float, float]:
    """Converge log μ = level + slope × usage + log depth.

    Return both coefficients, the slope's standard error, and the dispersion by moments.
    """
    for _ in range(_MAX_STEPS):
        g0 = g1 = h00 = h01 = h11 = i00 = i01 = i11 = surplus = squares = repeat(0.0)
        base = np.exp(level)
        for cell in range(0, counts.shape[1], WIDTH):
            y, a = load(counts, 0, cell), load(usage, k, cell)
            mean = base * load(depth, 0, cell) * _exp(slope * a)
            damping = 1.0 / (1.0 + alpha * mean)
            residual, expected = y - mean, mean * damping
            observed = expected * damping * (1.0 + alpha * y)
            g0, g1 = g0 + residual * damping, g1 + residual * damping * a
            h00, h01, h11 = h00 + observed, h01 + observed * a, h11 + observed * a * a
            i00, i01, i11 = i00 + expected, i01 + expected * a, i11 + expected * a * a
            surplus, squares = surplus + residual * residual - mean, squares + mean * mean
        centre = total(h01) / total(h00)
        step = (total(g1) - centre * total(g0)) / (total(h11) - centre * total(h01))
        shift = total(g0) / total(h00) - centre * step
        size = max(abs(step), abs(shift))
        shrink = min(1.0, 3.0 / size)
        level, slope = level + shrink * shift, slope + shrink * step
        if not size > 1e-5 or abs(slope) > _MAX_SLOPE:
            break
    error = 1.0 / np.sqrt(total(i11) - total(i01) ** 2 / total(i00))
    return level, slope, error, total(surplus) / total(squares)


@inner_kernel
def _score_test(
    counts: Array, depth: Array, usage: Array, k: int, alpha: float, level: float
) -> tuple[float, float]:
    """Return the z of the score for a slope of zero, and its skewness.

    The model only weighs the cells; the variance and third moment are the residuals' own.
    """
    base = np.exp(level)
    mass = moment = repeat(0.0)
    for cell in range(0, counts.shape[1], WIDTH):
        mean = base * load(depth, 0, cell)
        weight = mean / (1.0 + alpha * mean)
        mass, moment = mass + weight, moment + weight * load(usage, k, cell)
    centre = total(moment) / total(mass)
    score = second = third = r2 = r3 = repeat(0.0)
    for cell in range(0, counts.shape[1], WIDTH):
        mean, a = base * load(depth, 0, cell), load(usage, k, cell) - centre
        damping = 1.0 / (1.0 + alpha * mean)
        residual, weight = (load(counts, 0, cell) - mean) * damping, mean * damping
        score += residual * a
        second, third = second + weight * a * a, third + weight * a * a * a
        r2, r3 = r2 + residual * residual, r3 + residual * residual * residual
    variance = total(second) * total(r2) / total(mass)
    return total(score) / np.sqrt(variance), total(third) * total(r3) / total(mass) / variance**1.5


@kernel
def regress(
    rows: Array, values: Array, depth: Array, usage: Array, estimate_dispersion: bool
) -> Array:
    """Return slope, error, dispersion, score z and its skewness (5 × K) for one gene's counts."""
    results = np.full((5, len(usage)), np.nan)
    counts, mass, n_cells = np.zeros(depth.shape), 0.0, 0.0
    for entry in range(len(rows)):
        counts[0, rows[entry]] = values[entry]
        mass += values[entry]
    for cell in range(depth.shape[1]):
        n_cells += depth[0, cell]
    if mass == 0:
        return results
    flat = np.log(mass / n_cells)
    for k in range(len(usage)):
        level, slope, alpha = flat, 0.0, 1.0
        if estimate_dispersion:
            level, slope, _, alpha = _fit(counts, depth, usage, k, 0.0, level, slope)
            alpha = min(max(alpha, 0.01), 2.0)
        level, slope, error, _ = _fit(counts, depth, usage, k, alpha, level, slope)
        if (
            abs(slope) <= _MAX_SLOPE
        ):  # beyond it, the gene is seen only at one end and has no finite slope
            results[0, k], results[1, k], results[2, k] = slope, error, alpha
            results[3, k], results[4, k] = _score_test(counts, depth, usage, k, alpha, flat)
    return results
