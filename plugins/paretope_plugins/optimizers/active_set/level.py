"""A sample of the cells, with the pool of cells that archetypes may be mixtures of."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from paretope.plugins import Problem, Solution, Support
from paretope.toolkit import Array, read_only
from paretope.toolkit.lanes import padded
from paretope.toolkit.sampling import Sample, importance_sample
from paretope_plugins.optimizers.active_set import kernels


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
    """All coordinates are measured from the cells' mean, and weights from their sum of squares."""

    problem: Problem
    cells: Array
    weights: Array
    pool_rows: Array
    pool: Array

    @classmethod
    def sample(cls, problem: Problem, size: int, rng: np.random.Generator) -> "Level":
        """Return a sample whose pool is the start's cells, then its own."""
        rows, weights = _draw(problem, size, rng)
        cells = problem.cells.take(rows) - problem.cells.mean
        pool_rows = np.concatenate([problem.start.rows, rows])
        return cls(problem, cells, weights / problem.cells.total, pool_rows, _pool(problem, pool_rows))

    @property
    def is_whole(self) -> bool:
        """Whether the sample is all cells."""
        return len(self.cells) == len(self.problem.cells)

    def resampled(self, size: int, rng: np.random.Generator) -> "Level":
        """Return another sample with the same pool."""
        rows, weights = _draw(self.problem, size, rng)
        cells = self.problem.cells
        return replace(self, cells=cells.take(rows) - cells.mean, weights=weights / cells.total)

    def with_pool(self, rows: Array) -> "Level":
        """Return this level with `rows` added at the end of its pool."""
        new = np.setdiff1d(rows, self.pool_rows)
        pool = padded(np.concatenate([self.pool, _pool(self.problem, new)]))
        return replace(self, pool_rows=np.concatenate([self.pool_rows, new]), pool=pool)

    def start(self, support: Support) -> Mixtures:
        """Return the problem's start, whose cells lead the pool."""
        k, sizes = self.problem.n_archetypes, np.bincount(support.archetypes)
        # A point of the hull needs at most D + 1 cells; one more place holds a cell that enters.
        places = max(min(self.cells.shape[1] + 2, len(self.problem.cells)), sizes.max())
        members, shares = np.zeros((k, places), np.int64), np.zeros((k, places))
        for archetype, size in enumerate(sizes):
            members[archetype, :size] = np.flatnonzero(support.archetypes == archetype)
            shares[archetype, :size] = support.shares[members[archetype, :size]]
        return Mixtures(members, shares, sizes)

    def descend(
        self,
        start: Mixtures,
        tolerance: float,
        rival: float = np.inf,
        correction: Correction | None = None,
    ) -> Optimum:
        """Converge from `start`, or give up once the loss cannot plausibly reach `rival`."""
        mixtures = start.copy()
        correction = correction or self._no_correction
        loss, positions, normals = kernels.descend(
            self.cells, self.weights, self.pool, *mixtures, *correction, tolerance, rival
        )
        return Optimum(loss, positions[:, : self.cells.shape[1]].copy(), mixtures, normals)

    def sums(self, point: Optimum) -> tuple[Array, Array]:
        """Return AᵀWA and XᵀWA of the sample, as lane matrices."""
        inputs = read_only(self.cells), read_only(self.weights), 0, read_only(np.zeros(len(point.normals)))
        return kernels.survey(*inputs, point.positions, point.normals)[:2]

    def solution(self, optimum: Optimum) -> Solution:
        """Return an optimum in the problem's own terms."""
        members, shares, sizes = optimum.mixtures
        archetypes, places = np.nonzero(np.arange(members.shape[1]) < sizes[:, None])
        rows = self.pool_rows[members[archetypes, places]]
        support = Support(archetypes, rows, shares[archetypes, places])
        return Solution(optimum.positions + self.problem.cells.mean, support)

    @cached_property
    def _no_correction(self) -> Correction:
        k, n_dims = self.problem.n_archetypes, self.cells.shape[1]
        own = float(np.einsum("i,ij,ij", self.weights, self.cells, self.cells))
        return Correction(own, padded(np.zeros((k, k))), padded(np.zeros((n_dims, k))))


def _draw(problem: Problem, size: int, rng: np.random.Generator) -> Sample:
    cells = problem.cells
    if len(cells) <= 1.5 * size:
        return Sample(np.arange(len(cells)), cells.weights)
    return importance_sample(cells, size, 0.5, rng)


def _pool(problem: Problem, rows: Array) -> Array:
    # The centre is inside the hull, so the hull scaled by 1 + delta holds every smaller scale.
    points = problem.cells.take(rows)
    if problem.delta:
        points += problem.delta * (points - problem.centre)
    return padded(points - problem.cells.mean)
