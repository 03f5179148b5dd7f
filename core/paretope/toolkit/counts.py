"""The counts of the genes that tell cells' states."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from paretope._data.expression import Expression
from paretope._data.features import CONTROL_PROBE
from paretope._data.scratch import allocate, release
from paretope._types import Array

__all__ = [
    "Counts",
    "eligible_genes",
    "mitochondrial_genes",
    "pure_profiles",
    "scaled_rows",
    "side_by_side",
    "stack_counts",
]

_JOINED_AT_ONCE = 4096  # rows

MITOCHONDRIAL = re.compile(
    r"(?i:(^|_)mt[-:._])"
    r"|^ENSG00000(198(888|763|804|712|899|938|840|886|786|695|727)|228253|212907|211459|210082)"
    r"|^ENSMUSG000000(643(3[6-9]|[4-6]\d|7[0-2])|65947)"
)
_WITHOUT_PREFIX = re.compile(r"^(ND[1-6]|ND4L|COX[1-3]|ATP[68]|CYTB)$")  # NCBI's names for them
_CONTROL = re.compile(rf"^(ERCC[-_.]?\d{{5}}|SIRV\d|{CONTROL_PROBE})", re.IGNORECASE)


def mitochondrial_genes(expression: Expression) -> Array:
    """Find the genes of the mitochondrial genome by their symbols or Ensembl ids.

    Args:
        expression: Any cells.

    Returns:
        A mask of the genes.

    Example:
        >>> int(mitochondrial_genes(subject.expression).sum())
        0
    """
    bare = expression.matching(_WITHOUT_PREFIX)  # one alone may be a protein, such as COX2
    return expression.matching(MITOCHONDRIAL) | (bare & (bare.sum() > 3))


def eligible_genes(expression: Expression) -> Array:
    """Find the genes that may shape the archetypes.

    Args:
        expression: Any cells.

    Returns:
        The embedder's mask if it gave one. Otherwise a mask of all but mitochondrial genes,
        spike-ins and control probes, or of all genes if hardly any others are there.

    Example:
        >>> int(eligible_genes(subject.expression).sum())
        300
    """
    if expression.eligible is not None:
        return expression.eligible
    kept = ~(mitochondrial_genes(expression) | expression.matching(_CONTROL))
    return kept if kept.sum() > 1 and expression.values != "traits" else np.ones(len(kept), bool)


@dataclass(frozen=True)
class Counts:
    """Some genes' counts, normalised by the totals of those genes alone.

    Otherwise a cell with half its counts in mitochondria would have half as much of every other
    gene, and its damage would be back in the embedding.
    """

    expression: Expression
    """These genes, with `linear` values that sum to `scale` and a `depth` in counts."""
    scale: float
    """The median depth."""

    @classmethod
    def of(cls, expression: Expression, genes: Array) -> "Counts | None":
        """Return the counts of a mask of genes, or None if the values no longer show any."""
        if expression.values != "counts":
            return None
        if genes.all() and expression.whole:
            filled = expression.size_factors > 0
            scale = float(np.median(expression.depth[filled] / expression.size_factors[filled]))
            if np.allclose(expression.depth, scale * expression.size_factors):
                return cls(expression, scale)
        units = expression.count_units
        expression = expression.of_genes(np.flatnonzero(genes))
        sums = expression.stack(lambda block: block.linear.sum(axis=1))
        depth = sums * expression.size_factors if units is None else np.rint(sums / units)
        scale = float(np.median(depth[depth > 0])) if depth.any() else 1.0
        factors = np.where(sums > 0, expression.size_factors * sums / scale, 1)
        return cls(replace(expression, size_factors=factors, depth=depth), scale)

    def load(self, rows: Array | None = None) -> sparse.csr_array:
        """Return the counts of all cells, or of the ascending `rows`, in memory."""
        cells = self.expression if rows is None else self.expression.subset(rows)
        return stack_counts(cells, lambda counts: counts)


def stack_counts(expression: Expression, function: Callable[[sparse.csr_array], Any]) -> Any:
    """Run a function on each block's counts.

    Args:
        expression: Any cells.
        function: Takes a block of counts, and returns a row for each cell.

    Returns:
        The rows of all blocks, or None if the values no longer show any counts.

    Example:
        >>> stack_counts(subject.expression, lambda counts: counts.sum(axis=1)).shape
        (600,)
    """
    return expression.stack(lambda b: function(b.raw)) if expression.values == "counts" else None


def scaled_rows(block: sparse.csr_array, factors: Array) -> sparse.csr_array:
    """Multiply each row of a sparse matrix by its own factor.

    Args:
        block: A cells × genes matrix.
        factors: One number for each cell.

    Returns:
        The scaled matrix.

    Example:
        >>> from scipy import sparse
        >>> scaled_rows(sparse.csr_array([[1.0, 2.0]]), np.array([3.0])).toarray().tolist()
        [[3.0, 6.0]]
    """
    data = block.data * np.repeat(factors, np.diff(block.indptr))
    return sparse.csr_array((data, block.indices, block.indptr), block.shape)


def side_by_side(
    matrices: Sequence[Any], rows: Sequence[Array], *, on_disk: bool = False
) -> sparse.csr_matrix:
    """Join the features of several matrices, a block of cells at a time.

    Args:
        matrices: Cells × features, dense or sparse, in memory or in an HDF5 file.
        rows: For each matrix, every joined cell's row in it, or -1 for a row of zeros.
        on_disk: Keep a large result in a temporary file, which the verbs read block by block.

    Returns:
        The joined matrix.

    Example:
        >>> side_by_side([np.eye(2), np.ones((1, 1))], [np.arange(2), np.array([-1, 0])]).toarray()
        array([[1., 0., 0.],
               [0., 1., 1.]])
    """
    matrices = [m[:].tocsr() if getattr(m, "format", "csr") != "csr" else m for m in matrices]
    shape = len(rows[0]), sum(each.shape[1] for each in matrices)
    most = sum(m.group["data"].size if hasattr(m, "group") else m.size for m in matrices)
    index = np.int32 if most < 2**31 else np.int64
    dtype = np.result_type(np.float32, *(each.dtype for each in matrices))
    data, indices = (allocate((int(most),), each, spill=on_disk) for each in (dtype, index))
    indptr = np.zeros(shape[0] + 1, index)
    for start in range(0, shape[0], _JOINED_AT_ONCE):
        run = slice(start, start + _JOINED_AT_ONCE)
        parts = [_rows_or_zeros(m, own[run], dtype) for m, own in zip(matrices, rows, strict=True)]
        block, first = sparse.hstack(parts, "csr"), indptr[start]
        indptr[start + 1 : run.stop + 1] = first + block.indptr[1:].astype(index)
        for whole, values in ((data, block.data), (indices, block.indices)):
            whole[first : first + block.nnz] = values
            release(whole[first : first + block.nnz])
    return sparse.csr_matrix((data[: indptr[-1]], indices[: indptr[-1]], indptr), shape)


def _rows_or_zeros(matrix: Any, rows: Array, dtype: Any) -> sparse.csr_matrix:
    wanted, places = np.unique(rows[rows >= 0], return_inverse=True)
    if not len(wanted):
        return sparse.csr_matrix((len(rows), matrix.shape[1]), dtype=dtype)
    is_run = wanted[-1] - wanted[0] + 1 == len(wanted)
    values = matrix[wanted[0] : wanted[-1] + 1] if is_run else matrix[wanted]
    values = sparse.csr_matrix(values, dtype=dtype)[places]
    ends = values.indptr[np.append(0, np.cumsum(rows >= 0))]
    return sparse.csr_matrix((values.data, values.indices, ends), (len(rows), matrix.shape[1]))


def pure_profiles(counts: sparse.csr_array, usage: Array) -> Array:
    """Pool the counts of the cells that are nearly one archetype.

    Args:
        counts: A cells × genes matrix.
        usage: The cells' usages.

    Returns:
        Genes × K shares of each archetype's counts.

    Example:
        >>> from scipy import sparse
        >>> pure_profiles(sparse.csr_array([[3.0, 1.0]]), np.ones((1, 1))).round(2).tolist()
        [[0.75], [0.25]]
    """
    sums = counts.T @ usage**4
    sums += 1e-6 * sums.mean(axis=1, keepdims=True) + 1e-12
    return sums / sums.sum(axis=0)
