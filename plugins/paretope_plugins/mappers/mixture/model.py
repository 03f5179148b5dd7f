"""Programs on one platform: the amounts of them in a cell, and what they leave unexplained."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy import sparse, special

from paretope.toolkit import Array
from paretope.toolkit.mixtures import WeightedCounts, shares_of

_LOG_MEANS = np.linspace(-25, 4, 300)
_LOG_DEPTHS = np.linspace(0, 18, 37)


@dataclass(frozen=True)
class Model:
    """Genes × K counts to expect of each archetype, for one count on the reference's platform."""

    programs: Array
    weights: Array
    """These say how much each gene's counts count in the misfit."""
    telling: Array
    """These say how much they count in the usages. Most are zero."""
    prior: float
    costs: Array | float = 0.0
    """A cell needs this much more reason to hold an archetype that the target seems to lack."""

    @cached_property
    def _yields(self) -> Array:
        return self.telling @ self.programs

    @cached_property
    def _shares(self) -> Array:
        return self.programs * self.telling[:, None] / self._yields / (1 + self.costs)

    def amounts(self, counts: sparse.csr_array) -> Array:
        """Return the units of each archetype in each cell."""
        cells = WeightedCounts.of(counts, self.telling)
        return cells.amounts(self._shares, self.prior) / self._yields

    def step(self, cells: WeightedCounts, amounts: Array) -> tuple[Array, Array]:
        """Return better amounts, and the weighted counts that each archetype accounts for."""
        amounts, accounted, _ = cells.step(self._shares, amounts * self._yields, self.prior)
        return amounts / self._yields, accounted

    def misfit(self, counts: sparse.csr_array, amounts: Array) -> Array:
        """Return each cell's deviance from its mixture, per count and beyond that of sampling.

        It estimates the Kullback-Leibler divergence of the cell's true shares, whatever its depth.
        """
        cells, (programs, yields, sampling) = WeightedCounts.of(counts, self.weights), self._all
        shares, depths = shares_of(amounts * yields), np.log(cells.totals)
        deviance = cells.deviance(programs, shares * cells.totals[:, None])
        for own, table in zip(shares.T, sampling, strict=True):
            deviance -= own * np.exp(np.interp(depths, _LOG_DEPTHS, table))
        return (deviance / cells.totals).clip(min=0)

    @cached_property
    def _all(self) -> tuple[Array, Array, Array]:
        """All genes' weighted shares and their sums, and each archetype's log deviance by depth."""
        yields = self.weights @ self.programs
        table = np.interp(_LOG_MEANS + _LOG_DEPTHS[:, None], _LOG_MEANS, _poisson_deviance())
        step = _LOG_MEANS[1] - _LOG_MEANS[0]
        bins = np.rint((np.log(self.programs / yields) - _LOG_MEANS[0]) / step).clip(min=0)
        genes = [np.bincount(each.astype(int), self.weights, len(_LOG_MEANS)) for each in bins.T]
        sampling = np.log(np.array(genes)[:, : len(_LOG_MEANS)] @ table.T)
        return self.programs * self.weights[:, None] / yields, yields, sampling


@cache
def _poisson_deviance() -> Array:
    """Return the mean of x log(x / μ) for Poisson counts, at each of `_LOG_MEANS`."""
    x = np.arange(1.0, 150)[:, None]
    chances = np.exp(x * _LOG_MEANS - np.exp(_LOG_MEANS) - special.gammaln(x + 1))
    return np.sum(chances * x * (np.log(x) - _LOG_MEANS), axis=0)
