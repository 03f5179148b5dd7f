"""Rows of a cells × genes matrix as CSR blocks, wherever and however the matrix is stored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from paretope._data.baselines import Baselines
from paretope._data.blocks import Blocks, Visit
from paretope._data.decoding import Decoding
from paretope._data.held import require_unchanged
from paretope._data.source import Source, reopened
from paretope._data.transpose import by_rows
from paretope._types import Array
from paretope.toolkit.jit import kernel

_BLOCK_ENTRIES = 1 << 23  # a block is small even if it is dense


@dataclass(frozen=True)
class Matrix:
    """Some rows of a matrix. `places` gives each stored column's place, or -1 to leave it out.

    Columns with one place are summed, after any `decoding`, and then divided by any `baselines`.
    """

    blocks: Blocks
    places: Array
    decoding: Decoding | None = None
    baselines: Baselines | None = None

    @classmethod
    def of(cls, array: Any) -> "Matrix":
        """Wrap a dense, sparse, on-disk or dask matrix."""
        require_unchanged(array, remote=False)  # a closed file does not even tell its shape
        if getattr(array, "format", "csr") != "csr":  # each slice of rows would scan every column
            array = sparse.csr_array(array) if sparse.issparse(array) else by_rows(reopened(array))
        size = int(np.clip(_BLOCK_ENTRIES // array.shape[1], 64, 8192))
        return cls(Blocks(Source.of(array), size), np.arange(array.shape[1]))

    @property
    def n_rows(self) -> int:
        """The number of rows."""
        return self.blocks.source.shape[0]

    def subset(self, rows: Array | slice) -> "Matrix":
        """Return the given rows, which must ascend."""
        blocks = Blocks(self.blocks.source.part(rows), self.blocks.size)
        decoding = self.decoding and self.decoding.subset(rows)
        return Matrix(blocks, self.places, decoding, self.baselines and self.baselines.subset(rows))

    def of_columns(self, columns: Array) -> "Matrix":
        """Return the given distinct columns, in that order."""
        new = np.full(self.places.max() + 2, -1)
        new[columns] = np.arange(len(columns))
        baselines = self.baselines and self.baselines.of_genes(columns)
        return replace(self, places=new[self.places], baselines=baselines)

    def visiting(self, function: Callable[..., Any], *, as_stored: bool = False) -> Visit:
        """Return a visit of `blocks` that gives `function` float64 CSR, with sorted columns.

        With `as_stored`, a block that is such CSR already, or is so in float32, is not copied.
        """
        whole = as_stored and np.array_equal(self.places, np.arange(len(self.places)))
        places = self.places.astype(np.int32)
        steps = self.decoding, self.baselines
        return partial(_visit, function, places, *steps, whole and not any(steps))


def _visit(
    function: Callable[..., Any],
    places: Array,
    decoding: Decoding | None,
    baselines: Baselines | None,
    as_stored: bool,
    rows: slice,
    values: Any,
    *own: Any,
) -> Any:
    def floats(array: Any) -> Array:
        return np.require(
            array, np.float32 if array.dtype == np.float32 else np.float64, ("C", "W")
        )

    shape = values.shape[0], int(places.max()) + 1
    values = decoding.from_floor(values) if decoding else values
    if sparse.issparse(values):
        values = values.tocsr()
        indices, indptr = (
            np.require(a, np.int32, ("C", "W")) for a in (values.indices, values.indptr)
        )
        arrays = floats(values.data), indices, indptr
        if as_stored and values.has_canonical_format:
            return function(rows, sparse.csr_array(arrays, shape=shape), *own)
        arrays = _from_sparse(*arrays, places)
    else:
        arrays = _from_dense(floats(np.asarray(values)), places)
    block = sparse.csr_array(arrays, shape=shape)
    if decoding:
        decoding.finish(block, rows)
    block.sum_duplicates()
    if baselines:
        baselines.divide(block, rows)
    return function(rows, block, *own)


@kernel
def _from_sparse(
    values: Array, columns: Array, starts: Array, places: Array
) -> tuple[Array, Array, Array]:
    data, indices = np.empty(len(values) + 1), np.empty(len(values) + 1, np.int32)
    indptr, count = np.zeros(len(starts), np.int32), np.uintp(0)
    for row in range(len(starts) - 1):
        for entry in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            place = places[min(np.uintp(columns[entry]), np.uintp(len(places) - 1))]
            data[count], indices[count] = values[entry], place
            count += np.uintp(place >= 0)
        indptr[row + 1] = count
    return data[:count], indices[:count], indptr


@kernel
def _from_dense(dense: Array, places: Array) -> tuple[Array, Array, Array]:
    # scipy converts through COO, which would dominate every pass over dense data.
    data, indices = np.empty(dense.size + 1), np.empty(dense.size + 1, np.int32)
    indptr, count = np.zeros(len(dense) + 1, np.int32), np.uintp(0)
    for row in range(len(dense)):
        for column in range(dense.shape[1]):
            data[count], indices[count] = dense[row, column], places[column]
            count += np.uintp((dense[row, column] != 0) & (places[column] >= 0))
        indptr[row + 1] = count
    return data[:count], indices[:count], indptr
