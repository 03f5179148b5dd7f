"""Cells' counts as mixtures of gene programs, under a Poisson likelihood with weighted genes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from paretope._types import Array
from paretope.toolkit import mixture_kernels as kernels
from paretope.toolkit.lanes import padded
from paretope.toolkit.threads import parallel_map

__all__ = ["WeightedCounts", "archetype_sizes", "gene_weights", "shares_of"]

_TRACE = 1e-6  # gives a cell without counts even shares
_N_TASKS = 4  # fixed, so that the number of threads does not change the sums


@dataclass(frozen=True)
class WeightedCounts:
    """Counts times their genes' weights. A cell's *amounts* divide these among the archetypes.

    Programs are genes × K shares of the weighted counts. A `prior` is the share of its counts that
    a cell lends to each archetype. It makes the amounts unique.

    Example:
        >>> from scipy import sparse
        >>> cells = WeightedCounts.of(sparse.csr_array([[30.0, 10.0]]), np.ones(2))
        >>> cells.amounts(np.eye(2), 1e-6).round().tolist()
        [[30.0, 10.0]]
    """

    matrix: sparse.csr_array
    """These are the weighted counts, as cells × genes."""

    @classmethod
    def of(cls, counts: sparse.csr_array, weights: Array) -> "WeightedCounts":
        """Weigh the counts, and leave out the genes without weight."""
        arrays = kernels.weighted(counts.data, counts.indices, counts.indptr, weights)
        return cls(sparse.csr_array(arrays, counts.shape))

    @cached_property
    def totals(self) -> Array:
        """Each cell's sum, which is never quite zero."""
        return self.matrix @ np.ones(self.matrix.shape[1]) + _TRACE

    def amounts(self, programs: Array, prior: float) -> Array:
        """Return each cell's likeliest amounts."""
        own, k = self.matrix, programs.shape[1]
        amounts = padded(np.repeat(self.totals[:, None] / k, k, axis=1))
        lanes = padded(programs.clip(min=1e-100))
        kernels.solve_rows(
            own.data, own.indices, own.indptr, lanes, amounts, k, prior * self.totals
        )
        return amounts[:, :k]

    def step(self, programs: Array, amounts: Array, prior: float) -> tuple[Array, Array, float]:
        """Improve the amounts once.

        Return them, the genes × K counts that each archetype then accounts for, and the squared
        length of the cells' steps in standard errors.
        """
        own, k, priors = self.matrix, programs.shape[1], prior * self.totals
        lanes, amounts = padded(programs), padded(amounts)
        cuts = np.linspace(0, len(amounts), _N_TASKS + 1).astype(int)

        def task(number: int) -> tuple[Array, float]:
            first, stop = cuts[number : number + 2]
            block = own.data, own.indices, own.indptr[first : stop + 1]
            return kernels.learn(*block, lanes, amounts[first:stop], k, priors[first:stop])

        factors, moved = map(sum, zip(*parallel_map(task, range(_N_TASKS)), strict=True))
        return amounts[:, :k], (lanes * factors)[:, :k], moved

    def deviance(self, programs: Array, amounts: Array) -> Array:
        """Return each cell's Σ x log(x / expected x), which is half its deviance."""
        own, lanes = self.matrix, padded(programs)
        return kernels.deviance(own.data, own.indices, own.indptr, lanes, padded(amounts))


def gene_weights(counts: sparse.csr_array, usage: Array, shares: Array) -> Array:
    """Weigh each gene by one over the root of its residual variance per count, and at most by 1.

    Without weights, a few huge and erratic genes decide. Without the root, the markers are
    silenced, because what the programs do not yet explain of them counts as their noise.

    Args:
        counts: A cells × genes matrix.
        usage: The cells' usages.
        shares: Genes × K shares of each archetype's counts.

    Returns:
        A weight for each gene.

    Example:
        >>> from scipy import sparse
        >>> counts = sparse.csr_array([[50.0, 50.0, 0.0], [50.0, 0.0, 50.0]])
        >>> gene_weights(counts, np.ones((2, 1)), np.array([[0.5], [0.25], [0.25]])).round(1)
        array([1. , 0.2, 0.2])
    """
    amounts, totals = counts.sum(axis=1)[:, None] * usage, counts.sum(axis=0)
    squares = np.bincount(counts.indices, counts.data**2, len(totals))
    squares += np.sum((shares @ (amounts.T @ amounts) - 2 * (counts.T @ amounts)) * shares, axis=1)
    return np.maximum(squares / np.where(totals > 0, totals, np.inf), 1) ** -0.5


def archetype_sizes(count_shares: Array, depth: Array) -> Array:
    """Find the archetypes' sizes at which a cell's amount of material is unrelated to its usages.

    A type with twice the RNA, or twice the probes on a panel, has twice its share of the counts.

    Args:
        count_shares: Each archetype's share of each cell's counts.
        depth: The counts of each cell.

    Returns:
        How many counts a unit of each archetype yields, relative to the others.

    Example:
        >>> archetype_sizes(np.tile(np.eye(2), (50, 1)), np.tile([1000, 4000], 50)).round(1)
        array([0.5, 2. ])
    """
    k = count_shares.shape[1]
    logs = np.zeros(k)
    for _ in range(30):
        material = count_shares * np.exp(-logs)
        usage, amount = shares_of(material), np.log(material.sum(axis=1) * (depth + 1))
        # The ridge is worth one pure cell, and keeps an archetype that hardly any cell has at 1.
        gradient = usage.T @ (amount - amount.mean()) - logs
        logs += 0.7 * np.linalg.solve(usage.T @ usage + np.eye(k), gradient)
    return np.exp(logs)


def shares_of(values: Array, axis: int = -1) -> Array:
    """Divide values by their sum.

    Args:
        values: Any array.
        axis: The axis to sum along.

    Returns:
        Shares that sum to one along that axis.

    Example:
        >>> shares_of(np.array([1.0, 3.0]))
        array([0.25, 0.75])
    """
    return values / values.sum(axis=axis, keepdims=True)
