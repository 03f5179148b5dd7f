"""The default criterion. `docs/methods.md` describes it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from paretope.plugins import Basis, Cells, Context, Criterion, ObsColumn, Sweep, Verdict
from paretope.toolkit import Array
from paretope.toolkit.cross_fit import cross_fit
from paretope.toolkit.matching import archetype_names
from paretope.toolkit.score_test import score_test
from paretope.toolkit.stats import adjust
from paretope_plugins.criteria.replication.halves import Halves, Level
from paretope_plugins.criteria.replication.samples import design, owners

_PATIENCE = 4  # levels beyond the best that end the search
_GAP = 1.5  # between two components' variances
_MAX_K = 30
_FEW_DIMS = 2
_CELLS_AN_ARCHETYPE = 6

Levels = dict[int, Level]


@dataclass(frozen=True)
class Replication(Criterion):
    """Prefer the finest K whose archetypes are all found again in halves of the cells."""

    contract = 1
    supports = ("search",)

    min_replication: Annotated[
        float,
        Field(
            gt=0,
            lt=1,
            description="Two halves' usages must correlate at least so well, or a little less "
            "beyond five archetypes.",
        ),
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
        """Judge each K in turn, and take the level that is worth most."""
        halves = Halves(sweep.basis, context)
        labels = design(halves.sample.annotations, self.condition)

        def choose(levels: Levels) -> int:
            """Return the leader, or a coarser level if only single samples' states lie between."""
            leader = self._leader(levels)
            if labels is None:
                return leader
            # That a sample differs from the rest explains one archetype, but not a second.
            counts = {1: 1} | {
                k: k - len(owners(halves.usage(levels[k].positions), *labels))
                for k in sorted(levels)
                if k <= leader and self._holds(levels[k])
            }
            return max(counts, key=counts.__getitem__)

        levels = self._search(halves, sweep.candidates, context, choose)
        usages = {k: halves.usage(level.positions) for k, level in levels.items()}
        table = pd.DataFrame(
            {
                "replication": [level.replication.min() for level in levels.values()],
                "replication_needed": [self._needed(k) for k in levels],
                "distinctness": [level.distinctness.min() for level in levels.values()],
                "r2_in_all_dimensions": [_r2(halves.sample, usage) for usage in usages.values()],
            },
            list(levels),
        ).reindex(sweep.candidates or list(levels))
        holding = [k for k in levels if self._holds(levels[k])]
        noise = _why_noise(halves.sample, usages.get(self._leader(levels)), context)
        holding = [] if noise else holding
        table["replicates"] = table.index.isin(holding)
        best, leader = (choose(levels), self._leader(levels)) if holding else (1, 1)
        return Verdict(
            table,
            best,
            tuple(k for k in table.index.tolist() if k not in (1, *holding)),
            _reason(best, leader, table) if holding else _why_none(table, noise),
            {"splits": _splits({k: usages[k] for k in holding})} if len(holding) > 1 else {},
        )

    def evidence(self, basis: Basis, positions: Array, context: Context) -> pd.DataFrame:
        """Return each archetype's `replication` and `distinctness`, and whether each suffices."""
        level = Halves(basis, context).judge(positions)
        return pd.DataFrame(
            {
                "replication": level.replication,
                "replicates": level.replication >= self._needed(len(positions)),
                "distinctness": level.distinctness,
                "distinct": ~(level.distinctness < self.min_distinctness),
            }
        )

    def finest(self, basis: Basis, context: Context) -> Array | None:
        """Return the archetypes of the best level whatever the samples, or None if none holds."""
        if basis.n_signal == 0:
            return None
        levels = self._search(halves := Halves(basis, context), None, context, self._leader)
        if (k := self._leader(levels)) == 1:
            return None
        noise = _why_noise(halves.sample, halves.usage(levels[k].positions), context)
        return None if noise else levels[k].positions

    def _search(
        self,
        halves: Halves,
        candidates: Sequence[int] | None,
        context: Context,
        choose: Callable[[Levels], int],
    ) -> Levels:
        """Judge K = 2, 3, … until several bring no gain, and each K that a gap points to.

        Where equally strong components end in a gap, only the K that takes them all can replicate.
        A level is grown from the one before, and is searched in full once it decides the answer.
        """
        cells, n_signal = halves.sample.cells, halves.sample.n_signal
        n_distinct = len(np.unique(cells.fingerprints()))
        # One corner more than a simplex has, since two independent shifts make a square.
        corners = (cells.n_dims if n_signal is None else n_signal) + 2
        highest = max(min(corners, n_distinct // _CELLS_AN_ARCHETYPE, _MAX_K), 2)
        possible = [k for k in candidates or range(2, highest + 1) if k <= n_distinct]
        variances = cells.covariance.diagonal()
        drops = variances[:-1] > np.maximum(_GAP * variances[1:], variances.mean())
        levels, searched = Levels(), set[int]()

        def upcoming() -> tuple[int, bool] | None:
            """Return the next K, and whether it may be grown."""
            leader = self._leader(levels)
            for k in possible:
                if 0 < k - leader <= _PATIENCE and k not in levels and not candidates:
                    return k, k - 1 in levels
            gaps = [k for k, drop in enumerate(drops, 2) if drop and k > leader]
            decisive = candidates or (*gaps, leader, leader + 1, choose(levels))
            return next(((k, False) for k in possible if k in decisive and k not in searched), None)

        with context.progress("Replicating") as advance:
            for k, grow in iter(upcoming, None):
                levels[k] = halves.grown(levels[k - 1]) if grow else halves.level(k)
                searched |= set() if grow else {k}
                advance()
        return dict(sorted(levels.items()))

    def _needed(self, k: int) -> float:
        """Return the bar. It falls, since the lowest of many correlations is lower than of few."""
        return float(1 - (1 - self.min_replication) * np.clip(np.sqrt(k / 5), 1, 1.5))

    def _holds(self, level: Level) -> bool:
        replicates = level.replication.min() >= self._needed(len(level.positions))
        return bool(replicates and level.distinctness.min() >= self.min_distinctness)

    def _leader(self, levels: Levels) -> int:
        """Return the K that is worth most, of those that hold.

        Types can be cut ever finer, a little less surely each time. So each archetype adds to a
        level's worth, and each also discounts it by the root of the level's replication.
        """
        worth = {k: k * e.replication.min() ** (k / 2) for k, e in levels.items() if self._holds(e)}
        return max(worth, key=worth.__getitem__, default=1)


def _reason(best: int, leader: int, table: pd.DataFrame) -> str:
    holding = table.index[table["replicates"]].tolist()
    of_samples = [k for k in holding if best < k <= leader]
    if best == 1:
        return (
            f"there are no reliable archetypes, since at K = {_listed(of_samples)} all, or all "
            "but one, rest on single samples"
        )
    reason = (
        f"{'both' if best == 2 else f'all {best}'} archetypes are found again in halves of the "
        f"data (r ≥ {_floored(table['replication'][best])})"
    )
    if coarser := [k for k in holding if k < best]:
        reason += f"; those at the coarser K = {_listed(coarser)} replicate too"
    if of_samples:
        reason += f"; the finer K = {_listed(of_samples)} would gain only states of single samples"
    if finer := [k for k in holding if k > leader]:
        reason += f"; those at the finer K = {_listed(finer)} replicate less well than at {leader}"
    if of_samples or finer:
        return reason
    tried = table["replication"].last_valid_index() > best
    return f"{reason}; no finer level {'that was tried holds' if tried else 'was tested'}"


def _why_noise(sample: Basis, usage: Array | None, context: Context) -> str | None:
    """Say why even a level that replicates would be noise.

    One or two dimensions may be the noise of as many genes, which all halves of the cells share.
    """
    if sample.n_signal == 0:
        return "no dimension stands above noise"
    if usage is None or (sample.n_signal or np.inf) > _FEW_DIMS:
        return None
    if (expression := sample.expression) is None or expression.values == "traits":
        return None
    quiet = Context(np.random.default_rng(0), context.cancel, quiet=True)
    if (adjust(score_test(cross_fit(expression, Cells(usage), quiet)).p_value) <= 0.05).any():
        return None
    return "no gene follows the usages that the other genes give"


def _why_none(table: pd.DataFrame, noise: str | None) -> str:
    reason = "there are no reliable archetypes, since"
    if noise:
        return f"{reason} {noise}"
    if table["replication"].isna().all():
        return f"{reason} there are too few cells to tell"
    closest = (table["replication"] - table["replication_needed"]).idxmax()
    found, needed = table.loc[closest, ["replication", "replication_needed"]]
    if found >= needed:
        return (
            f"{reason} each level that replicates, such as K = {closest}, has an archetype that "
            "hardly differs from a mixture of the others"
        )
    return (
        f"{reason} at no K that was tried are all found again in halves of the data (the closest, "
        f"K = {closest}, reaches r = {_floored(found)} where {needed:.3g} is needed)"
    )


def _floored(correlation: float) -> str:
    return f"{np.floor(100 * correlation) / 100:.2f}"


def _listed(ks: list[int]) -> str:
    *others, last = map(str, ks)
    return f"{', '.join(others)} and {last}" if others else last


def _r2(sample: Basis, usage: Array) -> float:
    """Return the share of the variance that usages explain. A fit's own dimensions vary with K."""
    points = sample.cells.load()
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
