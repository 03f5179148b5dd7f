"""Turning a sparse matrix between rows and columns, through scratch files where it is large."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from paretope._data.scratch import allocate, release
from paretope._types import Array
from paretope.toolkit.jit import kernel
from paretope.toolkit.threads import parallel_map

Result = TypeVar("Result")

_ENTRIES_A_TASK = 1 << 22
_MAX_SHELF = 1 << 28  # entries
_MIN_TASKS = 16
_MAX_STRIP_ROWS = 1 << 16


class Strip(NamedTuple):
    """One block of rows by column, in six bytes an entry."""

    n_rows: int
    data: Array
    rows: Array
    starts: Array

    @classmethod
    def of(cls, block: Any, dtype: Any = np.float32) -> "Strip":
        """Turn a CSR block. Stored zeros are dropped."""
        arrays = block.data.astype(dtype), block.indices, block.indptr
        columns = sparse.csr_array(arrays, block.shape).tocsc()
        columns.eliminate_zeros()
        starts = columns.indptr.astype(np.int32)
        return cls(block.shape[0], columns.data, columns.indices.astype(np.uint16), starts)


class Columns:
    """Strips, read back as runs of whole columns."""

    def __init__(self, strips: Iterable[Strip], *, spill: bool) -> None:
        self._strips = list(_shelved(strips) if spill else strips)
        self.starts = reduce(np.add, (strip.starts.astype(np.int64) for strip in self._strips))
        n_tasks = max(_MIN_TASKS, self.starts[-1] // _ENTRIES_A_TASK)
        cuts = np.searchsorted(self.starts, np.linspace(0, self.starts[-1], n_tasks))
        self.runs = list(pairwise(np.unique([0, *cuts, len(self.starts) - 1]).tolist()))

    def read(self, first: int, stop: int) -> tuple[Array, Array]:
        """Return the rows and values of some consecutive columns, one column after another."""
        ends, n_before = self.starts[first:stop] - self.starts[first], 0
        size = self.starts[stop] - self.starts[first]
        rows, values = np.empty(size, np.int64), np.empty(size)
        for strip in self._strips:
            starts = strip.starts[first : stop + 1]
            own = strip.data[starts[0] : starts[-1]], strip.rows[starts[0] : starts[-1]]
            _append(*own, starts, n_before, ends, rows, values)
            n_before += strip.n_rows
            for part in own:
                release(part)
        return rows, values

    def map(
        self, function: Callable[[int, Array, Array], Result], check: Callable[[], None]
    ) -> list[Result]:
        """Return `function(column, rows, values)` for each column's non-zero entries."""

        def task(run: tuple[int, int]) -> list[Result]:
            first, stop = run
            rows, values = self.read(first, stop)
            results, bounds = [], self.starts[first : stop + 1] - self.starts[first]
            for column, (start, end) in enumerate(pairwise(bounds.tolist()), first):
                check()
                results.append(function(column, rows[start:end], values[start:end]))
            return results

        return [result for results in parallel_map(task, self.runs) for result in results]


def by_rows(csc: Any) -> sparse.csr_array:
    """Return anndata's on-disk CSC matrix as CSR, whose entries lie in scratch files."""
    n_rows, n_columns = csc.shape
    dtype = np.float32 if csc.dtype == np.float32 else np.float64
    # A strip has a start for each of the matrix's rows, so it should hold far more entries.
    step = max(_ENTRIES_A_TASK, 8 * n_rows) * n_columns // max(csc.group["data"].shape[0], 1)
    step = int(np.clip(step, 1, _MAX_STRIP_ROWS))
    parts = (csc[:, first : first + step].T for first in range(0, n_columns, step))
    turned = Columns((Strip.of(part, dtype) for part in parts), spill=True)
    size = int(turned.starts[-1])
    index = np.int32 if size < 2**31 else np.int64
    data, indices = allocate((size,), dtype, spill=True), allocate((size,), index, spill=True)
    for first, stop in turned.runs:
        place = slice(turned.starts[first], turned.starts[stop])
        indices[place], data[place] = turned.read(first, stop)
        release(indices[place])
        release(data[place])
    return sparse.csr_array((data, indices, turned.starts.astype(index)), csc.shape)


def _shelved(strips: Iterable[Strip]) -> Iterator[Strip]:
    """Copy the strips into arrays that double in size, and so soon are scratch files."""
    shelves, n_entries = [np.empty(0)] * 2, 0
    for strip in strips:
        size, n_entries = len(strip.data), n_entries + len(strip.data)
        if size > len(shelves[0]) or not n_entries:
            room = min(n_entries, max(_MAX_SHELF, size))
            shelves = [
                allocate((room,), part.dtype, spill=True) for part in (strip.data, strip.rows)
            ]
        data, rows = (shelf[:size] for shelf in shelves)
        data[:], rows[:], shelves = strip.data, strip.rows, [shelf[size:] for shelf in shelves]
        release(data)
        release(rows)
        yield strip._replace(data=data, rows=rows)


@kernel
def _append(
    data: Array, own: Array, starts: Array, n_before: int, ends: Array, rows: Array, values: Array
) -> None:
    for column in range(len(ends)):
        end = ends[column]
        for entry in range(starts[column] - starts[0], starts[column + 1] - starts[0]):
            rows[end], values[end] = n_before + own[entry], data[entry]
            end += 1
        ends[column] = end
