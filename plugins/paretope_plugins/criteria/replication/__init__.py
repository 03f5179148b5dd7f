"""The default criterion. `docs/methods.md` describes it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from paretope.plugins import Basis, Context, Criterion, ObsColumn, Sweep, Verdict
from paretope.toolkit import Array
from paretope.toolkit.matching import archetype_names
from paretope_plugins.criteria.replication.halves import Halves, Level
from paretope_plugins.criteria.replication.samples import design, shared

_PATIENCE = 4  # failures in a row that end the search
_GAP = 1.5  # between two components' variances
_MAX_K = 30
_CELLS_AN_ARCHETYPE = 6


@dataclass(frozen=True)
class Replication(Criterion):
    """Prefer the finest K whose archetypes are all found again in halves of the cells."""

    contract = 1
    supports = ("search",)

    min_replication: Annotated[
        float, Field(gt=0, lt=1, description="Two halves' usages must correlate at least so well.")
    ] = 0.9
    min_distinctness: Annotated[
        float,
        Field(ge=0, lt=1, description="Below this, an archetype is only a mixture of the others."),
    ] = 0.35
    condition: Annotated[
        ObsColumn | None,
        Field(description="A state may belong to one condition. By default this is looked for."),
    ] = None

    def evaluate(self, sweep: Sweep, context: Context) -> Verdict:
        """Judge each K in turn, and take the level with the most archetypes that samples share."""
        halves = Halves(sweep.basis, context)
        levels, bars = self._search(halves, sweep.candidates, context)
        usages = {k: halves.usage(level.positions) for k, level in levels.items()}
        labels = design(halves.sample.annotations, self.condition)
        table = pd.DataFrame(
            {
                "replication": [level.replication.min() for level in levels.values()],
                "replication_needed": bars,
                "distinctness": [level.distinctness.min() for level in levels.values()],
                "r2": [_r2(halves.sample, usage, max(levels)) for usage in usages.values()],
            },
            list(levels),
        ).reindex(sweep.candidates or list(levels))
        holding = [k for k, bar in zip(levels, bars, strict=True) if self._holds(levels[k], bar)]
        holding = holding if sweep.basis.n_signal != 0 else []
        # One sample's own state gets an archetype only where finer, shared ones lie beyond it.
        worth = {1: 1} | {
            k: int(shared(usages[k], *labels).sum()) if labels else k for k in holding
        }
        best = max(worth, key=lambda k: (worth[k], -k))
        table["replicates"] = table.index.isin(holding)
        return Verdict(
            table,
            best,
            tuple(k for k in table.index.tolist() if k not in (1, *holding)),
            self._reason(best, holding, table, sweep.basis),
            {"splits": _splits({k: usages[k] for k in holding})} if len(holding) > 1 else {},
        )

    def evidence(self, basis: Basis, positions: Array, context: Context) -> pd.DataFrame:
        """Return each archetype's `replication` and `distinctness`, and whether each suffices."""
        level = Halves(basis, context).judge(positions)
        return pd.DataFrame(
            {
                "replication": level.replication,
                "replicates": level.replication >= self.min_replication,
                "distinctness": level.distinctness,
                "distinct": ~(level.distinctness < self.min_distinctness),
            }
        )

    def finest(self, basis: Basis, context: Context) -> Array | None:
        """Return the archetypes of the finest level that replicates, or None if none does."""
        if basis.n_signal == 0:
            return None
        levels, bars = self._search(Halves(basis, context), None, context)
        holding = [e for e, bar in zip(levels.values(), bars, strict=True) if self._holds(e, bar)]
        return holding[-1].positions if holding else None

    def _search(
        self, halves: Halves, candidates: Sequence[int] | None, context: Context
    ) -> tuple[dict[int, Level], list[float]]:
        """Judge K = 2, 3, … until several in a row fail, and each K that a gap points to.

        Where equally strong components end in a gap, only the K that takes them all can replicate.
        """
        cells, n_signal = halves.sample.cells, halves.sample.n_signal
        n_distinct = len(np.unique(cells.fingerprints()))
        # One corner more than a simplex has, since two independent shifts make a square.
        corners = (cells.n_dims if n_signal is None else n_signal) + 2
        highest = max(min(corners, n_distinct // _CELLS_AN_ARCHETYPE, _MAX_K), 2)
        variances = cells.covariance.diagonal()
        gaps = variances[:-1] > np.maximum(_GAP * variances[1:], variances.mean())
        levels, bars, finest = dict[int, Level](), list[float](), 1
        with context.progress("Replicating") as advance:
            for k in candidates or range(2, highest + 1):
                worth_trying = k - finest <= _PATIENCE or k - 2 in np.flatnonzero(gaps)
                if k > n_distinct or not (candidates or worth_trying):
                    continue
                # The finest level that passes is taken, so each is one more chance to pass by
                # luck. The bar rises for one that only subdivides a level that holds.
                slack = (1 - self.min_replication) * min(1, 5 / min(k, 2 * finest))
                levels[k], bars = halves.level(k), [*bars, 1 - slack]
                finest = k if self._holds(levels[k], bars[-1]) else finest
                advance()
        return levels, bars

    def _holds(self, level: Level, bar: float) -> bool:
        return level.replication.min() >= bar and level.distinctness.min() >= self.min_distinctness

    def _reason(self, best: int, holding: list[int], table: pd.DataFrame, basis: Basis) -> str:
        if best > 1:
            reason = (
                f"{'both' if best == 2 else f'all {best}'} archetypes are found again in independent halves of the data "
                f"(r ≥ {np.floor(100 * table['replication'][best]) / 100:.2f})"
            )
            if coarser := [k for k in holding if k < best]:
                reason += f", as are those at the coarser K = {_listed(coarser)}"
            if finer := [k for k in holding if k > best]:
                return f"{reason}; the finer K = {_listed(finer)} would only add states of single samples"
            return f"{reason}, and no finer level that was tried holds"
        if basis.n_signal == 0:
            return "there are no reliable archetypes, since no dimension stands above noise"
        if holding:
            return (
                f"there are no reliable archetypes, since those at K = {_listed(holding)} are "
                "states of single samples"
            )
        if table["replication"].isna().all():
            return "there are no reliable archetypes, since there are too few cells to tell"
        closest = table["replication"].idxmax()
        row = table.loc[closest]
        why = (
            f"reaches r = {row['replication']:.2f} where {row['replication_needed']:.2f} is needed"
        )
        if row["replication"] >= row["replication_needed"]:
            why = "has an archetype that hardly differs from a mixture of the others"
        return (
            "there are no reliable archetypes, since none are found again in independent halves "
            f"of the data (the closest, K = {closest}, {why})"
        )


def _listed(ks: list[int]) -> str:
    *others, last = map(str, ks)
    return f"{', '.join(others)} and {last}" if others else last


def _r2(sample: Basis, usage: Array, highest: int) -> float:
    """Return the share of the variance that usages explain, in the dimensions of the highest K."""
    points = sample.cells.load()[:, sample.dims(highest)]
    residuals = points - usage @ np.linalg.lstsq(usage, points)[0]
    return float(1 - np.sum(residuals**2) / (len(points) * points.var(axis=0).sum() or 1))


def _splits(usages: dict[int, Array]) -> pd.DataFrame:
    """Give each archetype's purest cells their mean usages at the coarser level before it."""
    rows = []
    for (before, coarse), (k, fine) in pairwise(usages.items()):
        shares = (fine**4).T @ coarse
        shares /= shares.sum(axis=1, keepdims=True)
        for child, parent in np.argwhere(shares > 1e-6):
            parent_name, name = archetype_names(before)[parent], archetype_names(k)[child]
            rows.append((before, parent_name, k, name, shares[child, parent]))
    return pd.DataFrame(rows, columns=["parent_k", "parent", "n_archetypes", "archetype", "share"])
