"""One pass that tells what a matrix holds, so that it is never normalised twice."""

from collections.abc import Callable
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
    def of(cls, matrix: Matrix, source: str, check: Callable[[], None]) -> "Survey":
        """Read the matrix once. Missing values are refused."""
        visit = matrix.visiting(lambda _, block: _describe_rows(block.data, block.indptr))
        parts = list(matrix.blocks.anywhere(visit, check=check))
        totals, detected, extremes = (np.concatenate(part) for part in zip(*parts, strict=True))
        fractions, lowest, highest = extremes.T
        if not (finite := np.isfinite(totals)).all():
            raise InputError(
                f"{np.count_nonzero(~finite):,} of {len(totals):,} cells have NaN or infinity in "
                f"{source}; the first is row {finite.argmin()}. Remove or fill them."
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
def _describe_rows(data: Array, indptr: Array) -> tuple[Array, Array, Array]:
    totals, detected = np.empty(len(indptr) - 1), np.empty(len(indptr) - 1)
    fractions, lowest, highest = 0, 0.0, 0.0
    for row in range(len(totals)):
        total, count = 0.0, 0
        for value in data[indptr[row] : indptr[row + 1]]:
            total += value
            count += value != 0
            fractions += value != np.floor(value)
            if value < lowest or value > highest:
                lowest, highest = min(lowest, value), max(highest, value)
        totals[row], detected[row] = total, count
    extremes = np.empty((1, 3))
    extremes[0, 0], extremes[0, 1], extremes[0, 2] = fractions, lowest, highest
    return totals, detected, extremes
