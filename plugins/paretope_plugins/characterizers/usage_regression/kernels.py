"""Negative binomial regression on one covariate, by Newton's method, with one cell a lane.

The model is log μ = level + slope × usage + log depth. `work` holds one gene's counts in its
first row, and each cell's μ for a level of zero in its second.
"""

import math

import numpy as np

from paretope.toolkit import Array
from paretope.toolkit.jit import inner_kernel, kernel
from paretope.toolkit.lanes import WIDTH, load, repeat, store, total
from paretope.toolkit.usage_kernels import clear, lane_matrix

_MAX_SLOPE = 32.0  # beyond it, the gene is seen only at one end and has no finite slope
_MAX_STEPS = 50
_TOLERANCE = 1e-4
_TAYLOR = tuple(1 / math.factorial(order) for order in range(8, -1, -1))


@inner_kernel
def _set_means(work: Array, depth: Array, usage: Array, slope: float) -> tuple[float, float, float]:
    """Fill in the means. Return their sum, and the usage's mean and variance under them."""
    mass = first = second = repeat(0.0)
    for cell in range(0, work.shape[1], WIDTH):
        a = load(usage, 0, cell)
        # e^x as (e^(x/64))^64, good to 1e-9 for |x| up to 16; libm would take one lane at a time.
        x, mean = a * (slope / 64), repeat(0.0)
        for coefficient in _TAYLOR:
            mean = mean * x + coefficient
        for _ in range(6):
            mean = mean * mean
        mean = mean * load(depth, 0, cell)
        store(work, 1, cell, mean)
        mass, first, second = mass + mean, first + mean * a, second + mean * a * a
    centre = total(first) / total(mass)
    return total(mass), centre, total(second) / total(mass) - centre**2


@inner_kernel
def _fit_poisson(
    work: Array, depth: Array, usage: Array, n_counts: float, wanted: float
) -> tuple[float, float]:
    """Return the level and slope that give the means the counts' sum and mean usage, `wanted`."""
    slope = 0.0
    for _ in range(_MAX_STEPS):
        mass, centre, variance = _set_means(work, depth, usage, slope)
        step = (wanted - centre) / variance
        if not abs(step) > _TOLERANCE or abs(slope) > _MAX_SLOPE:
            break
        slope += min(max(step, -3.0), 3.0)
    return np.log(n_counts / mass), slope


@inner_kernel
def _dispersion(work: Array, level: float) -> float:
    """Estimate α from the variance beyond Poisson's."""
    base, surplus, squares = np.exp(level), repeat(0.0), repeat(0.0)
    for cell in range(0, work.shape[1], WIDTH):
        mean = base * load(work, 1, cell)
        residual = load(work, 0, cell) - mean
        surplus, squares = surplus + residual * residual - mean, squares + mean * mean
    return min(max(total(surplus) / total(squares), 0.01), 2.0)


@inner_kernel
def _fit(
    work: Array, depth: Array, usage: Array, alpha: float, level: float, slope: float
) -> tuple[float, float]:
    """Return the slope and its standard error, starting from coefficients whose means are set."""
    for _ in range(_MAX_STEPS):
        g0 = g1 = h00 = h01 = h11 = i00 = i01 = i11 = repeat(0.0)
        base = np.exp(level)
        for cell in range(0, work.shape[1], WIDTH):
            y, mean, a = load(work, 0, cell), base * load(work, 1, cell), load(usage, 0, cell)
            damping = 1.0 / (1.0 + alpha * mean)
            residual, expected = (y - mean) * damping, mean * damping
            observed = expected * damping * (1.0 + alpha * y)
            g0, g1 = g0 + residual, g1 + residual * a
            h00, h01, h11 = h00 + observed, h01 + observed * a, h11 + observed * (a * a)
            i00, i01, i11 = i00 + expected, i01 + expected * a, i11 + expected * (a * a)
        centre = total(h01) / total(h00)
        step = (total(g1) - centre * total(g0)) / (total(h11) - centre * total(h01))
        shift = total(g0) / total(h00) - centre * step
        size = max(abs(step), abs(shift))
        shrink = min(1.0, 3.0 / size)
        level, slope = level + shrink * shift, slope + shrink * step
        if not size > _TOLERANCE or abs(slope) > _MAX_SLOPE:
            break
        _set_means(work, depth, usage, slope)
    return slope, 1.0 / np.sqrt(total(i11) - total(i01) ** 2 / total(i00))


@kernel
def regress(
    rows: Array, values: Array, depth: Array, usages: Array, estimate_dispersion: bool
) -> Array:
    """Return slope, error and dispersion (3 × K) for one gene's counts.

    `depth` must sum to one.
    """
    results, work = np.full((3, len(usages)), np.nan), lane_matrix(2, depth.shape[1])
    clear(work)
    n_counts = 0.0
    for entry in range(len(rows)):
        work[0, rows[entry]] = values[entry]
        n_counts += values[entry]
    for k in range(len(usages) if n_counts else 0):
        usage, moment = usages[k : k + 1], 0.0
        for entry in range(len(rows)):
            moment += values[entry] * usage[0, rows[entry]]
        level, slope = _fit_poisson(work, depth, usage, n_counts, moment / n_counts)
        alpha = _dispersion(work, level) if estimate_dispersion else 1.0
        slope, error = _fit(work, depth, usage, alpha, level, slope)
        if abs(slope) <= _MAX_SLOPE:
            results[0, k], results[1, k], results[2, k] = slope, error, alpha
    return results
