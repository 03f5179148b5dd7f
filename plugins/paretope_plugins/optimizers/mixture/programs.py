"""Gene programs that cells' counts are mixtures of, and the usages that they give."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from paretope.plugins import Context
from paretope.toolkit import Array
from paretope.toolkit.counts import pure_profiles
from paretope.toolkit.lanes import padded
from paretope.toolkit.threads import parallel_map
from paretope_plugins.optimizers.mixture import kernels

_SETTLED = 0.01  # a step of a tenth of a standard error, squared
_MAX_PRIOR = 0.002  # where counts are few, more would leave no cell pure
_TRACE = 1e-6  # gives a cell without counts even shares
_N_TASKS = 4  # fixed, so that the number of threads does not change the sums


class Programs(NamedTuple):
    """All that is needed to give a cell its usages from its counts alone."""

    shares: Array
    """Genes × K: each gene's share of an archetype's counts."""
    gene_weights: Array
    """How much each gene's counts count. It is 0 for a gene that is left out."""
    sizes: Array
    """How many counts a unit of each archetype yields, relative to the others."""
    prior: Array
    """The share of its weighted counts that a cell lends to each archetype."""

    def usage(self, counts: sparse.csr_array) -> Array:
        """Return each archetype's share of the material in some cells."""
        weighted, k = self.shares * self.gene_weights[:, None], len(self.sizes)
        yields, held = weighted.sum(axis=0), counts @ self.gene_weights + _TRACE
        amounts = padded(np.repeat(held[:, None] / k, k, axis=1))
        block = counts.data * self.gene_weights[counts.indices], counts.indices, counts.indptr
        programs = padded((weighted / yields).clip(min=1e-100))
        kernels.solve_rows(*block, programs, amounts, k, self.prior * held)
        return _rows_to_one(amounts[:, :k] / (yields * self.sizes))


def learn_programs(
    counts: sparse.csr_array, usage: Array, max_rounds: int, context: Context
) -> Programs:
    """Learn programs from a sample's counts, starting from its geometric usages.

    Logarithms bend mixtures, and counts do not. The likelihood is Poisson's with a weight for each
    gene. Its equations are linear in the counts, so a cell that is sequenced less deeply has the
    same expected usages; and zeros drop out of them, so a round costs only the non-zero entries.
    """
    k, depth, totals = usage.shape[1], counts.sum(axis=1), counts.sum(axis=0)
    shares = pure_profiles(counts, usage)
    gene_weights = _gene_weights(counts, depth[:, None] * usage, shares, totals)
    data, starts = counts.data * gene_weights[counts.indices], counts.indptr
    weighted, held = shares * gene_weights[:, None], counts @ gene_weights + _TRACE
    # One count for each archetype at the median depth makes usages unique, and steadies them. It
    # grows with depth, because a fixed one would draw shallow cells to the centre.
    prior = min(1 / float(np.median(held)), _MAX_PRIOR)
    amounts = padded(_rows_to_one((usage + 0.01 / k) * weighted.sum(axis=0)) * held[:, None])
    floor = 1e-3 * (gene_weights * totals / len(usage))[:, None] + 1e-12
    cuts = np.linspace(0, len(usage), _N_TASKS + 1).astype(int)

    def step(task: int) -> tuple[Array, float]:
        first, stop = cuts[task : task + 2]
        own, rows = slice(first, stop), starts[first : stop + 1]
        return kernels.learn(data, counts.indices, rows, lanes, amounts[own], k, prior * held[own])

    for _ in range(max_rounds):
        context.check()
        lanes = padded(weighted / weighted.sum(axis=0))
        factors, moved = map(sum, zip(*parallel_map(step, range(_N_TASKS)), strict=True))
        weighted = (lanes * factors)[:, :k] + floor
        # The first rounds take out the bend. Once usages move by much less than their own
        # uncertainty, further ones would only widen the simplex to take in noise.
        if moved < _SETTLED * (k - 1) * len(usage):
            break
    shares, yields = weighted / gene_weights[:, None], weighted.sum(axis=0)
    sizes = _sizes(_rows_to_one(amounts[:, :k] * shares.sum(axis=0) / yields), depth)
    return Programs(shares / shares.sum(axis=0), gene_weights, sizes, np.array([prior]))


def _gene_weights(counts: sparse.csr_array, amounts: Array, shares: Array, totals: Array) -> Array:
    """Return one over the root of each gene's residual variance per count, and at most 1.

    Without weights, a few huge and erratic genes decide. Without the root, the markers are
    silenced, because what the start has not yet explained of them counts as their noise.
    """
    squares = np.bincount(counts.indices, counts.data**2, len(totals))
    squares += np.sum((shares @ (amounts.T @ amounts) - 2 * (counts.T @ amounts)) * shares, axis=1)
    return np.maximum(squares / np.where(totals > 0, totals, np.inf), 1) ** -0.5


def _sizes(count_shares: Array, depth: Array) -> Array:
    """Return the archetypes' sizes at which a cell's amount of material is unrelated to its usages.

    A type with twice the RNA, or twice the probes on a panel, has twice its share of the counts.
    """
    k = count_shares.shape[1]
    logs = np.zeros(k)
    for _ in range(30):
        material = count_shares * np.exp(-logs)
        usage, amount = _rows_to_one(material), np.log(material.sum(axis=1) * (depth + 1))
        # The ridge is worth one pure cell, and keeps an archetype that hardly any cell has at 1.
        gradient = usage.T @ (amount - amount.mean()) - logs
        logs += 0.7 * np.linalg.solve(usage.T @ usage + np.eye(k), gradient)
    return np.exp(logs)


def _rows_to_one(values: Array) -> Array:
    return values / values.sum(axis=1, keepdims=True)
