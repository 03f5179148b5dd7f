"""Expression, normalised block by block as it is read. The user's matrix is never changed."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import numpy as np
from scipy import sparse

from paretope._data.annotations import Annotations
from paretope._data.baselines import Baselines
from paretope._data.blocks import Visit
from paretope._data.features import GENES
from paretope._data.matrix import Matrix
from paretope._data.reading import Values
from paretope._data.scratch import joined
from paretope._data.transpose import Columns, Strip
from paretope._types import Array
from paretope.toolkit.jit import kernel

if TYPE_CHECKING:
    import pandas as pd

Result = TypeVar("Result")


class _Run(Protocol):
    """What expression uses of a plugin's context."""

    @property
    def notes(self) -> list[str]: ...

    def check(self) -> None: ...

    def note(self, text: str) -> None: ...


@dataclass(frozen=True)
class ExpressionBlock:
    """Consecutive cells. `linear` and `log` are computed each time that they are read."""

    rows: slice
    """These are the cells' rows among all cells."""
    raw: sparse.csr_array
    """These are the counts wherever they can be had, or else the values as `values` names them."""
    size_factors: Array | None
    """These are the cells' relative depths, or None if the values need no normalising."""
    logged: bool
    """This is False if the stored values are counts, which `log` has yet to transform."""

    @property
    def linear(self) -> sparse.csr_array:
        """Counts over size factors, also where the stored values are their logarithms."""
        data = np.expm1(self.raw.data) if self.logged else self.raw.data
        if self.size_factors is not None:
            factors = np.where(self.size_factors > 0, self.size_factors, np.inf)
            data = _divided(data, self.raw.indptr, factors)
        return self._like_raw(data)

    @property
    def log(self) -> sparse.csr_array:
        """The logarithm of 1 + `linear`, or the stored values where they need no normalising."""
        if self.size_factors is None:
            return self.raw
        values = self.linear
        np.log1p(values.data, out=values.data)
        return values

    def _like_raw(self, data: Array) -> sparse.csr_array:
        return sparse.csr_array((data, self.raw.indices, self.raw.indptr), shape=self.raw.shape)


class Moments(NamedTuple):
    """Each gene's mean and standard deviation. A constant gene's deviation is exactly zero."""

    mean: Array
    std: Array


