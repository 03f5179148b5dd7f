"""Rows of a cells × genes matrix as CSR blocks, wherever and however the matrix is stored."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from paretope._types import Array
from paretope.toolkit.jit import kernel
from paretope.toolkit.threads import N_THREADS, parallel_map

Result = TypeVar("Result")

_BLOCK_ENTRIES = 1 << 23  # a block is small even if it is dense


@dataclass(frozen=True)
class Matrix:
    """Some rows of `source`. Columns with the same entry in `merged` are summed."""

    source: Any
    rows: Array
    merged: Array | None = None

    @classmethod
    def of(cls, source: Any) -> "Matrix":
        """Wrap a dense, sparse, on-disk or dask matrix."""
        if getattr(source, "format", "csr") != "csr":  # each slice of rows would scan every column
            source = sparse.csr_array(source if sparse.issparse(source) else source.to_memory())
        return cls(source, np.arange(source.shape[0]))

    @property
    def n_columns(self) -> int:
        """The number of columns after merging."""
        return int(self.source.shape[1] if self.merged is None else self.merged.max() + 1)

    def subset(self, rows: Array) -> "Matrix":
        """Return the given rows, which must ascend."""
        return replace(self, rows=self.rows[rows])

    def spans(self) -> list[slice]:
        """Return the blocks' places. They depend only on the shape."""
        size, n_rows = int(np.clip(_BLOCK_ENTRIES // self.n_columns, 64, 8192)), len(self.rows)
        return [slice(start, min(start + size, n_rows)) for start in range(0, n_rows, size)]

    def read(self, span: slice) -> sparse.csr_array:
        """Return a float64 copy of one block, with sorted columns."""
        rows = self.rows[span]
        consecutive = rows[-1] - rows[0] + 1 == len(rows)
        block = self.source[int(rows[0]) : int(rows[-1]) + 1] if consecutive else self.source[rows]
        if hasattr(block, "compute"):
            block = block.compute()
        if sparse.issparse(block):
            block = sparse.csr_array(block)
            data, indices, indptr = block.data.astype(np.float64), block.indices, block.indptr
        else:
            data, indices, indptr = _nonzeros(np.array(block, dtype=np.float64, order="C"))
        indices = indices if self.merged is None else self.merged[indices]
        arrays = data, indices.astype(np.int32), indptr.astype(np.int32)
        block = sparse.csr_array(arrays, shape=(len(rows), self.n_columns))
        block.sum_duplicates()
        return block

    def stream(self, function: Callable[[slice], Result]) -> Iterator[Result]:
        """Yield `function` of each span in order, with only a few results alive at once."""
        spans, wave = self.spans(), 4 * N_THREADS
        for start in range(0, len(spans), wave):
            yield from parallel_map(function, spans[start : start + wave])


@kernel
def _nonzeros(dense: Array) -> tuple[Array, Array, Array]:
    # scipy converts through COO, which would dominate every pass over dense data.
    data, indices = np.empty(dense.size + 1), np.empty(dense.size + 1, np.int32)
    indptr, count = np.zeros(len(dense) + 1, np.int32), 0
    for row in range(len(dense)):
        for column in range(dense.shape[1]):
            data[count], indices[count] = dense[row, column], column
            count += dense[row, column] != 0
        indptr[row + 1] = count
    return data[:count], indices[:count], indptr
