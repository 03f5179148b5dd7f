"""The search between local optima: move one archetype to a badly fitted cell, and converge."""

import numpy as np

from paretope.plugins import Context
from paretope.toolkit import Array
from paretope.toolkit.lanes import WIDTH
from paretope.toolkit.sampling import draw
from paretope.toolkit.threads import parallel_map
from paretope.toolkit.usage import solve_usage
from paretope_plugins.optimizers.active_set import kernels
from paretope_plugins.optimizers.active_set.level import Level, Mixtures, Optimum

_TOLERANCE = 1e-4  # enough to rank optima; `refine` finishes the best
_MARGIN = 0.03  # a sample can misrank optima whose losses differ by less than this share
_MAX_ROUNDS = 20


def search(level: Level, start: Mixtures, patience: int, context: Context) -> list[Optimum]:
    """Return the distinct optima that could be the best on all cells, the likeliest first."""
    k = level.problem.n_archetypes
    optima = [level.descend(start, _TOLERANCE)]
    if k == 1 or patience == 0:
        return optima
    moves, failures = _Moves(level, optima[0]), 0
    with context.progress("Searching") as advance:
        for _ in range(_MAX_ROUNDS + patience):
            best = optima[0]
            # Moves are drawn before they run, so the number of threads changes nothing.
            trials = parallel_map(moves.attempt, context.rng.random((k + k % 2, WIDTH + 1)))
            optima = _contenders([*optima, *trials])
            if optima[0].loss < best.loss - 10 * _TOLERANCE * max(best.loss, kernels.LOSS_FLOOR):
                moves, failures = _Moves(level, optima[0]), 0
            else:
                failures += 1
            advance()
            # Close rivals show a rugged landscape, which deserves a longer search.
            if failures >= patience * min(len(optima), 2):
                break
    return optima


class _Moves:
    """Random moves away from one optimum."""

    def __init__(self, level: Level, optimum: Optimum) -> None:
        self.level, self.optimum = level, optimum
        usage, residuals = solve_usage(level.cells, optimum.positions)
        self.fitted = np.einsum("ik,kd->id", usage, optimum.positions)
        self.lengths = np.einsum("id,id->i", self.fitted, self.fitted)
        self.overlaps = np.einsum("id,id->i", level.cells, self.fitted) - self.lengths
        self.misfit = np.cumsum(residuals * level.weights)
        masses = np.einsum("i,ik,ik->k", level.weights, usage, usage)
        self.by_value = np.argsort(masses * _isolation(optimum.positions))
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
        margin = 0.0 if level.is_whole else _MARGIN
        return level.descend(start, _TOLERANCE, rival=self.optimum.loss * (1 + margin))


def _isolation(positions: Array) -> Array:
    """Return each archetype's squared distance from the hull of the others."""
    others = ~np.eye(len(positions), dtype=bool)
    return np.concatenate(
        [solve_usage(positions[~mask], positions[mask]).residuals for mask in others]
    )


def _contenders(optima: list[Optimum]) -> list[Optimum]:
    """Keep the best optimum and the distinct ones close behind it."""
    best, *rest = sorted(optima, key=lambda optimum: optimum.loss)
    kept = [best]
    resolution = 0.03 * np.sort(np.sum(best.positions**2, axis=1))[len(best.positions) // 2]
    for optimum in rest:
        if optimum.loss > best.loss * (1 + _MARGIN) or len(kept) > len(best.positions):
            break
        if all(_mismatch(optimum.positions, other.positions) > resolution for other in kept):
            kept.append(optimum)
    return kept


def _mismatch(left: Array, right: Array) -> float:
    """Return the largest squared distance from an archetype to the other set's nearest."""
    distances = np.square(left[:, None] - right).sum(axis=2)
    return float(max(distances.min(axis=0).max(), distances.min(axis=1).max()))
