"""Which embedding, dimensions and cells a fit uses."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from anndata import AnnData

from paretope._data.annotations import numeric_matrix
from paretope._data.cells import Cells
from paretope._data.source import Source
from paretope._store.embeddings import KEY, USUAL_REPS, WEIGHT, Embedded, is_centred
from paretope._store.entries import NICHE, digest, load_annotations
from paretope._store.matrices import has_expression
from paretope._types import Array
from paretope.errors import InputError, OutOfDateError, whole_number

# These bend or replace the distances between cells, so their corners are no archetypes.
_PICTURE = re.compile(r"umap|t[-_]?sne|draw_graph|phate|pacmap|trimap|mde|spatial", re.IGNORECASE)


@dataclass(frozen=True)
class Space:
    """Columns `dims` of `obsm[rep]`."""

    rep: str
    dims: list[int]
    embedding: str | None = None  # the key of the `preprocess` that made it, if one did
    axes: str | None = None  # the same for two spaces only if their dimensions mean the same
    n_signal: int | None = None  # dimensions above noise, where that is known for this embedding
    spare: Sequence[int] = ()  # the dimensions of noise, which are added where K needs them
    extra: int | None = None  # if set, K archetypes get the first K − 1 + `extra` dimensions
    _signal: Sequence[int] = ()
    chosen: Array | None = None  # a mask, if only some of the embedded cells are fitted

    @classmethod
    def choose(cls, adata: AnnData, use_rep: str | None, n_dims: int | None, k: int) -> "Space":
        """Apply the defaults: the latest embedding, in the dimensions that its embedder chose."""
        load_annotations(adata)
        latest = Embedded.find(adata)
        rep = use_rep or _default_rep(adata, (latest.reps if latest else USUAL_REPS[:1])[-1])
        width = numeric_matrix(adata.obsm, rep).shape[1]
        made = Embedded.find(adata, rep)
        made = made if made and made.own_reps(rep) else None
        if use_rep is None:
            _require_these_cells(adata, rep, made)
        if made and not made.problem():
            key: str | None = made.key
            record = made.record
            axes: str | None = digest(record.get("id", record), rep)
        else:
            variances = _scanpys_variances(adata, rep)
            key, axes = None, None if variances is None else digest(variances)
            record = latest.record if latest and axes and latest.locate_matrix() else {}
        signal = [dim for dim in record["dims"] if dim < width] if record else None
        signal = signal if record.get("tested", True) else None
        space = cls(rep, list(range(width)), key, axes, None if signal is None else len(signal))
        if n_dims is not None:
            return replace(space, dims=list(range(whole_number("n_dims", n_dims, 1, width))))
        if signal is None or record["values"] == "traits":  # few, and each measured for a reason
            return space
        spare = [dim for dim in range(width) if dim not in signal]
        extra = record.get("extra_dims") if key else None
        return replace(space, spare=spare, extra=extra, _signal=signal).for_k(k)

    def of_cells(self, adata: AnnData, mask: Array | None, k: int) -> "Space":
        """Return the space for some cells. What varies among few need not lead among all."""
        if mask is None:
            return self
        kept, made = self.kept_cells(adata), self.made(adata)
        if made and self.embedding and (mask & made.passed_over()).any():
            raise InputError(
                f"obsm[{self.rep!r}] was made without some of these cells. {made.renewal}, and "
                "pass it the same cells."
            )
        return self if mask[kept].all() else replace(self, chosen=mask, extra=None).for_k(k)

    def for_k(self, k: int) -> "Space":
        """Return the space that `k` archetypes are fitted in."""
        if self.extra is None:
            return self.above_noise(k)
        return replace(self, dims=self.widest.dims[: k - 1 + self.extra])

    def above_noise(self, k: int) -> "Space":
        """Return all dimensions that stand above noise, and as many more as `k` archetypes need."""
        if not (self._signal or self.spare):
            return self
        added = self.spare[: max(max(k - 1, 1) - len(self._signal), 0)]
        return replace(self, dims=sorted([*self._signal, *added]))

    @property
    def widest(self) -> "Space":
        """Every dimension that any number of archetypes may be fitted in."""
        return replace(self, dims=sorted([*self._signal, *self.spare]) or self.dims)

    @property
    def of_neighbourhoods(self) -> bool:
        """Whether it describes what surrounds the cells, and not their own expression."""
        return self.rep.endswith(NICHE)

    @classmethod
    def recorded(cls, adata: AnnData, record: Mapping[str, Any]) -> "Space":
        """Return the space of a stored fit or selection."""
        if "embedding" in record:
            return cls(record["use_rep"], record["dims"], record["embedding"], record["axes"])
        made = Embedded.find(adata, record["use_rep"])  # format 1 does not name it
        return cls(record["use_rep"], record["dims"], made.key if made else None)

    @property
    def record(self) -> dict[str, Any]:
        """What a fit or a selection stores about its space."""
        return {
            "use_rep": self.rep,
            "dims": self.dims,
            "embedding": self.embedding,
            "axes": self.axes,
        } | ({} if self.chosen is None else {"some_cells": True})

    def made(self, adata: AnnData) -> Embedded | None:
        """Return the `preprocess` to read expression by: this space's own, or else the latest."""
        return Embedded.under(adata, self.embedding) if self.embedding else Embedded.find(adata)

    def all_cells(self, adata: AnnData) -> Cells:
        """Return every cell of `adata` in this space."""
        return Cells(Source.of(numeric_matrix(adata.obsm, self.rep), self.dims))

    def checksum(self, adata: AnnData) -> int:
        """Return a number that changes with the cells' coordinates, but not with their order."""
        return int(self.all_cells(adata).fingerprints().sum())

    def is_in(self, adata: AnnData) -> bool:
        """Say whether `adata` has this embedding, with enough dimensions."""
        return self.rep in adata.obsm and adata.obsm[self.rep].shape[1] > max(self.dims)

    def kept_cells(self, adata: AnnData) -> Array:
        """Return a mask of the cells that have counts, as far as `preprocess` has told."""
        made = self.made(adata)
        return made.kept_cells() if made and made.locate_matrix() else np.ones(adata.n_obs, bool)

    def weighted(self, adata: AnnData, cells: Cells, rows: Array) -> Cells:
        """Return the cells in `rows` with the weights that their embedder gave them, if any."""
        made = self.made(adata) if self.embedding else None
        weights = None if made is None else made.part("obs", WEIGHT)
        return cells if weights is None else cells.reweighted(weights.to_numpy()[rows])

    def cells_to_fit(self, adata: AnnData) -> tuple[Array, Cells]:
        """Return the rows and coordinates of the cells that have counts."""
        cells, kept = self.all_cells(adata), self.kept_cells(adata)
        kept = kept if self.chosen is None else kept & self.chosen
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
    others = [rep for rep in adata.obsm if not rep.startswith((KEY, *stored))]
    usable = [rep for rep in others if not _PICTURE.search(rep)]
    if len(usable) == 1 and not has_expression(adata):
        return usable[0]
    hint = f", or pass use_rep, one of {', '.join(map(repr, others))}" if others else ""
    raise InputError(f"There is no embedding {expected!r}. Call paretope.preprocess first{hint}.")


