"""The matrices of an AnnData, and which of them to read if the user names none."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from anndata import AnnData

from paretope._data.matrix import Matrix
from paretope._data.reading import Reading, Values
from paretope._store.entries import digest
from paretope._store.matrices import derived, has_matrix, matrices_in, read_matrix
from paretope._store.origin import RAW, read_origin, require_found
from paretope._types import Array
from paretope.errors import InputError

X = "X"  # as a layer's name, it insists on X

_NONE = 9  # the rank of no matrix
_COUNTS = re.compile(r"(raw|umi|rna)?[-_. ]?(counts?|umis?)|raw|X?_?raw(_?X)?", re.IGNORECASE)
_ONLY_A_PART = re.compile(
    r"splic|ambig|nascent|mature|intron|exon|nucle|cyto|label|ambient|soup$|mask|^(new|old|M[su])$",
    re.IGNORECASE,
)


@dataclass(frozen=True, eq=False)
class Candidate:
    """Some features of `X`, of `raw.X` or of a layer."""

    adata: AnnData
    layer: str | None
    features: Array

    @cached_property
    def stored(self) -> Matrix:
        """The matrix with all features."""
        return read_matrix(self.adata, self.layer)

    @property
    def matrix(self) -> Matrix:
        """The matrix with these features."""
        every = self.features.all()
        return self.stored if every else self.stored.of_columns(self.features.nonzero()[0])

    @property
    def on_disk(self) -> bool:
        """Whether the matrix may be larger than memory."""
        return self.stored.blocks.source.on_disk

    def reading(self, declared: Values | None = None) -> Reading:
        """Return what its values are."""
        log1p = self.adata.uns.get("log1p")
        base = log1p.get("base") if isinstance(log1p, Mapping) else None
        base = float(base) if base is not None and base > 1 else None
        key = "reading", digest(self.features), declared, base
        return derived(self.adata, self.layer, key, lambda: Reading.of(self.matrix, declared, base))


def named_layer(layer: str | None, use_raw: bool | None) -> str | None:
    """Return the one name that `layer=` and `use_raw=` amount to. None leaves the choice open."""
    if use_raw and layer not in (None, RAW):
        raise InputError("Pass either layer= or use_raw=True, since raw has no layers.")
    return RAW if use_raw else X if use_raw is not None and layer is None else layer


def reader_values(adata: AnnData) -> Values | None:
    """Return what the reader said that `X` holds, unless scanpy has logged it since."""
    values = read_origin(adata).get("values")
    return None if values == "counts" and "log1p" in adata.uns else values


def choose(adata: AnnData, layer: str | None, features: Array, *, declared: bool) -> Candidate:
    """Return the matrix that is named, or else the one whose values are nearest to counts."""
    if layer is not None:
        return Candidate(adata, None if layer == X and X not in adata.layers else layer, features)
    require_found(adata, None)  # no other matrix stands in for one that has been lost
    best, has_x = Candidate(adata, None, features), has_matrix(adata, None)
    if has_x and (declared or matrices_in(adata) == [None] or best.reading().rank == 0):
        return best
    rank = best.reading().rank if has_x else _NONE
    for name in sorted(filter(None, matrices_in(adata)), key=_order):
        if rank == 0 or (_order(name) == 3 and rank < _NONE):
            break
        reading = (other := Candidate(adata, name, features)).reading()
        # A layer of unknown purpose replaces X only with counts.
        if reading.rank < (min(rank, 2) if has_x and _order(name) == 2 else rank):
            best, rank = other, reading.rank
    return best


def _order(name: str) -> int:
    """Put layers that are named as counts first, then raw, other layers, and parts of counts."""
    return (
        0 if _COUNTS.fullmatch(name) else 1 if name == RAW else 2 + bool(_ONLY_A_PART.search(name))
    )
