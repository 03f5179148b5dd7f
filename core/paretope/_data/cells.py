"""Cells in an embedding, read block by block."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from paretope._data.blocks import Blocks
from paretope._data.scratch import joined
from paretope._data.source import Source
from paretope._types import Array, read_only
from paretope.errors import InputError
from paretope.toolkit.jit import kernel

Result = TypeVar("Result")

BLOCK_ROWS = 16_384
_ONES = read_only(np.ones(BLOCK_ROWS))


class Block(NamedTuple):
    """Consecutive cells: their place among all cells, their coordinates and their weights."""

    rows: slice
    """These are the cells' rows among all cells."""
    values: Array
    """These are their coordinates, as cells × dimensions."""
    weights: Array
    """These are their weights."""

    def squared_distances(self, point: Array) -> Array:
        """Return each cell's squared distance from `point`."""
        return _squared_distances(self.values, read_only(point, np.float64))

    def weighted_sum(self, per_cell: Array) -> float:
        """Return the weighted sum of one value a cell."""
        # A BLAS dot product would round differently for each number of threads.
        return float(np.einsum("i,i", self.weights, per_cell))


class Cells:
    """A read-only cells × dimensions matrix, with a weight for each cell.

    `map` runs a function on this process's threads. `collect`, `stack` and `sum` may run it on dask
    workers, so there it must only return values; their further arguments are arrays with a row a
    cell, of which it gets the block's part.

    Args:
        values: A numpy, zarr or dask array.
        weights: A weight for each cell. By default each is 1.

    Example:
        >>> pt.plugins.Cells(np.eye(3)).stack(lambda block: block.values.sum(axis=1))
        array([1., 1., 1.])
    """

    def __init__(self, values: Any, weights: Array | None = None) -> None:
        if not isinstance(values, Blocks):
            values = Blocks(values if isinstance(values, Source) else Source.of(values), BLOCK_ROWS)
        self._blocks = self._origin = values
        self._keeps = False
        self.n_cells, self.n_dims = values.source.shape
        self.weighted = weights is not None
        self._weights = [] if weights is None else [read_only(weights, np.float64)]

    def __len__(self) -> int:
        return self.n_cells

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_blocks": self._origin}  # a worker reads the store for itself

    @property
    def on_disk(self) -> bool:
        """Whether the cells may be more than memory holds."""
        return self._origin.source.on_disk

    @property
    def dtype(self) -> type:
        """The type of a block's values."""
        return np.float32 if self._origin.source.array.dtype == np.float32 else np.float64

    def kept(self) -> "Cells":
        """Return these cells for many passes: a store is then decoded only once."""
        twin = self._like(self._weights[0] if self.weighted else None)
        twin._keeps = True
        return twin

    def map(self, function: Callable[[Block], Result]) -> list[Result]:
        """Return `function` of each block, in order. Blocks run on several threads."""
        return list(self._ready().here(partial(_visit, function, self.weighted), self._weights))

    def collect(self, function: Callable[..., Result], *per_cell: Array) -> list[Result]:
        """Return `function` of each block, in order, from wherever the blocks lie."""
        return list(self._stream(function, per_cell))

    def stack(self, function: Callable[..., Array], *per_cell: Array) -> Array:
        """Return the rows that `function` gives for each block as one array."""
        return joined(self._stream(function, per_cell), self.n_cells, spill=self.on_disk)

    def sum(self, function: Callable[..., Any], *per_cell: Array) -> Any:
        """Return the sum of `function` over the blocks."""
        return sum(self._stream(function, per_cell))

    def take(self, rows: Array) -> Array:
        """Return a float64 copy of the given cells."""
        rows, blocks = np.asarray(rows), self._ready()
        if blocks.client is None or len(rows) == 0:
            return np.array(_as_floats(blocks.source.part(rows).read()), np.float64)
        wanted, places = np.unique(rows, return_inverse=True)

        def pick(block: Block) -> Array:
            first, stop = np.searchsorted(wanted, [block.rows.start, block.rows.stop])
            return block.values[wanted[first:stop] - block.rows.start]

        return np.concatenate(self.collect(pick), dtype=np.float64)[places]

    def load(self) -> Array:
        """Return all cells as one read-only array, which for large on-disk cells is a file's."""
        source = self._ready().source
        if source.on_disk and not _is_ready(source):
            return read_only(self.stack(lambda block: block.values))
        return _as_floats(source.read())

    def subset(self, rows: Array, weights: Array | None = None) -> "Cells":
        """Return the given cells, with new weights or their own."""
        rows = np.asarray(rows)
        if weights is None and self.weighted:
            weights = self.weights[rows]
        if not self.on_disk:
            return Cells(_as_floats(self._ready().source.part(rows).read()), weights)
        if len(rows) <= 4 * BLOCK_ROWS and rows.dtype != bool:
            return Cells(self.take(rows), weights)
        cells = Cells(self._blocks.source.part(rows), weights)
        cells._origin, cells._keeps = (
            Blocks(self._origin.source.part(rows), BLOCK_ROWS),
            self._keeps,
        )
        return cells

    def reweighted(self, weights: Array) -> "Cells":
        """Return the same cells with other weights."""
        self._ready()
        return self._like(weights)

    def unweighted(self) -> "Cells":
        """Return the same cells, each with a weight of one."""
        return self._like(None) if self.weighted else self

    def same_rows_as(self, other: "Cells") -> bool:
        """Say whether `other` is these cells, perhaps reweighted."""
        return self._origin is other._origin

    @cached_property
    def weights(self) -> Array:
        """Each cell's weight."""
        return self._weights[0] if self.weighted else read_only(np.ones(self.n_cells))

    @cached_property
    def total_weight(self) -> float:
        """The sum of the weights."""
        return float(self.weights.sum() if self.weighted else self.n_cells)

    @cached_property
    def mean(self) -> Array:
        """The weighted mean."""
        mean = self.sum(lambda block: _weighted_sum(block.values, block.weights))
        if not np.isfinite(mean).all():
            self.require_finite()
        return read_only(mean / self.total_weight)

    @cached_property
    def spread(self) -> Array:
        """Each cell's squared distance from the mean."""
        return read_only(self.squared_distances(self.mean))

    @cached_property
    def block_totals(self) -> Array:
        """Each block's weight, and its weighted sum of squares about the mean."""
        mean = self.mean
        return np.array(
            self.collect(lambda b: (b.weights.sum(), b.weighted_sum(b.squared_distances(mean))))
        )

    @cached_property
    def total(self) -> float:
        """The weighted sum of squares about the mean."""
        return float(self.block_totals[:, 1].sum())

    @cached_property
    def covariance(self) -> Array:
        """The weighted D × D covariance, with the sum of the weights as its divisor."""
        mean = self.mean

        def scatter(block: Block) -> Array:
            centred = block.values - mean
            return (centred.T * block.weights) @ centred

        return read_only(self.sum(scatter) / self.total_weight)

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
        return float(np.einsum("i,i", self.weights, per_cell))

    def squared_distances(self, point: Array) -> Array:
        """Return each cell's squared distance from `point`."""
        return self.stack(lambda block: block.squared_distances(point))

    def fingerprints(self, salt: int = 0) -> Array:
        """Return a 64-bit hash of each cell's coordinates, mixed with `salt`."""
        return self.stack(lambda block: _fingerprints(block.values) ^ salt)

    def has_fingerprints(self, stored: Source, salt: int = 0) -> bool:
        """Say whether each cell's hash, mixed with `salt`, is the one in a column of `stored`."""
        found = self._stream(lambda block: _fingerprints(block.values) ^ salt, ())
        expected = Blocks(stored, BLOCK_ROWS).here(lambda _, values: values[:, 0].copy())
        return all(map(np.array_equal, found, expected))

    def require_finite(self, name_of: Callable[[int], str] = "row {}".format) -> None:
        """Raise an `InputError` if a cell has a missing or infinite coordinate."""
        origin = np.zeros(self.n_dims)

        def bad_rows(block: Block) -> Array:
            return block.rows.start + np.flatnonzero(~np.isfinite(block.squared_distances(origin)))

        if len(bad := np.concatenate(self.collect(bad_rows))):
            raise InputError(
                f"{len(bad):,} of {self.n_cells:,} cells have NaN or infinity in the "
                f"embedding; the first is {name_of(int(bad[0]))}. Remove those cells."
            )

    def _like(self, weights: Array | None) -> "Cells":
        twin = Cells(self._blocks, weights)
        twin._origin, twin._keeps = self._origin, self._keeps
        return twin

    def _ready(self) -> Blocks:
        """Return the blocks, copied first if they are `kept` and no worker holds them."""
        blocks = self._blocks
        if self._keeps and not _is_ready(blocks.source) and blocks.client is None:
            parts = blocks.here(lambda _, values: _as_floats(values))
            copy = joined(parts, self.n_cells, spill=self.on_disk)
            self._blocks = blocks = Blocks(Source.of(copy), BLOCK_ROWS)
        return blocks

    def _stream(self, function: Callable[..., Any], per_cell: tuple[Array, ...]) -> Any:
        visit = partial(_visit, function, self.weighted)
        return self._ready().anywhere(visit, [*self._weights, *per_cell])


