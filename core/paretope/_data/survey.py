"""One pass that sums each cell's values, and takes its fingerprint."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from paretope._data.matrix import Matrix
from paretope._types import Array
from paretope.errors import InputError
from paretope.toolkit.jit import kernel

# The four numbers of a cell's fingerprint: a hash of its values; their mean under random weights
# for the genes, which normalising does not change; and one of its genes with that gene's value.
HASH, MEAN, GENE, VALUE = range(4)


@dataclass(frozen=True)
class Survey:
    """Each cell's sum, number of non-zero values and fingerprint, and the kind of all values."""

    totals: Array
    detected: Array
    fingerprints: Array
    whole: bool
    signed: bool

    @classmethod
    def of(cls, matrix: Matrix, gene_ids: Array, check: Callable[[], None]) -> "Survey":
        """Read the matrix once. `gene_ids` are random 64-bit numbers, one for each column."""

        def describe(_: slice, block: Any) -> tuple[Array, ...]:
            return _describe_rows(block.data, block.indices, block.indptr, gene_ids)

        parts = list(matrix.blocks.anywhere(matrix.visiting(describe, as_stored=True), check=check))
        totals, detected, fingerprints, oddities = map(np.concatenate, zip(*parts, strict=True))
        fractional, signed = map(bool, oddities.sum(axis=0))
        return cls(totals, detected, fingerprints, not (fractional or signed), signed)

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
    fractions, negatives = 0, 0
    for row in range(len(totals)):
        own, genes = data[indptr[row] : indptr[row + 1]], columns[indptr[row] : indptr[row + 1]]
        total, count, state, weighted = 0.0, 0, np.int64(0), 0.0
        for entry in range(len(own)):
            value, gene = np.float64(own[entry]), gene_ids[np.uintp(genes[entry])]
            total += value
            count += value != 0
            fractions += value != np.floor(value)
            negatives += int(value < 0)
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
    return totals, detected, fingerprints, np.array([[fractions, negatives]])
