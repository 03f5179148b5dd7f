"""A sample of the cells, with the pool of cells that archetypes may be mixtures of."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from paretope.plugins import Problem, Solution, Support
from paretope.toolkit import Array, read_only
from paretope.toolkit.lanes import padded
from paretope.toolkit.sampling import Sample, highest, importance_sample
from paretope.toolkit.usage import usage_solver
from paretope_plugins.optimizers.active_set import kernels

_N_OUTLIERS = 64


class Mixtures(NamedTuple):
    """Archetype k mixes the pool's rows `members[k, :sizes[k]]`, by `shares`."""

    members: Array
    shares: Array
    sizes: Array

    def copy(self) -> "Mixtures":
        """Return a copy that a descent may change."""
        return Mixtures(self.members.copy(), self.shares.copy(), self.sizes.copy())


class Optimum(NamedTuple):
    """Where a descent ended. The loss is 1 − R²."""

    loss: float
    positions: Array
    mixtures: Mixtures
    normals: Array  # D × K: the directions in which the hull holds the archetypes back


class Correction(NamedTuple):
    """A quadratic added to a sample's loss, in the form of the usage pass's sums."""

    constant: float
    gram: Array
    cross: Array


@dataclass(frozen=True)
class Level:
    """Coordinates are measured from the cells' mean; weights, against their sum of squares."""

    problem: Problem
    outliers: Array  # rows of the most distant cells; an archetype can rest on those
    cells: Array
    weights: Array
    is_whole: bool
    pool_rows: Array
    pool: Array

    @classmethod
    def sample(cls, problem: Problem, size: int, rng: np.random.Generator) -> "Level":
        """Return a sample whose pool is the start's cells, then its own."""
        rows, nothing, mean = problem.start, np.empty(0), problem.cells.mean
        far = highest(problem.cells, lambda block: block.squared_distances(mean), _N_OUTLIERS)
        empty = cls(problem, far, nothing, nothing, False, rows, _points(problem, rows))
        return empty.resampled(size, rng, extend_pool=True)

    def resampled(self, size: int, rng: np.random.Generator, *, extend_pool: bool) -> "Level":
        """Return a new sample, or all cells where they are hardly more.

        With `extend_pool`, its cells become the pool's last rows.
        """
        if self.is_whole:
            return self
        cells = self.problem.cells
        is_whole = len(cells) <= 1.5 * size
        rows, weights = (
            (np.arange(len(cells)), cells.weights) if is_whole else self._draw(size, rng)
        )
        values = cells.take(rows) - cells.mean
        level = replace(self, cells=values, weights=weights / cells.total, is_whole=is_whole)
        return level.with_pool(rows) if extend_pool else level

    def focused(self, point: Optimum, rng: np.random.Generator) -> "Level":
        """Return a sample of the same size, drawn mostly from the cells that `point` fits badly."""
        cells = self.problem.cells
        solve = usage_solver(point.positions + cells.mean, cells.n_dims)
        rows, weights = importance_sample(
            cells, len(self.cells), 0.2, rng, lambda block: solve(block.values).residuals
        )
        return replace(self, cells=cells.take(rows) - cells.mean, weights=weights / cells.total)

    def with_pool(self, rows: Array) -> "Level":
        """Return this level with `rows` added at the end of its pool."""
        pool = np.concatenate([self.pool, _points(self.problem, rows)])
        return replace(self, pool_rows=np.concatenate([self.pool_rows, rows]), pool=pool)

    def start(self) -> Mixtures:
        """Return the problem's start, whose cells lead the pool."""
        k = self.problem.n_archetypes
        # A point of the hull needs at most D + 1 cells; one more place holds a cell that enters.
        shape = k, min(self.cells.shape[1] + 2, len(self.problem.cells))
        members, shares = np.zeros(shape, np.int64), np.zeros(shape)
        members[:, 0], shares[:, 0] = np.arange(k), 1.0
        return Mixtures(members, shares, np.ones(k, np.int64))

    def descend(
        self,
        start: Mixtures,
        tolerance: float,
        *,
        rival: float = np.inf,
        known: Optimum | None = None,
        correction: Correction | None = None,
    ) -> Optimum:
        """Converge from `start`.

        Give up once the loss cannot plausibly reach `rival`, or the descent is back at `known`.
        """
        mixtures = start.copy()
        loss, positions, normals = kernels.descend(
            *(self.cells, self.weights, self.pool),
            *mixtures,
            *(correction or self._no_correction),
            tolerance,
            rival,
            *((known.loss, known.positions) if known else (np.inf, self.cells)),
        )
        return Optimum(loss, positions[:, : self.cells.shape[1]].copy(), mixtures, normals)

    def sums(self, point: Optimum) -> tuple[Array, Array]:
        """Return AᵀWA and XᵀWA of the sample, as lane matrices."""
        origin = read_only(np.zeros(self.cells.shape[1]))
        inputs = read_only(self.cells), read_only(self.weights), origin
        return kernels.survey(*inputs, point.positions, point.normals)[:2]

    def solution(self, optimum: Optimum) -> Solution:
        """Return an optimum in the problem's own terms."""
        members, shares, sizes = optimum.mixtures
        archetypes, places = np.nonzero(np.arange(members.shape[1]) < sizes[:, None])
        rows = self.pool_rows[members[archetypes, places]]
        support = Support(archetypes, rows, shares[archetypes, places])
        return Solution(optimum.positions + self.problem.cells.mean, support)

    def _draw(self, size: int, rng: np.random.Generator) -> Sample:
        """Return an importance sample, then the outliers with no weight, to be within reach."""
        rows, weights = importance_sample(self.problem.cells, size, 0.5, rng)
        return Sample(np.append(rows, self.outliers), np.pad(weights, (0, len(self.outliers))))

    @cached_property
    def _no_correction(self) -> Correction:
        k, n_dims = self.problem.n_archetypes, self.cells.shape[1]
        own = float(np.einsum("i,ij,ij", self.weights, self.cells, self.cells))
        return Correction(own, padded(np.zeros((k, k))), padded(np.zeros((n_dims, k))))


def _points(problem: Problem, rows: Array) -> Array:
    # The centre is inside the hull, so the hull scaled by 1 + delta holds every smaller scale.
    points = problem.cells.take(rows)
    if problem.delta:
        points += problem.delta * (points - problem.centre)
    return padded(points - problem.cells.mean)
