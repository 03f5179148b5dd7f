"""The arithmetic that turns stored values into those that plugins get."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from paretope._types import Array

_MAX_EXPONENT = 80.0  # single precision holds its power


@dataclass(frozen=True, eq=False)
class Decoding:
    """These steps are taken in the order of the fields."""

    floor: float = 0.0
    """This is subtracted, also from the zeros."""
    factor: float = 1.0
    unlog: bool = False
    units: Array | None = None
    """Each row is divided by its own, and rounded."""
    clip: bool = False
    """Negative values become zero."""

    def subset(self, rows: Array | slice) -> "Decoding":
        """Return that of some rows."""
        return self if self.units is None else replace(self, units=self.units[rows])

    def from_floor(self, values: Any) -> Any:
        """Take the first step, on a stored block."""
        if not self.floor:
            return values
        return (values.toarray() if sparse.issparse(values) else np.asarray(values)) - self.floor

    def finish(self, block: sparse.csr_array, rows: slice) -> None:
        """Take the other steps, in place."""
        data = block.data
        if self.factor != 1:
            data *= self.factor
        if self.unlog:
            np.exp(np.minimum(data, _MAX_EXPONENT, out=data), out=data)
            data -= 1
        if self.units is not None:
            data /= np.repeat(self.units[rows], np.diff(block.indptr))
            np.rint(data, out=data)
        if self.clip and data.min(initial=1) <= 0:
            np.maximum(data, 0, out=data)
            block.eliminate_zeros()
