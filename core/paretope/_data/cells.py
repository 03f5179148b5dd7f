"""Cells in an embedding, read block by block."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from paretope._types import Array, read_only
from paretope.errors import InputError
from paretope.toolkit.jit import kernel
from paretope.toolkit.threads import parallel_map

Result = TypeVar("Result")

_BLOCK_ROWS = 16_384  # fixed, so that sums do not depend on the number of threads


class Block(NamedTuple):
    """Consecutive cells: their place among all cells, their coordinates and their weights."""

    rows: slice
    values: Array
    weights: Array


class Cells:
    """A read-only cells × dimensions matrix, with a weight for each cell.

    `values` is anything with a shape that gives its rows when sliced. `map` and `take` never
    load more than a few blocks of it.
    """

    def __init__(self, values: Any, weights: Array | None = None) -> None:
        self._values = values
        self.n_cells, self.n_dims = (int(size) for size in values.shape)
        self.weighted = weights is not None
        self.weights = read_only(np.ones(self.n_cells) if weights is None else weights, np.float64)

    def __len__(self) -> int:
        return self.n_cells

    def map(self, function: Callable[[Block], Result]) -> list[Result]:
        """Return `function` of each block, in order. Blocks run on several threads."""

        def visit(start: int) -> Result:
            rows = slice(start, min(start + _BLOCK_ROWS, self.n_cells))
            return function(Block(rows, _as_floats(self._values[rows]), self.weights[rows]))

        return parallel_map(visit, range(0, self.n_cells, _BLOCK_ROWS))

    def take(self, rows: Array) -> Array:
        """Return a float64 copy of the given cells."""
        return np.ascontiguousarray(self._values[np.asarray(rows)], dtype=np.float64)

    def load(self) -> Array:
        """Return all cells as one read-only array, for algorithms that need them in memory."""
        return _as_floats(self._values[:])

    def subset(self, rows: Array, weights: Array | None = None) -> "Cells":
        """Return the given cells, with new weights or their own."""
        if weights is None and self.weighted:
            weights = self.weights[rows]
        return Cells(_as_floats(self._values[rows]), weights)

    def reweighted(self, weights: Array) -> "Cells":
        """Return the same cells with other weights."""
        return Cells(self._values, weights)

    def same_rows_as(self, other: "Cells") -> bool:
        """Say whether `other` is these cells, perhaps reweighted."""
        return self._values is other._values

    @cached_property
    def mean(self) -> Array:
        """The weighted mean."""
        sums = self.map(lambda block: _weighted_sum(block.values, block.weights))
        mean = np.sum(sums, axis=0) / self.weights.sum()
        if not np.isfinite(mean).all():
            self.require_finite()
        return read_only(mean)

    @cached_property
    def spread(self) -> Array:
        """Each cell's squared distance from the mean."""
        return read_only(self.squared_distances(self.mean))

    @cached_property
    def total(self) -> float:
        """The weighted sum of squares about the mean."""
        return self.weighted_sum(self.spread)

    @cached_property
    def covariance(self) -> Array:
        """The weighted D × D covariance, with the sum of the weights as its divisor."""
        mean = self.mean

        def scatter(block: Block) -> Array:
            centred = block.values - mean
            return (centred.T * block.weights) @ centred

        return read_only(np.sum(self.map(scatter), axis=0) / self.weights.sum())

    @cached_property
    def principal_axes(self) -> tuple[Array, Array]:
        """The variances in falling order, and their axes as columns."""
        variances, axes = np.linalg.eigh(self.covariance)
        return read_only(variances[::-1]), read_only(axes[:, ::-1])

    def r2(self, rss: float) -> float:
        """Return the share of `total` that a fit with this residual sum of squares explains."""
        return 1 - rss / self.total if self.total > 0 else float(rss == 0)

    def weighted_sum(self, per_cell: Array) -> float:
        """Return the weighted sum of one value a cell."""
        # A BLAS dot product would round differently for each number of threads.
        return float(np.einsum("i,i", self.weights, per_cell))

    def squared_distances(self, point: Array) -> Array:
        """Return each cell's squared distance from `point`."""
        point, distances = read_only(point, np.float64), np.empty(self.n_cells)
        self.map(lambda block: _squared_distances(block.values, point, distances[block.rows]))
        return distances

    def fingerprints(self) -> Array:
        """Return a 64-bit hash of each cell's coordinates."""
        return np.concatenate(self.map(lambda block: _fingerprints(block.values)))

    def require_finite(self, among: Array | bool = True, names: Any = None) -> None:
        """Raise an `InputError` if a cell has a missing or infinite coordinate."""
        bad = among & ~np.isfinite(self.squared_distances(np.zeros(self.n_dims)))
        if bad.any():
            name = "" if names is None else f" ({names[bad.argmax()]})"
            raise InputError(
                f"{np.count_nonzero(bad):,} of {self.n_cells:,} cells have NaN or infinity in the "
                f"embedding; the first is row {bad.argmax()}{name}. Remove those cells."
            )


def _as_floats(values: Any) -> Array:
    values = np.asarray(values)
    return read_only(values, np.float32 if values.dtype == np.float32 else np.float64)


@kernel
def _weighted_sum(values: Array, weights: Array) -> Array:
    sums = np.zeros(values.shape[1])
    for cell in range(len(values)):
        weight = weights[cell]
        for dim in range(len(sums)):
            sums[dim] += weight * values[cell, dim]
    return sums


@kernel
def _squared_distances(values: Array, point: Array, out: Array) -> None:
    for cell in range(len(values)):
        distance = 0.0
        for dim in range(len(point)):
            distance += (values[cell, dim] - point[dim]) ** 2
        out[cell] = distance


@kernel
def _fingerprints(values: Array) -> Array:
    hashes = np.empty(len(values), np.int64)
    for cell in range(len(values)):
        state = np.int64(0)
        for dim in range(values.shape[1]):
            # Adding zero turns -0.0 into 0.0. The multiplier is an odd 64-bit constant.
            bits = np.float64(values[cell, dim] + 0.0).view(np.int64)
            state = (state ^ bits ^ bits >> 32) * 0x2545F4914F6CDD1D + 1
            state ^= state >> 29
        hashes[cell] = state
    return hashes