@dataclass(frozen=True)
class Expression:
    """A read-only cells × genes matrix.

    `stack` and `sum` may run their function on dask workers, so it must only return values. Their
    further arguments are arrays with a row a cell, of which it gets the block's part.
    """

    matrix: Matrix
    """This is the stored matrix. A plugin reads it through `map`, `stack` and `sum`."""
    genes: "pd.Index"
    """These are the genes' names, which are unique."""
    symbols: "pd.Index | None"
    """These are the genes' symbols, where `genes` are identifiers and `var` has symbols."""
    values: Values
    """This is `"counts"` (also if recovered), `"log"` (natural), `"scaled"` or `"traits"`."""
    whole: bool
    """This says whether all values are non-negative whole numbers."""
    size_factors: Array
    """Each cell's relative depth is 1 if its values are normalised. A row that is no cell has 0."""
    depth: Array
    """These are the counts per cell, or the detected genes where the counts are gone."""
    context: _Run
    """This lets the user cancel between blocks."""
    variable: Array | None = None
    """This is a mask of the genes that `preprocess` found variable."""
    n_signal: int | None = None
    """This many components stood above noise in `preprocess`."""
    eligible: Array | None = None
    """This is a mask of the genes that the embedder lets shape the archetypes."""
    annotations: Annotations = field(default_factory=Annotations)
    """This gives the cells' samples, positions and other columns."""
    ids: "pd.Index | None" = None
    """These are the genes' identifiers, where `genes` are symbols and `var` has identifiers."""
    feature_types: tuple[str, ...] = (GENES,)
    """These say what the columns are, such as `"genes"`, `"antibodies"` or `"peaks"`."""
    baselines: Baselines | None = None
    """These are the baselines that the counts have been divided by. See `over`."""

    @property
    def n_cells(self) -> int:
        """The number of cells."""
        return self.matrix.n_rows

    @property
    def on_disk(self) -> bool:
        """Whether the matrix may be larger than memory."""
        return self.matrix.blocks.source.on_disk

    @property
    def spellings(self) -> list["pd.Index"]:
        """The ways to name the genes, from `genes` first to the most readable last."""
        readable = self.genes if self.symbols is None else self.symbols
        if self.ids is not None:
            return [self.genes, self.ids, readable]
        return [self.genes] if self.symbols is None else [self.genes, readable]

    def other_modalities(self) -> dict[str, "Expression"]:
        """Return the same cells in each further modality. One that lacks it has size factor 0."""
        return {} if self.values == "traits" else self.annotations.modalities(self.feature_types)

    @property
    def offsets(self) -> tuple[Array, Array]:
        """Each cell's sample, and the samples' offsets. Without `baselines`, one row of zeros."""
        if self.baselines is None:
            return np.zeros(self.n_cells, np.int8), np.zeros((1, len(self.genes)))
        return self.baselines.samples, self.baselines.offsets.astype(np.float64)

    def matching(self, pattern: re.Pattern[str]) -> Array:
        """Return a mask of the genes in whose name or symbol a regular expression is found."""
        found = np.zeros(len(self.genes), bool)
        for names in self.spellings:
            found |= np.fromiter(map(bool, map(pattern.search, map(str, names.tolist()))), bool)
        return found

    def subset(self, rows: Array) -> "Expression":
        """Return the given cells, which must ascend."""
        if len(rows) == self.n_cells:
            return self
        return replace(
            self,
            matrix=self.matrix.subset(rows),
            size_factors=self.size_factors[rows],
            depth=self.depth[rows],
            annotations=self.annotations.subset(rows),
            baselines=self.baselines and self.baselines.subset(rows),
        )

    def of_genes(self, columns: Array) -> "Expression":
        """Return the given distinct genes, in that order, with the size factors of all genes."""
        return replace(
            self,
            matrix=self.matrix.of_columns(columns),
            genes=self.genes[columns],
            symbols=None if self.symbols is None else self.symbols[columns],
            ids=None if self.ids is None else self.ids[columns],
            variable=None if self.variable is None else self.variable[columns],
            eligible=None if self.eligible is None else self.eligible[columns],
            baselines=self.baselines and self.baselines.of_genes(columns),
        )

    def over(self, baselines: Baselines | None) -> "Expression":
        """Return these cells with any counts divided by their samples' factors."""
        if baselines is None or self.values != "counts":
            return self if baselines is None else replace(self, baselines=baselines)
        matrix = replace(self.matrix, baselines=baselines)
        return replace(self, matrix=matrix, baselines=baselines, whole=False)

    def as_traits(self) -> "Expression":
        """Return the values as they are stored, whatever they look like."""
        matrix, ones = replace(self.matrix, decoding=None), np.ones(self.n_cells)
        return replace(self, matrix=matrix, values="traits", size_factors=ones)

    def loaded(self) -> "Expression":
        """Return these cells in memory, for several passes over a sample of a large matrix."""
        return replace(self, matrix=Matrix.of(self.stack(lambda block: block.raw)))

    @cached_property
    def depth_weights(self) -> Array:
        """Each gene's `linear` mean over its variance. These weights estimate depth best.

        They are scaled to give the mean cell its plain total.
        """
        mean, std = self.moments_of(lambda block: block.linear)
        rest = 1 - mean / (mean.sum() or 1)  # dividing by the total takes this from the variance
        weights = mean * rest / np.where(std > 0, std, np.inf) ** 2
        return weights * mean.sum() / (weights @ mean or 1)

    def steadied(self, sums: Array | None = None) -> "Expression":
        """Return these cells with size factors that no few genes dominate.

        A plain total follows the noise of the highest genes, and passes it to every other gene.
        `sums` are `linear` times `depth_weights`, for a caller that has them already.
        """
        if self.values not in ("counts", "log"):
            return self
        if sums is None:
            weights = self.depth_weights
            sums = self.stack(lambda block: block.linear @ weights)
        factors = self.size_factors * np.where(sums > 0, sums / (sums.mean() or 1), 1)
        units = self.count_units
        depth = self.depth if units is None else np.rint(sums / units).clip(min=1)
        return replace(self, size_factors=factors, depth=depth)

    @cached_property
    def count_units(self) -> Array | None:
        """What one count is in each cell's `linear` values; None unless the counts are whole."""
        if not (self.whole and self.values == "counts"):
            return None
        return 1 / np.where(self.size_factors > 0, self.size_factors, 1)

    def map(self, function: Callable[[ExpressionBlock], Result]) -> Iterator[Result]:
        """Yield `function` of each block, in order. Blocks run on this process's threads."""
        return self.matrix.blocks.here(*self._visiting(function, ()))

    def stack(self, function: Callable[..., Any], *per_cell: Array) -> Any:
        """Return the rows that `function` gives for each block as one array, or one CSR matrix."""
        parts = self.matrix.blocks.anywhere(*self._visiting(function, per_cell))
        first = next(parts)
        if sparse.issparse(first):
            return sparse.vstack([first, *parts], format="csr")
        return joined(chain([first], parts), self.n_cells, spill=self.on_disk)

    def sum(
        self,
        function: Callable[..., Any],
        *per_cell: Array,
        add: Callable[[Any, Any], Array] | None = None,
    ) -> Array:
        """Return the sum of `function` over the blocks.

        `add(total, result)` may add in a way of its own; the first `total` is None.
        """
        return self.matrix.blocks.sum(*self._visiting(function, per_cell), add)

    def map_genes(
        self, function: Callable[[int, Array, Array], Result], *, raw: bool = False
    ) -> list[Result]:
        """Return `function(gene, rows, values)` for each gene's non-zero log or raw values.

        This holds the matrix by column, in six bytes an entry; on disk, if the matrix is there.
        """
        visiting = self._visiting(lambda block: Strip.of(block.raw if raw else block.log), ())
        columns = Columns(self.matrix.blocks.anywhere(*visiting), spill=self.on_disk)
        return columns.map(function, self.context.check)

    def _visiting(
        self, function: Callable[..., Any], per_cell: tuple[Array, ...]
    ) -> tuple[Visit, list[Array], Callable[[], None]]:
        logged = self.values != "counts"
        rescales = not (logged and np.isin(self.size_factors, (0, 1)).all())

        def visit(rows: slice, raw: sparse.csr_array, factors: Array, *own: Array) -> Any:
            return function(ExpressionBlock(rows, raw, factors if rescales else None, logged), *own)

        return self.matrix.visiting(visit), [self.size_factors, *per_cell], self.context.check

    @cached_property
    def moments(self) -> Moments:
        """The moments of the log values."""
        return self.moments_of(lambda block: block.log)

    def moments_of(self, read: Callable[[ExpressionBlock], sparse.csr_array]) -> Moments:
        """Return the moments of the matrix that `read` makes of each block."""

        def visit(block: ExpressionBlock) -> Array:
            values = read(block)
            return _column_sums(values.data, values.indices, values.shape[1])

        mean, square = self.sum(visit).T / self.n_cells
        variance = square - mean**2
        variance[variance < 1e-13 * square] = 0  # rounding is all that a constant leaves
        return Moments(mean, np.sqrt(variance * self.n_cells / max(self.n_cells - 1, 1)))


@kernel
def _divided(data: Array, indptr: Array, factors: Array) -> Array:
    out = np.empty_like(data)
    for row in range(len(factors)):
        own, quotients = data[indptr[row] : indptr[row + 1]], out[indptr[row] : indptr[row + 1]]
        for entry in range(len(own)):
            quotients[entry] = own[entry] / factors[row]
    return out


@kernel
def _column_sums(data: Array, indices: Array, n_columns: int) -> Array:
    sums = np.zeros((n_columns, 2))
    for entry in range(len(data)):
        column = np.uintp(indices[entry])
        sums[column, 0] += data[entry]
        sums[column, 1] += data[entry] ** 2
    return sums
