"""One pass that tells what a matrix holds, so that it is never normalised twice."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from paretope._data.matrix import Matrix
from paretope._types import Array
from paretope.errors import InputError
from paretope.toolkit.jit import kernel

Values = Literal["counts", "log", "scaled", "traits"]

_MAX_LOG = 25.0  # log2 of 30 million; no logarithm of expression is larger


@dataclass(frozen=True)
class Survey:
    """Each cell's sum and number of non-zero values, and what the values look like."""

    totals: Array
    detected: Array
    whole: bool
    looks_like: Values

    @classmethod
    def of(cls, matrix: Matrix, source: str) -> "Survey":
        """Read the matrix once. Missing values are refused."""

        def visit(span: slice) -> Array:
            block = matrix.read(span)
            return _describe_rows(block.data, block.indptr)

        totals, detected, fractions, lowest, highest = np.concatenate(list(matrix.stream(visit))).T
        if not (finite := np.isfinite(totals)).all():
            raise InputError(
                f"{np.count_nonzero(~finite):,} of {len(totals):,} cells have NaN or infinity in "
                f"{source}; the first is row {matrix.rows[finite.argmin()]}. Remove or fill them."
            )
        whole, filled = not fractions.any(), totals[detected > 0]
        equal_sums = len(filled) > 2 and np.ptp(filled) < 1e-4 * filled.max()
        if lowest.min() < 0:
            looks_like: Values = "scaled"
        elif whole or highest.max() > _MAX_LOG or equal_sums:
            looks_like = "counts"  # raw, or divided by depth but not yet logged
        else:
            looks_like = "log"
        return cls(totals, detected, whole and lowest.min() >= 0, looks_like)


@kernel
def _describe_rows(data: Array, indptr: Array) -> Array:
    rows = np.empty((len(indptr) - 1, 5))
    for row in range(len(rows)):
        total = detected = fractions = lowest = highest = 0.0
        for value in data[indptr[row] : indptr[row + 1]]:
            total += value
            detected += value != 0
            fractions += value != np.floor(value)
            lowest, highest = min(lowest, value), max(highest, value)
        rows[row, 0], rows[row, 1], rows[row, 2] = total, detected, fractions
        rows[row, 3], rows[row, 4] = lowest, highest
    return rows
