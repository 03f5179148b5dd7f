"""What the network reads: mini-batches of counts, and the encoder's view of them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from paretope.plugins import Expression
from paretope.toolkit import Array
from paretope.toolkit.pca import covariance, leading_components

_SHUFFLED_TOGETHER = 16_384  # cells read at a time, from anywhere in the matrix


class Batch(NamedTuple):
    """Dense float32 arrays of a fixed size. Rows that only pad it are not `valid`."""

    counts: Array
    inputs: Array
    library: Array
    valid: Array
    log_factorials: Array


def principal_view(counts: Expression, genes: Array, k: int) -> dict[str, Array]:
    """Return the arrays that turn counts into max(2K, 8) scaled principal components."""
    n_components = min(max(2 * k, 8), len(genes), counts.n_cells - 1)
    matrix = covariance(counts, genes).astype(np.float32)
    variances, loadings = leading_components(matrix, n_components, 1e-3)
    loadings = loadings.astype(np.float64) / np.sqrt(variances.mean())
    return {
        "input_loadings": loadings,
        "input_offset": counts.moments.mean[genes] @ loadings,
        "input_depth": np.array([np.median(counts.depth)]),
    }


def encoder_inputs(state: Mapping[str, Array], block: sparse.csr_array) -> Array:
    """Return the encoder's input for raw counts of all genes: components, or else shares."""
    modelled = block[:, state["genes"]]
    if "input_loadings" not in state:
        return modelled.toarray() / modelled.sum(axis=1).clip(min=1)[:, None]
    factors = state["input_depth"] / block.sum(axis=1).clip(min=1)
    modelled.data = np.log1p(modelled.data * np.repeat(factors, np.diff(modelled.indptr)))
    return modelled @ state["input_loadings"] - state["input_offset"]


class Reader:
    """Serves some cells in batches. It holds only sparse counts, and only so many at a time."""

    def __init__(
        self, counts: Expression, rows: Array, state: Mapping[str, Array], size: int
    ) -> None:
        self._counts, self._rows, self._state, self._size = counts, rows, state, size
        self._held = self._read(rows) if len(rows) <= _SHUFFLED_TOGETHER else None

    def __len__(self) -> int:
        return sum(-(-len(part) // self._size) for part in self._parts(self._rows))

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        """Yield every cell once, in a new random order."""
        for rows in self._parts(rng.permutation(self._rows)):
            counts, inputs, constants = self._held or self._read(rows)
            for chosen in np.array_split(rng.permutation(len(rows)), -(-len(rows) // self._size)):
                valid, chosen = np.arange(self._size) < len(chosen), np.resize(chosen, self._size)
                dense = counts[chosen].toarray()
                library = dense.sum(axis=1, keepdims=True).clip(min=1)
                seen = dense / library if inputs is None else inputs[chosen]
                yield Batch(dense, seen, library, valid, constants[chosen])

    def _parts(self, rows: Array) -> list[Array]:
        return np.array_split(rows, -(-len(rows) // _SHUFFLED_TOGETHER))

    def _read(self, rows: Array) -> tuple[sparse.csr_array, Array | None, Array]:
        block = self._counts.subset(np.sort(rows)).stack(lambda block: block.raw)
        inputs = (
            encoder_inputs(self._state, block).astype(np.float32)
            if "input_loadings" in self._state
            else None
        )
        counts = block[:, self._state["genes"]].astype(np.float32)
        constants = sparse.csr_array(
            (gammaln(counts.data + 1), counts.indices, counts.indptr), counts.shape
        )
        return counts, inputs, constants.sum(axis=1)
