"""The search between local optima: move one archetype to a badly fitted cell, and converge."""

import numpy as np

from paretope.plugins import Context
from paretope.toolkit import Array
from paretope.toolkit.lanes import WIDTH
from paretope.toolkit.sampling import draw
from paretope.toolkit.threads import parallel_map
from paretope.toolkit.usage import isolation, solve_usage
from paretope_plugins.optimizers.active_set import kernels
from paretope_plugins.optimizers.active_set.level import Level, Mixtures, Optimum

_TOLERANCE = 1e-4  # enough to rank optima; `refine` finishes the best
_MAX_CONTENDERS = 8
_MAX_GAINS = 15


def search(level: Level, starts: list[Mixtures], patience: int, context: Context) -> list[Optimum]:
    """Return the distinct optima that could be the best on all cells, the likeliest first.

    The search ends when `patience` rounds in a row have found nothing better.
    """
    k = level.problem.n_archetypes
    n_moves = min(k + k % 2, 12)
    # A sample can misrank optima whose losses differ by less than this share.
    margin = 0.005 if level.is_whole else 1.2 / np.sqrt(len(level.cells))
    optima = _contenders(
        parallel_map(lambda start: level.descend(start, _TOLERANCE), starts), margin
    )
    with context.progress("Searching") as advance:
        for _ in range(_MAX_GAINS if k > 1 and patience else 0):
            moves = _Moves(level, optima[0], margin)
            goal = optima[0].loss - 10 * _TOLERANCE * max(optima[0].loss, kernels.LOSS_FLOOR)
            for _ in range(patience):
                # Moves are drawn before they run, so the number of threads changes nothing.
                trials = parallel_map(moves.attempt, context.rng.random((n_moves, WIDTH + 1)))
                optima = _contenders([*optima, *trials], margin)
                advance()
                if optima[0].loss < goal:
                    break
            else:
                break
    return optima


class _Moves:
    """Random moves away from one optimum."""

    def __init__(self, level: Level, optimum: Optimum, margin: float) -> None:
        self.level, self.optimum, self.rival = level, optimum, optimum.loss * (1 + margin)
        usage, residuals = solve_usage(level.cells, optimum.positions)
        self.fitted = np.einsum("ik,kd->id", usage, optimum.positions)
        self.lengths = np.einsum("id,id->i", self.fitted, self.fitted)
        self.overlaps = np.einsum("id,id->i", level.cells, self.fitted) - self.lengths
        self.misfit = np.cumsum(residuals)
        masses = np.einsum("i,ik,ik->k", level.weights, usage, usage)
        self.by_value = np.argsort(masses * isolation(optimum.positions))
        self.leaving = np.cumsum(1 / np.arange(1, len(masses) + 1))

    def attempt(self, quantiles: Array) -> Optimum:
        """Replace an archetype, likely one of little value, by the best of a few drawn cells."""
        level = self.level
        leaving = self.by_value[draw(self.leaving, quantiles[0])]
        entering = kernels.best_addition(
            level.cells,
            level.weights,
            self.fitted,
            self.lengths,
            self.overlaps,
            draw(self.misfit, quantiles[1:]),
        )
        members, shares, sizes = start = self.optimum.mixtures.copy()
        members[leaving, 0] = len(level.pool) - len(level.cells) + entering
        shares[leaving, 0], sizes[leaving] = 1.0, 1
        return level.descend(start, _TOLERANCE, rival=self.rival, known=self.optimum)


def _contenders(optima: list[Optimum], margin: float) -> list[Optimum]:
    """Keep the best optimum and the distinct ones close behind it."""
    best, *rest = sorted(optima, key=lambda optimum: optimum.loss)
    kept = [best]
    for optimum in rest:
        if optimum.loss > best.loss * (1 + margin) or len(kept) == _MAX_CONTENDERS:
            break
        if not any(kernels.coincide(other.positions, optimum.positions) for other in kept):
            kept.append(optimum)
    return kept
