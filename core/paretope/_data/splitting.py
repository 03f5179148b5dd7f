"""Parting the rows of a matrix on disk into groups, without reading it once for each."""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from paretope._data.blocks import Blocks
from paretope._data.matrix import Matrix
from paretope._data.scratch import allocate, release, release_all
from paretope._types import Array


def split(array: Any, groups: list[Array]) -> list[Any]:
    """Return the rows of each of some disjoint, ascending groups. They lie in scratch files."""
    blocks = Matrix.of(array).blocks
    ends = np.cumsum([0, *map(len, groups)])
    # Groups follow one another, and the rows of none go to a place after them all.
    places = np.full(array.shape[0], ends[-1])
    places[np.concatenate(groups)] = np.arange(ends[-1])
    is_sparse = sparse.issparse(blocks.source.part(slice(0, 1)).read())
    return (_sparse if is_sparse else _dense)(blocks, places, ends)


def _dense(blocks: Blocks, places: Array, ends: Array) -> list[Any]:
    source = blocks.source
    whole = allocate((ends[-1] + 1, source.shape[1]), source.array.dtype, spill=True)
    for _ in blocks.here(lambda rows, block: whole.__setitem__(places[rows], block)):
        release(whole)
    return np.split(whole, ends[1:])[:-1]


def _sparse(blocks: Blocks, places: Array, ends: Array) -> list[Any]:
    sizes = np.zeros(ends[-1] + 1, np.int64)
    sizes[places] = np.concatenate(list(blocks.here(lambda _, b: np.diff(b.tocsr().indptr))))
    starts = np.append(0, np.cumsum(sizes[:-1]))
    data = allocate((starts[-1],), blocks.source.array.dtype, spill=True)
    indices = allocate((starts[-1],), np.int32, spill=True)

    def place(rows: slice, block: Any) -> None:
        kept = places[rows] < ends[-1]
        block = block.tocsr() if kept.all() else block.tocsr()[kept]
        shifts = starts[places[rows][kept]] - block.indptr[:-1]
        entries = np.arange(block.nnz) + np.repeat(shifts, np.diff(block.indptr))
        data[entries], indices[entries] = block.data, block.indices

    for _ in blocks.here(place):
        release_all()
    parts = []
    for first, stop in pairwise(ends):
        own, indptr = slice(starts[first], starts[stop]), starts[first : stop + 1] - starts[first]
        # scipy's constructor would copy such views into memory.
        parts.append(part := sparse.csr_matrix((stop - first, blocks.source.shape[1])))
        part.data, part.indices = data[own], indices[own]
        part.indptr = indptr.astype(np.int32 if indptr[-1] < 2**31 else np.int64)
    return parts
