"""Gene programs that cells' counts are mixtures of, and the usages that they give."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from paretope.plugins import Context
from paretope.toolkit import Array
from paretope.toolkit.counts import pure_profiles
from paretope.toolkit.mixtures import WeightedCounts, archetype_sizes, gene_weights, shares_of

_SETTLED = 0.01  # a step of a tenth of a standard error, squared
_MAX_PRIOR = 0.002  # where counts are few, more would leave no cell pure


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
        weighted = self.shares * self.gene_weights[:, None]
        cells = WeightedCounts.of(counts, self.gene_weights)
        amounts = cells.amounts(shares_of(weighted, 0), self.prior[0])
        return shares_of(amounts / (weighted.sum(axis=0) * self.sizes))


def learn_programs(
    counts: sparse.csr_array, usage: Array, max_rounds: int, context: Context
) -> Programs:
    """Learn programs from a sample's counts, starting from its geometric usages.

    Logarithms bend mixtures, and counts do not. The likelihood is Poisson's with a weight for each
    gene. Its equations are linear in the counts, so a cell that is sequenced less deeply has the
    same expected usages; and zeros drop out of them, so a round costs only the non-zero entries.
    """
    k, shares = usage.shape[1], pure_profiles(counts, usage)
    weights = gene_weights(counts, usage, shares)
    cells, weighted = WeightedCounts.of(counts, weights), shares * weights[:, None]
    # One count for each archetype at the median depth makes usages unique, and steadies them. It
    # grows with depth, because a fixed one would draw shallow cells to the centre.
    prior = min(1 / float(np.median(cells.totals)), _MAX_PRIOR)
    amounts = shares_of((usage + 0.01 / k) * weighted.sum(axis=0)) * cells.totals[:, None]
    floor = 1e-3 * (weights * counts.sum(axis=0) / len(usage))[:, None] + 1e-12
    for _ in range(max_rounds):
        context.check()
        amounts, accounted, moved = cells.step(shares_of(weighted, 0), amounts, prior)
        weighted = accounted + floor
        # The first rounds take out the bend. Once usages move by much less than their own
        # uncertainty, further ones would only widen the simplex to take in noise.
        if moved < _SETTLED * (k - 1) * len(usage):
            break
    shares, yields = weighted / weights[:, None], weighted.sum(axis=0)
    sizes = archetype_sizes(shares_of(amounts * shares.sum(axis=0) / yields), counts.sum(axis=1))
    return Programs(shares_of(shares, 0), weights, sizes, np.array([prior]))
