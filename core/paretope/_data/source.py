"""Rows of an array that lies in memory, on disk or in dask."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, cast

import numpy as np
import zarr
from anndata.io import sparse_dataset
from scipy import sparse

from paretope._data.held import require_unchanged
from paretope._data.scratch import is_mapped, release
from paretope._types import Array
from paretope.errors import InputError

_MIN_WINDOW = 16_384  # rows
_MAX_WINDOW = 1 << 25  # entries


@dataclass(frozen=True, eq=False)
class Source:
    """Some rows and columns of `array`, which gives its rows when sliced."""

    array: Any
    rows: Array | range
    columns: list[int] | None = None

    @classmethod
    def of(cls, array: Any, columns: list[int] | None = None) -> "Source":
        """Return all rows."""
        if is_dask(array) and np.isnan(array.shape).any():
            array = array.compute_chunk_sizes()
        everything = columns == list(range(array.shape[1])) if columns else True
        return cls(reopened(array), range(array.shape[0]), None if everything else columns)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and columns."""
        return len(self.rows), int(len(self.columns) if self.columns else self.array.shape[1])

    @property
    def is_lazy(self) -> bool:
        """Whether reading costs more than copying memory."""
        return not (isinstance(self.array, np.ndarray) or sparse.issparse(self.array))

    @property
    def on_disk(self) -> bool:
        """Whether the array may be larger than memory."""
        return self.is_lazy or is_mapped(_entries(self.array))

    @property
    def window(self) -> int:
        """How many rows to read at once, so that few stored chunks are decoded twice."""
        n_rows, per_row = self.array.shape
        if is_dask(self.array):
            chunk_rows = self.array.chunksize[0]
        elif hasattr(self.array, "group"):  # anndata's sparse matrix on disk
            entries = self.array.group["data"]
            per_row = max(entries.shape[0] // max(n_rows, 1), 1)
            chunk_rows = 4 * (entries.chunks or (0,))[0] // per_row
        else:
            chunk_rows = (getattr(self.array, "chunks", None) or (0,))[0]
            chunk_rows *= 4 if chunk_rows * per_row < _MAX_WINDOW // 16 else 1
        return int(min(chunk_rows, _MAX_WINDOW // max(per_row, 1)))

    def part(self, rows: slice | Array) -> "Source":
        """Return some of these rows."""
        if isinstance(rows, slice) or not isinstance(self.rows, range):
            return replace(self, rows=cast("Array", self.rows)[rows])
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        if len(rows) and not -len(self.rows) <= rows.min() <= rows.max() < len(self.rows):
            raise IndexError(f"Rows must be below {len(self.rows)}.")
        return replace(self, rows=np.where(rows < 0, self.rows.stop, self.rows.start) + rows)

    def lazy(self) -> Any:
        """Return these rows of a dask array, still as one."""
        rows = self.rows
        return self._narrowed(
            self.array[slice(rows.start, rows.stop) if isinstance(rows, range) else rows]
        )

    def read(self) -> Any:
        """Return the rows as a numpy array or a sparse matrix. It may be a view."""
        try:
            return self._read()
        finally:  # the file may have been rewritten in mid-pass
            require_unchanged(self.array, remote=False)

    def _read(self) -> Any:
        rows = self.rows
        if is_dask(self.array):
            return self.lazy().compute()
        if isinstance(rows, range):
            block = row_slice(self.array, rows.start, rows.stop)
        elif self.on_disk and len(rows):
            return self._scattered(rows)
        else:
            block = self.array[rows] if len(rows) else self.array[:0]
        narrowed = self._narrowed(block)
        if narrowed is not block:
            release(block)
        return narrowed

    def _narrowed(self, block: Any) -> Any:
        if self.columns is None:
            return block
        dense = isinstance(block, np.ndarray)  # `take` keeps the order of rows in memory
        return block.take(self.columns, axis=1) if dense else block[:, self.columns]

    def _scattered(self, rows: Array) -> Any:
        """Read one window at a time, since stores are slow to pick single rows."""
        order = np.argsort(rows, kind="stable")
        ascending, parts = rows[order], []
        cuts = np.flatnonzero(np.diff(ascending // max(self.window, _MIN_WINDOW))) + 1
        for start, stop in pairwise([0, *cuts.tolist(), len(rows)]):
            wanted = ascending[start:stop]
            window = row_slice(self.array, int(wanted[0]), int(wanted[-1]) + 1)
            parts.append(self._narrowed(window[wanted - wanted[0]]))
            release(window)
        whole = sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)
        return whole if np.array_equal(ascending, rows) else whole[np.argsort(order)]


def reopened(array: Any) -> Any:
    """Return a zarr array, or anndata's sparse matrix in zarr, as its store now describes it.

    zarr reads a chunk that it cannot find as zeros. So a store that has moved or was written anew,
    or that a worker cannot reach, would otherwise give wrong values without a word.
    """
    require_unchanged(array)
    node = getattr(array, "group", array)
    if not hasattr(node, "store_path"):
        return array
    try:
        if node is array:
            fresh = zarr.open_array(node.store, path=node.path, mode="r")
        else:
            fresh = sparse_dataset(
                zarr.open_group(node.store, path=node.path, mode="r", use_consolidated=False)
            )
        if fresh.shape == array.shape:
            return fresh
    except (OSError, ValueError, KeyError):
        pass
    raise InputError(
        f"{node.store_path} is gone or has another shape. Read it again. On a cluster, "
        "every worker must reach it at that path."
    )


def row_slice(array: Any, start: int, stop: int) -> Any:
    """Return `array[start:stop]`. scipy's own slicing is slow, as it looks at every entry twice."""
    if not (sparse.issparse(array) and array.format == "csr"):
        return array[start:stop]
    starts = array.indptr[start : stop + 1]
    views = array.data[starts[0] : starts[-1]], array.indices[starts[0] : starts[-1]]
    block = sparse.csr_array((*views, starts - starts[0]), (stop - start, array.shape[1]))
    for view in views:  # scipy has copied them, unless they are most of the matrix
        release(view)
    return block


def _entries(array: Any) -> Any:
    return array.data if sparse.issparse(array) else array


def is_dask(array: object) -> bool:
    """Say whether `array` is a dask array, without importing dask."""
    return hasattr(array, "__dask_graph__")
