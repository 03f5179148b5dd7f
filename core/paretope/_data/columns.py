"""Whole columns of a matrix that is read by rows."""

from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import TypeVar

import numpy as np
from scipy import sparse

from paretope._types import Array
from paretope.toolkit.threads import parallel_map

Result = TypeVar("Result")

_ENTRIES_A_TASK = 1 << 20
_MIN_TASKS = 16


class Strip:
    """One block of rows by column, in six bytes an entry."""

    def __init__(self, block: sparse.csr_array) -> None:
        columns = block.astype(np.float32).tocsc()
        columns.eliminate_zeros()
        self.n_rows, self.data, self.starts = block.shape[0], columns.data, columns.indptr
        self.rows = columns.indices.astype(np.uint16)

    def part(self, first: int, stop: int) -> sparse.csc_array:
        """Return some consecutive columns."""
        starts = self.starts[first : stop + 1]
        entries = slice(starts[0], starts[-1])
        arrays = self.data[entries], self.rows[entries].astype(np.int32), starts - starts[0]
        return sparse.csc_array(arrays, shape=(self.n_rows, stop - first))


def map_columns(
    blocks: Iterable[Strip],
    function: Callable[[int, Array, Array], Result],
    check: Callable[[], None],
) -> list[Result]:
    """Return `function(column, rows, values)` for each column's non-zero entries."""
    strips = list(blocks)
    ends = np.array([strip.starts[1:] for strip in strips]).sum(axis=0)
    n_tasks = max(_MIN_TASKS, ends[-1] // _ENTRIES_A_TASK)
    cuts = np.unique([0, *np.searchsorted(ends, np.linspace(0, ends[-1], n_tasks)), len(ends)])

    def task(bounds: tuple[int, int]) -> list[Result]:
        check()
        first, stop = bounds
        part = sparse.vstack([strip.part(first, stop) for strip in strips], format="csc")
        rows, values = part.indices.astype(np.int64), part.data.astype(np.float64)
        return [
            function(first + column, rows[start:end], values[start:end])
            for column, (start, end) in enumerate(pairwise(part.indptr.tolist()))
        ]

    return [result for results in parallel_map(task, pairwise(cuts.tolist())) for result in results]
