"""One pass that tells what a matrix holds, and that takes each cell's fingerprint."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from paretope._data.matrix import Matrix
from paretope._types import Array
from paretope.errors import InputError
from paretope.toolkit.jit import kernel

Values = Literal["counts", "log", "scaled", "traits"]

# The four numbers of a cell's fingerprint: a hash of its values; their mean under random weights
# for the genes, which normalising does not change; and one of its genes with that gene's value.
HASH, MEAN, GENE, VALUE = range(4)

_MAX_LOG = 25.0  # log2 of 30 million; no logarithm of expression is larger


@dataclass(frozen=True)
class Survey:
    """Each cell's sum, number of non-zero values and fingerprint, and what the values look like."""

    totals: Array
    detected: Array
    fingerprints: Array
    whole: bool
    looks_like: Values

    @classmethod
    def of(
        cls, matrix: Matrix, gene_ids: Array, check: Callable[[], None], *, unlog: bool = False
    ) -> "Survey":
        """Read the matrix once. `gene_ids` are random 64-bit numbers, one for each column."""

        def describe(_: slice, block: Any) -> tuple[Array, ...]:
            data = np.expm1(block.data.clip(max=_MAX_LOG)) if unlog else block.data
            return _describe_rows(data, block.indices, block.indptr, gene_ids)

        parts = list(
            matrix.blocks.anywhere(matrix.visiting(describe, as_stored=not unlog), check=check)
        )
        totals, detected, fingerprints, extremes = map(np.concatenate, zip(*parts, strict=True))
        fractions, lowest, highest = extremes.T
        whole, filled = not fractions.any(), totals[(detected > 0) & np.isfinite(totals)]
        equal_sums = len(filled) > 2 and np.ptp(filled) < 1e-4 * filled.max()
        if lowest.min() < 0:
            looks_like: Values = "scaled"
        elif whole or highest.max() > _MAX_LOG or equal_sums:
            looks_like = "counts"  # raw, or divided by depth but not yet logged
        else:
            looks_like = "log"
        return cls(totals, detected, fingerprints, whole and lowest.min() >= 0, looks_like)

    def require_finite(self, source: str) -> None:
        """Refuse missing values in the matrix called `source`."""
        if not (finite := np.isfinite(self.totals)).all():
            raise InputError(
                f"{np.count_nonzero(~finite):,} of {len(finite):,} cells have NaN or infinity in "
                f"{source}; the first is row {finite.argmin()}. Remove or fill them."
            )


@kernel
def _describe_rows(
    data: Array, columns: Array, indptr: Array, gene_ids: Array
) -> tuple[Array, Array, Array, Array]:
    totals, detected = np.empty(len(indptr) - 1), np.empty(len(indptr) - 1)
    fingerprints = np.zeros((len(totals), 4), np.uint32)
    fractions, lowest, highest = 0, 0.0, 0.0
    for row in range(len(totals)):
        own, genes = data[indptr[row] : indptr[row + 1]], columns[indptr[row] : indptr[row + 1]]
        total, count, state, weighted = 0.0, 0, np.int64(0), 0.0
        for entry in range(len(own)):
            value, gene = np.float64(own[entry]), gene_ids[np.uintp(genes[entry])]
            total += value
            count += value != 0
            fractions += value != np.floor(value)
            if value < lowest or value > highest:
                lowest, highest = min(lowest, value), max(highest, value)
            # Sums do not depend on the genes' order, and single precision not on the dtype.
            state += (gene | 1) * np.float32(value + 0.0).view(np.int32)
            weighted += value * gene
        totals[row], detected[row] = total, count
        if count:
            fingerprint = fingerprints[row]
            fingerprint[HASH] = state >> 32
            fingerprint[MEAN] = np.float32(weighted / 2.0**63 / total).view(np.uint32)
            entry = fingerprint[HASH] % len(own)
            fingerprint[GENE] = gene_ids[genes[entry]]
            fingerprint[VALUE] = np.float32(own[entry]).view(np.uint32)
    extremes = np.empty((1, 3))
    extremes[0, 0], extremes[0, 1], extremes[0, 2] = fractions, lowest, highest
    return totals, detected, fingerprints, extremes