def _require_these_cells(adata: AnnData, rep: str, made: Embedded | None) -> None:
    """Refuse, as a default, the components of other cells: they miss what varies among these."""
    others = "was made for other cells, as before subsetting or concatenating"
    if made is None:
        if not Embedded.under(adata, KEY).own_reps(rep) and _may_be_of_these_cells(adata, rep):
            return
        problem, renewal = others, "Call paretope.preprocess again"
    elif not made.has_same_cells():
        problem, renewal = others, made.renewal
    elif why := made.problem():
        problem, renewal = f"is out of date: {why}", made.renewal
    else:
        return
    raise OutOfDateError(f"obsm[{rep!r}] {problem}. {renewal}, or pass use_rep={rep!r} to keep it.")


def _may_be_of_these_cells(adata: AnnData, rep: str) -> bool:
    """Judge a user's own PCA by its means, which are zero on the cells that it was made for."""
    if rep != USUAL_REPS[0] or not has_expression(adata):
        return True
    cells = Cells(numeric_matrix(adata.obsm, rep))
    if _scanpys_variances(adata, rep) is not None:
        return is_centred(cells)
    return is_centred(cells, 5 / np.sqrt(len(cells)))  # standard errors, for any other tool's


def _scanpys_variances(adata: AnnData, rep: str) -> Array | None:
    """Return the variances of the components, if scanpy's PCA made `obsm[rep]`."""
    stored = adata.uns.get("pca")
    if rep != USUAL_REPS[0] or not isinstance(stored, Mapping) or "variance" not in stored:
        return None
    variances = np.asarray(stored["variance"], np.float32)
    return variances if variances.shape == adata.obsm[rep].shape[1:] else None
