"""Expression, normalised block by block as it is read. The user's matrix is never changed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from paretope._data.columns import Strip, map_columns
from paretope._data.matrix import Matrix
from paretope._data.survey import Values
from paretope._types import Array
from paretope.toolkit.jit import kernel

if TYPE_CHECKING:
    import pandas as pd

    from paretope.plugins import Context

Result = TypeVar("Result")


@dataclass(frozen=True)
class ExpressionBlock:
    """Consecutive cells. `linear` and `log` are computed each time that they are read."""

    rows: slice
    raw: sparse.csr_array
    """The values as stored."""
    size_factors: Array | None
    logged: bool

    @property
    def linear(self) -> sparse.csr_array:
        """Counts over size factors, also where the stored values are their logarithms."""
        data = np.expm1(self.raw.data) if self.logged else self.raw.data
        if self.size_factors is not None:
            factors = np.maximum(self.size_factors, np.finfo(float).tiny)
            data = data / np.repeat(factors, np.diff(self.raw.indptr))
        return self._like_raw(data)

    @property
    def log(self) -> sparse.csr_array:
        """The logarithm of 1 + `linear`, or the stored values where they need no normalising."""
        return self.raw if self.size_factors is None else self._like_raw(np.log1p(self.linear.data))

    def _like_raw(self, data: Array) -> sparse.csr_array:
        return sparse.csr_array((data, self.raw.indices, self.raw.indptr), shape=self.raw.shape)


class Moments(NamedTuple):
    """Each gene's mean and standard deviation. A constant gene's deviation is exactly zero."""

    mean: Array
    std: Array


@dataclass(frozen=True)
class Expression:
    """A read-only cells × genes matrix."""

    matrix: Matrix
    genes: "pd.Index"
    """Unique names."""
    symbols: "pd.Index | None"
    """The genes' symbols, where `genes` are identifiers and `var` has a column of symbols."""
    values: Values
    """What the matrix holds."""
    whole: bool
    """Whether all values are non-negative whole numbers."""
    size_factors: Array
    """Relative depth; 1 for values that are already normalised, and 0 for a cell with no counts."""
    depth: Array
    """Counts per cell, or detected genes where the counts are gone."""
    context: "Context"
    """Lets the user cancel between blocks."""
    variable: Array | None = None
    """A mask of the genes that `preprocess` found variable."""
    n_signal: int | None = None
    """How many components `preprocess` found above noise."""

    @property
    def n_cells(self) -> int:
        """The number of cells."""
        return len(self.matrix.rows)

    @property
    def spellings(self) -> list["pd.Index"]:
        """The ways to name the genes, for `paretope.toolkit.genes.match_genes`."""
        return [self.genes] if self.symbols is None else [self.genes, self.symbols]

    def subset(self, rows: Array) -> "Expression":
        """Return the given cells, which must ascend."""
        return replace(
            self,
            matrix=self.matrix.subset(rows),
            size_factors=self.size_factors[rows],
            depth=self.depth[rows],
        )

    def steadied(self) -> "Expression":
        """Return these cells with size factors that no few genes dominate.

        Each gene counts by its mean over its variance, which estimates depth most precisely. A
        plain total follows the noise of the highest genes, and passes it to every other gene.
        """
        if self.values not in ("counts", "log"):
            return self
        mean, std = self.moments_of(lambda block: block.linear)
        weights = mean / np.where(std > 0, std, np.inf) ** 2
        sums = self.stack(lambda block: block.linear @ weights)
        factors = self.size_factors * np.where(sums > 0, sums / (sums.mean() or 1), 1)
        depth = factors * np.median(self.depth) if self.whole else self.depth
        return replace(self, size_factors=factors, depth=depth)

    def map(self, function: Callable[[ExpressionBlock], Result]) -> Iterator[Result]:
        """Yield `function` of each block, in order. Blocks run on several threads."""
        rescales = self.values == "counts" or not np.isin(self.size_factors, (0, 1)).all()

        def visit(span: slice) -> Result:
            self.context.check()
            factors = self.size_factors[span] if rescales else None
            return function(
                ExpressionBlock(span, self.matrix.read(span), factors, self.values != "counts")
            )

        return self.matrix.stream(visit)

    def stack(self, function: Callable[[ExpressionBlock], Any]) -> Any:
        """Return the rows that `function` gives for each block as one array, or one CSR matrix."""
        parts = list(self.map(function))
        return (
            sparse.vstack(parts, format="csr")
            if sparse.issparse(parts[0])
            else np.concatenate(parts)
        )

    def sum(self, function: Callable[[ExpressionBlock], Array]) -> Array:
        """Return the sum of `function` over the blocks."""
        return reduce(np.add, self.map(function))

    def map_genes(
        self, function: Callable[[int, Array, Array], Result], *, raw: bool = False
    ) -> list[Result]:
        """Return `function(gene, rows, values)` for each gene's non-zero log or raw values.

        This holds the matrix by column, in six bytes an entry, and runs on several threads.
        """
        strips = self.map(lambda block: Strip(block.raw if raw else block.log))
        return map_columns(strips, function, self.context.check)

    @cached_property
    def moments(self) -> Moments:
        """The moments of the log values."""
        return self.moments_of(lambda block: block.log)

    def moments_of(self, read: Callable[[ExpressionBlock], sparse.csr_array]) -> Moments:
        """Return the moments of the matrix that `read` makes of each block."""

        def visit(block: ExpressionBlock) -> Array:
            values = read(block)
            return _column_sums(values.data, values.indices, len(self.genes))

        mean, square = self.sum(visit).T / self.n_cells
        variance = square - mean**2
        variance[variance < 1e-13 * square] = 0  # rounding is all that a constant leaves
        return Moments(mean, np.sqrt(variance * self.n_cells / max(self.n_cells - 1, 1)))


@kernel
def _column_sums(data: Array, indices: Array, n_columns: int) -> Array:
    sums = np.zeros((n_columns, 2))
    for entry in range(len(data)):
        column = np.uintp(indices[entry])
        sums[column, 0] += data[entry]
        sums[column, 1] += data[entry] ** 2
    return sums
