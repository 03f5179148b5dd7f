"""Which embedding, dimensions and cells a fit uses."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from anndata import AnnData

from paretope._data.cells import Cells
from paretope._data.source import Source
from paretope._fitting.recipe import whole_number
from paretope._store.preprocessing import (
    embedding_values,
    kept_cells,
    own_embeddings,
    preprocessing_record,
)
from paretope._types import Array
from paretope.errors import InputError


@dataclass(frozen=True)
class Space:
    """Columns `dims` of `obsm[rep]`."""

    rep: str
    dims: list[int]
    n_signal: int | None = None  # dimensions above noise, where that is known for this embedding
    raised: bool = False  # whether noise dimensions were added to make room for K archetypes

    @classmethod
    def choose(cls, adata: AnnData, use_rep: str | None, n_dims: int | None, k: int) -> "Space":
        """Apply the defaults: the recorded embedding, in the dimensions that stand above noise."""
        record = preprocessing_record(adata)
        rep = use_rep or _default_rep(adata, record.get("use_rep", "X_pca"))
        own = own_embeddings(adata, rep)
        if not record and own:
            raise InputError(
                f"obsm[{rep!r}] was made by paretope for other sets of cells, as before "
                "concatenating. Call paretope.preprocess again."
            )
        width = embedding_values(adata, rep).shape[1]
        from_genes = own or (
            rep == "X_pca" and "PCs" in adata.varm and adata.varm["PCs"].shape[1] == width
        )
        signal = [dim for dim in record["dims"] if dim < width] if record and from_genes else None
        n_signal = None if signal is None else len(signal)
        if n_dims is not None:
            return cls(rep, list(range(whole_number("n_dims", n_dims, 1, width))), n_signal)
        if signal is None or record["values"] == "traits":  # few, and each measured for a reason
            return cls(rep, list(range(width)), n_signal)
        spare = [dim for dim in range(width) if dim not in signal]
        added = spare[: max(max(k - 1, 1) - len(signal), 0)]
        return cls(rep, sorted(signal + added), n_signal, raised=bool(added))

    def all_cells(self, adata: AnnData) -> Cells:
        """Return every cell of `adata` in this space."""
        return Cells(Source.of(embedding_values(adata, self.rep), self.dims))

    def matches(self, adata: AnnData, fingerprints: Any) -> bool:
        """Say whether each cell of `adata` lies where it did when `fingerprints` were taken."""
        if fingerprints is None or not self.is_in(adata):
            return False
        return self.all_cells(adata).has_fingerprints(Source.of(fingerprints, [0]))

    def checksum(self, adata: AnnData) -> int:
        """Return a number that changes with the cells' coordinates, but not with their order."""
        return int(self.all_cells(adata).fingerprints().sum())

    def is_in(self, adata: AnnData) -> bool:
        """Say whether `adata` has this embedding, with enough dimensions."""
        return self.rep in adata.obsm and adata.obsm[self.rep].shape[1] > max(self.dims)

    def cells_to_fit(self, adata: AnnData) -> tuple[Array, Cells]:
        """Return the rows and coordinates of the cells that have counts."""
        cells, kept = self.all_cells(adata), kept_cells(adata)
        if not kept.any():
            raise InputError("The AnnData has no cells with counts.")
        rows = np.flatnonzero(kept)
        cells = (cells if kept.all() else cells.subset(rows)).kept()
        cells.require_finite(lambda row: f"row {rows[row]} ({adata.obs_names[rows[row]]})")
        return rows, cells


def _default_rep(adata: AnnData, expected: str) -> str:
    if expected in adata.obsm:
        return expected
    stored = tuple(key for key in adata.uns if key in adata.obsm)
    others = [rep for rep in adata.obsm if not rep.startswith(("paretope", *stored))]
    if len(others) == 1 and (adata.n_vars == 0 or adata.X is None):
        return others[0]
    hint = f", or pass use_rep, one of {', '.join(map(repr, others))}" if others else ""
    raise InputError(f"There is no embedding {expected!r}. Call paretope.preprocess first{hint}.")
