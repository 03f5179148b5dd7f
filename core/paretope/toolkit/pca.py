"""Principal components of sparse data, through the genes' covariance matrix."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import eigsh

from paretope._data.cells import Cells
from paretope._data.expression import Expression
from paretope._types import Array
from paretope.errors import InputError
from paretope.toolkit.jit import kernel
from paretope.toolkit.lanes import WIDTH, load, padded, repeat, store
from paretope.toolkit.threads import parallel_map
from paretope.toolkit.usage_kernels import lane_matrix

__all__ = [
    "Components",
    "covariance",
    "gene_components",
    "leading_components",
    "least_squares",
    "project_genes",
    "regressed_map",
    "times",
]

_MAX_SPARSE_DENSITY = 0.25  # denser blocks multiply faster through BLAS
_GENES_A_TASK = 64
_MAX_GENES, _N_COMPONENTS = 2000, 50


class Components(NamedTuple):
    """The leading components of a covariance matrix."""

    variances: Array
    """These are the eigenvalues, in falling order."""
    loadings: Array
    """These are the eigenvectors, as genes × components."""


def gene_scales(expression: Expression, genes: Array) -> Array:
    """Return what each of `genes` is divided by before PCA. Only traits differ in their units."""
    return expression.moments.std[genes] if expression.values == "traits" else np.ones(len(genes))


def covariance(expression: Expression, genes: Array) -> Array:
    """Compute the covariance of some genes' log values, in one pass. Traits are standardised.

    Args:
        expression: The cells' expression.
        genes: The genes' column numbers.

    Returns:
        A genes × genes matrix.

    Example:
        >>> covariance(subject.expression, np.arange(4)).shape
        (4, 4)
    """
    products = expression.of_genes(genes).sum(lambda block: block.log, add=add_products)
    scale = gene_scales(expression, genes) * np.sqrt(max(expression.n_cells - 1, 1))
    _finish(products, expression.moments.mean[genes] * np.sqrt(expression.n_cells), 1 / scale)
    return products


def add_products(total: Array | None, block: sparse.csr_array) -> Array:
    """Add `block.T @ block` to at least the upper triangle of `total`. The block must be sorted."""
    products = np.zeros((block.shape[1],) * 2) if total is None else total
    if block.nnz > _MAX_SPARSE_DENSITY * block.shape[0] * block.shape[1]:
        dense = block.toarray()
        products += dense.T @ dense
        return products
    # Each column lists where its entries lie in `block`, so a task fills whole rows of `products`.
    places = np.arange(block.nnz, dtype=np.int32)
    columns = sparse.csr_array((places, block.indices, block.indptr), block.shape).tocsc()
    index_arrays = block.indices, block.indptr, columns.data, columns.indices, columns.indptr
    arrays = [block.data, *(array.astype(np.uint32) for array in index_arrays)]
    parallel_map(
        lambda first: _add_rows(first, products[first : first + _GENES_A_TASK], *arrays),
        range(0, len(products), _GENES_A_TASK),
    )
    return products


def mirror(products: Array) -> None:
    """Copy the upper triangle onto the lower."""
    _finish(products, np.zeros(len(products)), np.ones(len(products)))


def leading_components(matrix: Array, n: int, tolerance: float = 1e-9) -> Components:
    """Find the largest eigenvalues of a covariance matrix, with their eigenvectors.

    Args:
        matrix: The symmetric matrix.
        n: The number of components.
        tolerance: The relative accuracy of the iteration that large matrices take.

    Returns:
        The components. Each eigenvector's largest entry is positive.

    Example:
        >>> leading_components(np.diag([1.0, 4.0, 2.0]), 2).variances
        array([4., 2.])
    """
    size = len(matrix)
    if size < max(10 * n, 200):
        variances, loadings = linalg.eigh(matrix, subset_by_index=(size - n, size - 1))
    else:
        start = np.random.default_rng(0).normal(size=size).astype(matrix.dtype)
        variances, loadings = eigsh(matrix, n, which="LA", v0=start, tol=tolerance)
    order = np.argsort(-variances, kind="stable")
    loadings = loadings[:, order]
    loadings *= np.sign(loadings[np.abs(loadings).argmax(axis=0), np.arange(n)])
    return Components(np.maximum(variances[order], 0), loadings)


def gene_components(expression: Expression, genes: Array, n: int) -> Components:
    """Compute a PCA of some genes' log values.

    Args:
        expression: The cells' expression.
        genes: The genes' column numbers.
        n: The number of components.

    Returns:
        The components, with loadings for all genes. Those of the other genes are 0.

    Example:
        >>> gene_components(subject.expression, np.arange(50), 2).loadings.shape
        (300, 2)
    """
    variances, scaled = leading_components(covariance(expression, genes), n)
    loadings = np.zeros((len(expression.genes), n))
    loadings[genes] = scaled / gene_scales(expression, genes)[:, None]
    return Components(variances, loadings)


def project_genes(expression: Expression, loadings: Array, mean: Array | None = None) -> Array:
    """Multiply the cells' centred log values by loadings.

    Args:
        expression: The cells' expression.
        loadings: Genes × components, for all genes.
        mean: The value to subtract from each gene. By default it is the gene's mean.

    Returns:
        The coordinates, as cells × components in float32.

    Example:
        >>> project_genes(subject.expression, np.eye(300, 2)).shape
        (600, 2)
    """
    used = np.flatnonzero(loadings.any(axis=1)) if loadings.any() else np.arange(1)
    loadings = np.ascontiguousarray(loadings[used])
    offset = (expression.moments.mean if mean is None else mean)[used] @ loadings
    return expression.of_genes(used).stack(
        lambda block: (times(block.log, loadings) - offset).astype(np.float32)
    )


def times(block: sparse.csr_array, dense: Array) -> Array:
    """Multiply a sparse block by a dense matrix, several times faster than scipy does.

    Args:
        block: Cells × genes, such as a block's `log`.
        dense: Genes × a few columns.

    Returns:
        The dense product.

    Example:
        >>> from scipy.sparse import csr_array
        >>> times(csr_array([[1.0, 0.0, 2.0]]), np.ones((3, 2)))
        array([[3., 3.]])
    """
    return _times(block.data, block.indices, block.indptr, padded(dense))[:, : dense.shape[1]]


def least_squares(predictors: Cells, targets: Array) -> Array:
    """Regress values on the cells' centred coordinates, block by block.

    Args:
        predictors: The cells.
        targets: The values to explain, as cells × T.

    Returns:
        The slopes, as dimensions × T.

    Example:
        >>> x = np.arange(5.0)[:, None]
        >>> least_squares(pt.plugins.Cells(x), 3 * x + 1).round(2)
        array([[3.]])
    """
    mean = predictors.mean
    cross = predictors.sum(lambda block, own: (block.values - mean).T @ own, targets)
    return np.linalg.lstsq(predictors.covariance, cross / len(predictors), rcond=1e-12)[0]


def regressed_map(
    expression: Expression, genes: Array, coordinates: Array
) -> tuple[Array, Array, Array]:
    """Learn cells' coordinates from some genes' log values, through their principal components.

    Args:
        expression: The cells' expression.
        genes: The column numbers of the genes to choose from. Variable ones are preferred.
        coordinates: The same cells' coordinates.

    Returns:
        The chosen genes in rising order, the genes × D matrix that their log values are multiplied
        by, and the offset that is then added.

    Example:
        >>> genes, mapping, _ = regressed_map(subject.expression, np.arange(9), subject.usage)
        >>> mapping.shape
        (9, 3)
    """
    std = expression.moments.std[genes]
    preferred = std > 0 if expression.variable is None else expression.variable[genes] & (std > 0)
    enough = preferred.sum() if preferred.sum() >= _N_COMPONENTS else np.count_nonzero(std)
    if enough == 0:
        raise InputError("None of the shared genes varies between the fitted cells.")
    genes = np.sort(genes[np.lexsort((-std, ~preferred))[: min(enough, _MAX_GENES)]])
    width = min(_N_COMPONENTS, len(genes), len(coordinates) - 1)
    loadings = gene_components(expression, genes, width).loadings
    slopes = least_squares(Cells(project_genes(expression, loadings)), coordinates)
    mapping = loadings[genes] @ slopes
    return genes, mapping, Cells(coordinates).mean - expression.moments.mean[genes] @ mapping


@kernel
def _times(data: Array, indices: Array, indptr: Array, dense: Array) -> Array:
    products = lane_matrix(len(indptr) - 1, dense.shape[1])
    for row in range(len(products)):
        own, columns = data[indptr[row] : indptr[row + 1]], indices[indptr[row] : indptr[row + 1]]
        for lane in range(0, dense.shape[1], WIDTH):
            # Two sums, so that an addition need not wait for the one before.
            even = odd = repeat(0.0)
            for entry in range(0, len(own) - 1, 2):
                even += load(dense, columns[entry], lane) * own[entry]
                odd += load(dense, columns[entry + 1], lane) * own[entry + 1]
            if len(own) % 2:
                even += load(dense, columns[-1], lane) * own[-1]
            store(products, row, lane, even + odd)
    return products


@kernel
def _add_rows(
    first: int,
    out: Array,
    data: Array,
    indices: Array,
    indptr: Array,
    places: Array,
    cells: Array,
    starts: Array,
) -> None:
    for gene in range(len(out)):
        row = out[gene]
        for entry in range(starts[first + gene], starts[first + gene + 1]):
            place, end = places[entry], indptr[cells[entry] + 1]
            values, partners = data[place:end], indices[place:end]
            own = values[0]
            for other in range(len(values)):
                row[partners[other]] += own * values[other]


@kernel
def _finish(products: Array, means: Array, factors: Array) -> None:
    """Centre and scale the upper triangle, and mirror it, in place and tile by tile."""
    for first in range(0, len(products), 64):
        for j in range(first, len(products)):
            for i in range(first, min(first + 64, j + 1)):
                value = (products[i, j] - means[i] * means[j]) * factors[i] * factors[j]
                products[i, j] = products[j, i] = value
