"""Whether each archetype of a fit is found again in halves of the cells, and is distinct."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from paretope.plugins import (
    Basis,
    Cells,
    Context,
    Expression,
    Initializer,
    Optimizer,
    Problem,
    create,
)
from paretope.toolkit import Array
from paretope.toolkit.counts import Counts, eligible_genes, pure_profiles
from paretope.toolkit.matching import canonical_order, correlations, pair_up
from paretope.toolkit.threads import parallel_map, single_threaded_blas
from paretope.toolkit.usage import solve_usage

_NEAREST = 0.1  # a relative change of counts; two ends that only depth parts differ by less
_MIN_WIDTH = 16  # components learnt at once, which serve most numbers of archetypes


class Level(NamedTuple):
    """A polytope, with the evidence for each of its archetypes. It is NaN for too few cells."""

    positions: Array
    replication: Array
    distinctness: Array


class Halves:
    """The three ways to pair four quarters of a sample. The quarters are the same on each call."""

    def __init__(self, basis: Basis, context: Context) -> None:
        self.sample, self._context = basis.sample, context
        self._points, self._weights = self.sample.cells.load(), self.sample.cells.weights
        self._quarters = np.random.default_rng(0).permutation(len(self._points)) % 4
        pairs = [np.isin(self._quarters, (0, other)) for other in (1, 2, 3)]
        self._rows = [np.flatnonzero(side) for pair in pairs for side in (pair, ~pair)]
        self._levels: dict[int, Level] = basis.memory.setdefault(Level, {})

    def level(self, k: int) -> Level:
        """Return the sample's best polytope of `k` archetypes."""
        if k not in self._levels:
            cells = Cells(self._points[:, self.sample.dims(k)], self._weights)
            positions = self._fitted(cells, k, None)
            self._levels[k] = self._judged(positions[canonical_order(positions, cells)])
        return self._levels[k]

    def judge(self, positions: Array) -> Level:
        """Return the evidence for a polytope that was fitted in the usual dimensions for its K."""
        if (known := self._levels.get(len(positions))) is not None:
            gaps = np.linalg.norm(positions[:, None] - known.positions, axis=2)
            order = pair_up(gaps)
            if gaps[np.arange(len(order)), order].max() < 0.02 * positions.std() * np.sqrt(
                positions.shape[1]
            ):
                return Level(positions, known.replication[order], known.distinctness[order])
        return self._judged(positions)

    def usage(self, positions: Array) -> Array:
        """Return the sample's usages of a polytope."""
        return solve_usage(self._points[:, self.sample.dims(len(positions))], positions).usage

    def _judged(self, positions: Array) -> Level:
        k = len(positions)
        if k == 1 or min(map(len, self._rows)) < 2 * k:
            return Level(positions, np.full(k, np.nan), np.full(k, np.nan))
        usage = self.usage(positions)
        return Level(positions, self._replication(usage), self._distinctness(positions, usage))

    def _fitted(self, cells: Cells, k: int, start: Array | None) -> Array:
        """Return the best positions or, from the rows `start`, the nearest optimum."""
        context = Context(np.random.default_rng(k), self._context.cancel, quiet=True)
        context.check()
        solver = create(Optimizer, "paretope:active_set", tolerance=1e-5, effort=int(start is None))
        if start is None:
            start = create(Initializer, "paretope:aa++").initialize(cells, k, context)
        positions = solver.optimize(Problem(cells, start, cells.mean), context).positions
        assert positions is not None
        return positions

    def _embeddings(self, dims: list[int]) -> list[Array]:
        """Return all cells in each half's own embedding, or in the common one if it has none."""
        memory = self.sample.memory
        if memory.get(Halves, (0,))[0] <= dims[-1]:
            width = min(max(2 * dims[-1], _MIN_WIDTH), self._points.shape[1])
            found: list[Array | None] = [None] * len(self._rows)
            if (expression := self._expression) is not None:
                with single_threaded_blas():
                    relearn = self.sample.relearn
                    found = parallel_map(lambda own: relearn(expression, own, width), self._rows)
            memory[Halves] = width, found
        own = (self._points if each is None else each for each in memory[Halves][1])
        return [each[:, [dim for dim in dims if dim < each.shape[1]]] for each in own]

    def _replication(self, usage: Array) -> Array:
        """Return, for each archetype, the median agreement of two halves' usages of all cells.

        Each half starts from its own purest cells, and converges. That asks whether this very fit
        holds in both. Free searches would ask whether both prefer it, and fail whenever two real
        archetypes are of equal worth.
        """
        k = usage.shape[1]

        def in_half(half: tuple[Array, Array]) -> Array:
            rows, points = half
            cells = Cells(points[rows], self._weights[rows])
            found = solve_usage(points, self._fitted(cells, k, pair_up(-usage[rows].T))).usage
            return found[:, pair_up(-correlations(usage, found))]

        halves = zip(self._rows, self._embeddings(self.sample.dims(k)), strict=True)
        usages = parallel_map(in_half, halves)
        return np.median(list(map(_agreement, usages[::2], usages[1::2])), axis=0)

    @cached_property
    def _normalised(self) -> Counts | None:
        expression = self.sample.expression
        return None if expression is None else Counts.of(expression, eligible_genes(expression))

    @property
    def _expression(self) -> Expression | None:
        return self._normalised.expression if self._normalised else self.sample.expression

    @cached_property
    def _counts(self) -> list[sparse.csr_array] | None:
        if self._normalised is None:
            return None
        counts = self._normalised.load()
        return [counts[rows] for rows in self._rows[:2]]

    def _distinctness(self, positions: Array, usage: Array) -> Array:
        """Return each archetype's distance from the others' mixtures, over that from the nearest.

        The bend of the logarithm, shallow cells and doublets all make corners that replicate. In
        the counts, though, they are mixtures of other archetypes. The distances are products of
        two halves' differences, to which noise adds nothing.
        """
        left = right = positions
        if self._counts is not None:
            sides = zip(self._counts, self._rows, strict=False)
            left, right = parallel_map(lambda each: pure_profiles(each[0], usage[each[1]]).T, sides)
            deviation = np.sqrt((left + right).max(axis=0) / 2 + 1e-5)
            left, right = left / deviation, right / deviation
        points, ratios = np.transpose(np.linalg.qr((left + right).T, mode="r")), []
        for own, others in enumerate(~np.eye(len(points), dtype=bool)):
            mixture = solve_usage(points[[own]], points[others]).usage[0]
            to_hull = (left[own] - mixture @ left[others]) @ (right[own] - mixture @ right[others])
            to_nearest = np.sum((left[own] - left[others]) * (right[own] - right[others]), 1).min()
            to_nearest = to_nearest if self._counts is None else max(to_nearest, _NEAREST**2)
            ratios.append(np.sqrt(to_hull / to_nearest) if min(to_hull, to_nearest) > 0 else 0.0)
        return np.array(ratios)


def _agreement(left: Array, right: Array) -> Array:
    """Return each archetype's lowest correlation: of its usage, or its lead over another archetype.

    Any two parts of one distinct type have correlated usages. Their difference shows whether both
    fits cut the type in the same way.
    """
    k = left.shape[1]
    left, right = left - left.mean(axis=0), right - right.mean(axis=0)

    def contrasts(a: Array, b: Array) -> Array:
        products = a.T @ b
        own = products.diagonal()
        return own[:, None] + own - products - products.T + np.eye(k) * own

    spread = np.sqrt((contrasts(left, left) * contrasts(right, right)).clip(min=0))
    return np.min(contrasts(left, right) / np.where(spread > 0, spread, np.inf), axis=1)
