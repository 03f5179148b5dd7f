"""Whether each archetype of a fit is found again in halves of the cells, and is distinct."""

from functools import cached_property
from math import ceil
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
_WIDTH = 24  # components learnt at once, which serve most numbers of archetypes
_SWAPS = 3  # places that a component may fall back in a half, behind others of like variance
_STARTS = 4  # badly fitted cells that are tried as one more archetype
_FAR = 3  # standard deviations
_SEED = 0  # fixed, so that the answer depends on the data alone
_SAME = 0.02  # of a polytope's radius: archetypes that are nearer than this are the same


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
        quarters = _quarters(self._points[:, : self.sample.n_signal or None])
        pairs = [np.isin(quarters, (0, other)) for other in (1, 2, 3)]
        self._rows = [np.flatnonzero(side) for pair in pairs for side in (pair, ~pair)]
        self._levels: list[Level] = basis.memory.setdefault(Level, [])
        self._best: dict[int, Array] = basis.memory.setdefault(Halves.level, {})

    def level(self, k: int) -> Level:
        """Return the sample's best polytope of `k` archetypes."""
        if k not in self._best:
            self._best[k] = self._fitted(self._cells(k), k, None)
        return self.judge(self._best[k][canonical_order(self._best[k], self._cells(k))])

    def grown(self, coarser: Level) -> Level:
        """Return a polytope of one more archetype. It is quick to find, and mostly the best."""
        usage = self.usage(coarser.positions)
        k = usage.shape[1] + 1
        cells, kept = self._cells(k), pair_up(-usage.T)
        points = cells.load()
        misfit = self._weights * np.sum(
            (points - usage @ np.linalg.lstsq(usage, points)[0]) ** 2, 1
        )
        # A draw in proportion to the squared misfit, which cannot fail where that is zero.
        urgency = misfit**2 / np.random.default_rng(k).exponential(size=len(misfit))
        urgency[kept] = -1
        trials = parallel_map(
            lambda row: self._fitted(cells, k, np.append(kept, row)), np.argsort(-urgency)[:_STARTS]
        )
        best = min(trials, key=lambda each: self._weights @ solve_usage(points, each).residuals)
        return self.judge(best[canonical_order(best, cells)])

    def judge(self, positions: Array) -> Level:
        """Return the evidence for a polytope that was fitted in the usual dimensions for its K."""
        radius = np.sqrt(positions.var(axis=0).sum())
        for known in self._levels:
            if known.positions.shape == positions.shape:
                gaps = np.linalg.norm(positions[:, None] - known.positions, axis=2)
                order = pair_up(gaps)
                if gaps[np.arange(len(order)), order].max() <= _SAME * radius:
                    return Level(positions, known.replication[order], known.distinctness[order])
        self._levels.append(self._judged(positions))
        return self._levels[-1]

    def usage(self, positions: Array) -> Array:
        """Return the sample's usages of a polytope."""
        return solve_usage(self._points[:, self.sample.dims(len(positions))], positions).usage

    def _cells(self, k: int) -> Cells:
        return Cells(self._points[:, self.sample.dims(k)], self._weights)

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

    def _embeddings(self, n_dims: int) -> list[Array | None]:
        """Return all cells on each half's own first axes, or None for a half that has none."""
        memory, width = self.sample.memory, _WIDTH * ceil(n_dims / _WIDTH)
        if (Halves, width) not in memory:
            found: list[Array | None] = [None] * len(self._rows)
            if (expression := self._expression) is not None:
                with single_threaded_blas():
                    relearn = self.sample.relearn
                    found = parallel_map(lambda own: relearn(expression, own, width), self._rows)
            memory[Halves, width] = found
        return [None if each is None else each[:, :n_dims] for each in memory[Halves, width]]

    def _replication(self, usage: Array) -> Array:
        """Return, for each archetype, the median agreement of two halves' usages of all cells.

        Each half starts from its own purest cells, and converges. That asks whether this very fit
        holds in both. Free searches would ask whether both prefer it, and fail whenever two real
        archetypes are of equal worth.
        """
        k = usage.shape[1]
        dims = self.sample.dims(k)
        common = self._points[:, dims]

        def in_half(half: tuple[Array, Array | None]) -> Array:
            rows, own = half
            points = common
            if own is not None:
                # Of the half's own axes, the span that is most like the common ones'.
                overlap = own[rows].T @ (self._weights[rows, None] * common[rows])
                points = own @ np.linalg.svd(overlap, full_matrices=False)[0].astype(own.dtype)
            cells = Cells(points[rows], self._weights[rows])
            found = solve_usage(points, self._fitted(cells, k, pair_up(-usage[rows].T))).usage
            return found[:, pair_up(-correlations(usage, found))]

        halves = zip(self._rows, self._embeddings(max(dims) + 1 + _SWAPS), strict=True)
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


def _quarters(points: Array) -> Array:
    """Deal the cells into quarters at random, but evenly those that lie far out on the same axis.

    Otherwise chance would often leave one half with too few cells of a rare type.
    """
    distances = np.abs(points - points.mean(axis=0)) / (points.std(axis=0) + 1e-30)
    axes = np.where(distances.max(axis=1) > _FAR, distances.argmax(axis=1), -1)
    order = np.lexsort((np.random.default_rng(_SEED).random(len(points)), axes))
    return np.argsort(order) % 4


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
