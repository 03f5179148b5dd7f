"""A matrix that arrives in blocks of rows, kept small until its shape is known."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from paretope.toolkit import Array

_ALWAYS_SPARSE = 1_000_000  # values that are not zero


class Packed:
    """Keeps one bit for each zero, and the other values in the narrowest type that holds them."""

    def __init__(self, n_columns: int, widest: type[np.floating]) -> None:
        self.n_columns, self._widest = n_columns, widest
        self.sums, self.last_row = np.zeros(n_columns), np.zeros(n_columns)
        self._blocks: list[tuple[Array, Array]] = []
        self._complete: list[Array] = []

    def append(self, block: Array) -> None:
        """Add rows at the end."""
        if not len(block):
            return
        filled = block != 0
        values = block.ravel()[np.flatnonzero(filled)]
        with np.errstate(invalid="ignore", over="ignore"):
            for dtype in (np.uint8, np.uint16, np.float32, self._widest):
                if ((narrow := values.astype(dtype)) == values).all():
                    break
            self.sums += block.sum(axis=0)
        self._blocks.append((np.packbits(filled, axis=1), narrow))
        self._complete.append(np.asarray(np.isfinite(block).all(axis=1)))
        self.last_row = block[-1]

    @property
    def complete(self) -> Array:
        """Whether each row has all its values."""
        return np.concatenate([np.empty(0, bool), *self._complete])

    def blocks(self, kept: Array) -> Iterator[Array]:
        """Give the rows that are `kept`, a few at a time."""
        start = 0
        for bits, values in self._blocks:
            chosen, start = kept[start : start + len(bits)], start + len(bits)
            if chosen.any():
                filled = np.unpackbits(bits, axis=1, count=self.n_columns).view(bool)
                block = np.zeros(filled.shape, values.dtype)
                block.ravel()[np.flatnonzero(filled)] = values
                yield block if chosen.all() else block[chosen]

    def dense(self, kept: Array, dtype: type[np.floating], turned: bool = False) -> Array:
        """Return the rows that are `kept`, as columns if `turned`."""
        shape, start = (np.count_nonzero(kept), self.n_columns), 0
        matrix = np.empty(shape[::-1] if turned else shape, dtype)
        for block in self.blocks(kept):
            (matrix.T if turned else matrix)[start : start + len(block)] = block
            start += len(block)
        return matrix

    def compact(self, kept: Array, turned: bool) -> Array | sparse.csr_matrix:
        """Return what `dense` does, but sparse unless that would waste much memory."""
        shape = (np.count_nonzero(kept), self.n_columns)
        counts = ((block != 0).sum(axis=0 if turned else 1) for block in self.blocks(kept))
        ends = np.cumsum(sum(counts) if turned else np.concatenate(list(counts)))
        if ends[-1] > max(shape[0] * shape[1] / 2, _ALWAYS_SPARSE):
            return self.dense(kept, np.float32, turned)
        indptr = np.append(0, ends).astype(sparse.get_index_dtype(maxval=ends[-1]))
        data, indices = np.empty(ends[-1], np.float32), np.empty(ends[-1], indptr.dtype)
        # Each value goes straight to its place, since stacking or turning would copy them all.
        free, start = indptr[:-1].astype(np.int64), 0
        for block in self.blocks(kept):
            piece = np.ascontiguousarray(block.T if turned else block)
            filled = np.flatnonzero(piece != 0)
            rows, columns = np.divmod(filled, piece.shape[1])
            added = np.bincount(rows, minlength=len(piece))
            own = free if turned else free[start : start + len(block)]
            places = (own - np.cumsum(added) + added)[rows] + np.arange(len(rows))
            data[places], indices[places] = piece.ravel()[filled], columns + start * turned
            own += added
            start += len(block)
        return sparse.csr_matrix((data, indices, indptr), shape[::-1] if turned else shape)
