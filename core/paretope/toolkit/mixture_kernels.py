"""Newton steps on each cell's amounts of the archetypes, under a Poisson likelihood."""

import numpy as np

from paretope._types import Array
from paretope.toolkit.jit import inner_kernel, kernel
from paretope.toolkit.lanes import WIDTH, load, repeat, store, total

__all__: list[str] = []  # `mixtures` is their public face

_MAX_STEPS = 30
_CONVERGED = 0.05  # a step's squared length, in standard errors


@kernel
def weighted(
    data: Array, indices: Array, indptr: Array, weights: Array
) -> tuple[Array, Array, Array]:
    """Multiply each entry by its gene's weight, and drop those that become zero."""
    values, genes = np.empty(len(data) + 1), np.empty(len(data) + 1, np.int32)
    starts, count = np.zeros(len(indptr), np.int32), np.uintp(0)
    for row in range(len(indptr) - 1):
        for entry in range(np.uintp(indptr[row]), np.uintp(indptr[row + 1])):
            value = data[entry] * weights[np.uintp(indices[entry])]
            values[count], genes[count] = value, indices[entry]
            count += np.uintp(value > 0)
        starts[row + 1] = count
    return values[:count], genes[:count], starts


@kernel
def solve_rows(
    data: Array,
    indices: Array,
    indptr: Array,
    programs: Array,
    amounts: Array,
    k: int,
    priors: Array,
) -> None:
    """Take each cell's amounts to their one maximum."""
    ratios, system = np.empty((len(programs), 2)), np.empty((k + 4, programs.shape[1]))
    for row in range(len(amounts)):
        own, genes = data[indptr[row] : indptr[row + 1]], indices[indptr[row] : indptr[row + 1]]
        for _ in range(_MAX_STEPS):
            step = _newton_step(own, genes, programs, amounts, row, k, priors[row], ratios, system)
            if step < _CONVERGED:
                break


@kernel
def learn(
    data: Array,
    indices: Array,
    indptr: Array,
    programs: Array,
    amounts: Array,
    k: int,
    priors: Array,
) -> tuple[Array, float]:
    """Step each cell's amounts. Return the programs' EM factors, and the steps' squared length."""
    ratios, system = np.empty((len(programs), 2)), np.empty((k + 4, programs.shape[1]))
    factors, moved = np.zeros_like(programs), 0.0
    for row in range(len(amounts)):
        own, genes = data[indptr[row] : indptr[row + 1]], indices[indptr[row] : indptr[row + 1]]
        moved += _newton_step(own, genes, programs, amounts, row, k, priors[row], ratios, system)
        _fill_ratios(own, genes, programs, amounts, row, ratios)
        for lane in range(0, k, WIDTH):
            amount = load(amounts, row, lane)
            for entry in range(len(own)):
                gene = genes[entry]
                store(factors, gene, lane, load(factors, gene, lane) + amount * ratios[entry, 0])
    return factors, moved


@kernel
def deviance(data: Array, indices: Array, indptr: Array, programs: Array, amounts: Array) -> Array:
    """Return each cell's Σ x log(x / expected x)."""
    ratios, sums = np.empty((len(programs), 2)), np.zeros(len(amounts))
    for row in range(len(amounts)):
        own, genes = data[indptr[row] : indptr[row + 1]], indices[indptr[row] : indptr[row + 1]]
        _fill_ratios(own, genes, programs, amounts, row, ratios)
        for entry in range(len(own)):
            sums[row] += own[entry] * np.log(np.float32(ratios[entry, 0]))
    return sums


@inner_kernel
def _fill_ratios(
    counts: Array, genes: Array, programs: Array, amounts: Array, row: int, ratios: Array
) -> None:
    """Set each count over its expectation, and over the square of that."""
    for entry in range(len(counts)):
        terms = repeat(0.0)
        for lane in range(0, programs.shape[1], WIDTH):
            terms += load(amounts, row, lane) * load(programs, genes[entry], lane)
        inverse = 1 / total(terms)
        ratios[entry, 0], ratios[entry, 1] = counts[entry] * inverse, counts[entry] * inverse**2


@inner_kernel
def _newton_step(
    counts: Array,
    genes: Array,
    programs: Array,
    amounts: Array,
    row: int,
    k: int,
    prior: float,
    ratios: Array,
    system: Array,
) -> float:
    """Climb Σ x log(programs · a) − Σ a + prior Σ log a. Return the step's χ², in standard errors.

    `system` takes the lower triangle of the curvature, and the gradient as row K.
    """
    _fill_ratios(counts, genes, programs, amounts, row, ratios)
    for lane in range(0, k, WIDTH):
        for first in range(lane, k, 4):  # four rows at a time keep the processor busy
            slope = a = b = c = d = repeat(0.0)
            for entry in range(len(counts)):
                gene = genes[entry]
                shares = load(programs, gene, lane)
                slope += shares * ratios[entry, 0]
                shares = shares * ratios[entry, 1]
                a += shares * programs[gene, first]
                b += shares * programs[gene, first + 1]
                c += shares * programs[gene, first + 2]
                d += shares * programs[gene, first + 3]
            for offset, sums in enumerate((a, b, c, d)):
                store(system, first + offset, lane, sums)
            store(system, k, lane, slope)
    amount, step = amounts[row], system[k]
    for i in range(k):
        # For an absent archetype this curvature lands on the optimum at once, not by halving.
        system[i, i] += max(1 - step[i], prior / amount[i]) / amount[i]
        step[i] += prior / amount[i] - 1
    for i in range(k + 1):  # Cholesky; on row K it is the forward substitution
        for j in range(min(i + 1, k)):
            rest = system[i, j]
            for m in range(j):
                rest -= system[i, m] * system[j, m]
            system[i, j] = np.sqrt(rest) if i == j else rest / system[j, j]
    length = 0.0
    for i in range(k - 1, -1, -1):
        length += step[i] ** 2
        for j in range(i + 1, k):
            step[i] -= system[j, i] * step[j]
        step[i] /= system[i, i]
        amount[i] = max(amount[i] + step[i], amount[i] / 10)
    return length
