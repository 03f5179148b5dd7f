"""Convergence on all cells in a few passes.

Each pass measures the true loss and gradient. The sample's loss is then corrected to agree with
both, and is minimised in place of the true one. Where the corrected sample stops moving, the
true gradient is balanced too, so the result is an optimum of the full problem.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from paretope.plugins import BLOCK_ROWS, Block, Context, Solution
from paretope.toolkit import Array, read_only
from paretope.toolkit.lanes import padded
from paretope.toolkit.threads import parallel_map
from paretope_plugins.optimizers.active_set import kernels
from paretope_plugins.optimizers.active_set.level import Correction, Level, Optimum

_MAX_PASSES = 40
# A nearly exact fit rests on the few cells outside it, and is slow until the sample has them.
_REFOCUS = (7, 14, 28)
_RANKING = 1e-6  # the tolerance that settles which optimum is best
_TYPES = np.float64, np.float64, np.float32, np.uint16
_N_EXTREMES = 48  # cells that each archetype adds to the pool in a pass


class _Sums(NamedTuple):
    """AᵀWA and XᵀWA for the usages A of some archetypes."""

    gram: Array
    cross: Array

    def loss(self, positions: Array) -> float:
        """Return the loss, less the cells' own sum of squares."""
        return float(np.sum(positions.T * (positions.T @ self.gram - 2 * self.cross)))


@dataclass
class _Runner:
    """One contender: the best point that a pass has confirmed, and the point to try next."""

    trial: Optimum
    confirmed: Optimum | None = None
    sums: _Sums | None = None
    damping: float = 0.0
    gain: float = np.inf  # what `trial` is expected to gain on `confirmed`

    def advance(self, sums: _Sums, level: Level, tolerance: float) -> None:
        """Judge the trial by the sums over all cells, and choose the next one."""
        loss = 1 + sums.loss(self.trial.positions)
        if self.confirmed is not None:
            achieved = (self.confirmed.loss - loss) / self.gain
            self.damping = self.damping / 3 if achieved > 0.5 else max(4 * self.damping, 0.02)
        if self.confirmed is None or loss <= self.confirmed.loss:
            self.confirmed, self.sums = self.trial._replace(loss=loss), sums
        assert self.sums is not None
        correction = _correction(level, self.confirmed, self.sums, self.damping)
        # Solving the corrected sample much more finely than it is right would be wasted.
        precision = max(tolerance / 4, min(1e-3 * self.gain / max(loss, kernels.LOSS_FLOOR), 1e-5))
        self.trial = level.descend(self.confirmed.mixtures, precision, correction=correction)
        self.gain = self.confirmed.loss - self.trial.loss

    def settled(self, tolerance: float) -> bool:
        """Say whether another pass would gain nothing."""
        return self.gain < tolerance * max(self.trial.loss, kernels.LOSS_FLOOR)


def refine(level: Level, optima: list[Optimum], tolerance: float, context: Context) -> Solution:
    """Race the contenders on all cells, and converge the winner."""
    context.check()
    if level.is_whole:
        lead = optima[0].loss
        ranked = parallel_map(
            lambda each: level.descend(each.mixtures, _RANKING, rival=lead), optima
        )
        winner = min(ranked, key=lambda optimum: optimum.loss)
        return level.solution(level.descend(winner.mixtures, tolerance))
    size = min(len(level.problem.cells) // 40, 4 * len(level.cells))
    if size > 1.5 * len(level.cells):
        level = level.resampled(size, context.rng, extend_pool=False)
    runners = [_Runner(optimum) for optimum in optima]
    with context.progress("Converging") as advance:
        for n_passes in range(_MAX_PASSES):
            moving = [runner for runner in runners if not runner.settled(tolerance)]
            if not moving:
                break
            if n_passes in _REFOCUS:
                level = level.focused(moving[0].trial, context.rng)
            level = _run_pass(level, moving, tolerance)
            runners = _still_racing(runners)
            advance()
    return level.solution(runners[0].trial)


def _still_racing(runners: list[_Runner]) -> list[_Runner]:
    """Return the runners, best first, without those that joined another or cannot catch up."""
    leader, *rest = sorted(runners, key=lambda runner: runner.trial.loss)
    kept = [leader]
    for runner in rest:
        hopeful = runner.trial.loss - 2 * max(runner.gain, 0) <= leader.trial.loss
        if hopeful and not any(
            kernels.coincide(each.trial.positions, runner.trial.positions) for each in kept
        ):
            kept.append(runner)
    return kept


def _run_pass(level: Level, runners: list[_Runner], tolerance: float) -> Level:
    """Advance every runner with one reading of the cells. Return the level with its pool grown."""
    cells = level.problem.cells
    unit = cells.total / cells.total_weight  # keeps the scores within single precision
    mean, trials = (
        cells.mean,
        [(each.trial.positions, each.trial.normals / unit) for each in runners],
    )

    k, all_sums, extremes = level.problem.n_archetypes, [], []

    def survey(block: Block) -> list[tuple[Array, ...]]:
        inputs = block.values, block.weights, read_only(mean)
        found = (kernels.survey(*inputs, *trial) for trial in trials)
        # In the smallest form, since this is what travels from dask's workers.
        return [
            tuple(part[:, :k].astype(t) for part, t in zip(each, _TYPES, strict=True))
            for each in found
        ]

    for parts in zip(*cells.collect(survey), strict=True):
        grams, crosses, scores, rows = (np.stack(p) for p in zip(*parts, strict=True))
        rows = rows + BLOCK_ROWS * np.arange(len(rows))[:, None, None]
        all_sums.append(_Sums(grams.sum(axis=0) / cells.total, crosses.sum(axis=0) / cells.total))
        furthest = np.argpartition(-scores.reshape(-1, k), _N_EXTREMES, axis=0)[:_N_EXTREMES]
        extremes.append(np.take_along_axis(rows.reshape(-1, k), furthest, axis=0))
    level = level.with_pool(np.unique(np.concatenate(extremes, axis=None)).astype(np.int64))
    parallel_map(
        lambda pair: pair[0].advance(pair[1], level, tolerance), zip(runners, all_sums, strict=True)
    )
    return level


def _correction(level: Level, point: Optimum, true: _Sums, damping: float) -> Correction:
    """Return what gives the sample the true loss and gradient at `point`.

    `damping` adds curvature, which shortens the step where the sample has misled.
    """
    positions, k = point.positions, len(point.positions)
    own = _Sums(*(part[:, :k] for part in level.sums(point)))
    gram = damping * true.gram
    cross = true.cross - own.cross + positions.T @ (own.gram + gram - true.gram)
    constant = point.loss - own.loss(positions) - _Sums(gram, cross).loss(positions)
    return Correction(constant, padded(gram), padded(cross))