def _is_ready(source: Source) -> bool:
    """Say whether a block of `source` is a view of floats, which costs nothing to read."""
    array = source.array
    return (
        isinstance(array, np.ndarray)
        and array.flags.c_contiguous
        and array.dtype in (np.float32, np.float64)
        and isinstance(source.rows, range)
        and source.columns is None
    )


def _visit(
    function: Callable[..., Result], weighted: bool, rows: slice, values: Any, *per_cell: Array
) -> Result:
    weights = read_only(per_cell[0]) if weighted else _ONES[: values.shape[0]]
    return function(Block(rows, _as_floats(values), weights), *per_cell[weighted:])


def _as_floats(values: Any) -> Array:
    values = values.toarray() if sparse.issparse(values) else np.asarray(values)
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
def _squared_distances(values: Array, point: Array) -> Array:
    out = np.empty(len(values))
    for cell in range(len(values)):
        distance = 0.0
        for dim in range(len(point)):
            distance += (values[cell, dim] - point[dim]) ** 2
        out[cell] = distance
    return out


@kernel
def _fingerprints(values: Array) -> Array:
    hashes = np.zeros(len(values), np.int64)
    # Each step of a hash waits for the one before, so many cells take their steps together.
    for first in range(0, len(values), 64):
        own, states = values[first : first + 64], hashes[first : first + 64]
        for dim in range(values.shape[1]):
            for cell in range(len(own)):
                # Adding zero turns -0.0 into 0.0. The multiplier is an odd 64-bit constant.
                bits = np.float64(own[cell, dim] + 0.0).view(np.int64)
                state = (states[cell] ^ bits ^ bits >> 32) * 0x2545F4914F6CDD1D + 1
                states[cell] = state ^ state >> 29
    return hashes
