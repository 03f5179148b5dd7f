"""Digests of what a plugin read, which change with the values and not with the cells' order."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from paretope._data.annotations import numeric_matrix, row_blocks
from paretope._data.cells import Cells
from paretope._data.source import Source
from paretope._store.entries import digest
from paretope._types import Array

Recorded = Mapping[str, str | None]

_HOMES = {"uns_graph": "uns"}  # a path that starts with `uns` names a result
_CHANGES = {
    "cells": "it was made on other cells",
    "genes": "it was made on other genes",
    "expression": "it was made from other expression values",
}


@dataclass
class Inputs:
    """The inputs of one result. Each is `cells`, `genes`, `expression` or a path like `obs/donor`.

    `fingerprints` has a hash of each cell in its first column, which ties values to their cells.
    """

    adata: AnnData
    fingerprints: Any
    per_cell: bool = True
    """Whether the result holds a value for each cell, and so follows cells that are dropped."""
    matrix_hashes: Callable[[str | None], Array | None] = lambda _: None
    result_digest: Callable[[str], str | None] = lambda _: None
    _known: dict[str, str | None] = field(default_factory=dict)

    def record(self, names: Iterable[str]) -> dict[str, str | None]:
        """Return what to store about these inputs."""
        names = sorted(names)
        return {name: self._digest(name) for name in ["cells"] * bool(names) + names}

    def changed(self, recorded: Recorded) -> str | None:
        """Say which of the recorded inputs has changed, if one has."""
        names = sorted(recorded, key=lambda name: name != "cells")
        if self.per_cell and names and self._digest("cells") != recorded["cells"]:
            names = [name for name in names if name.startswith("uns/")]  # the others are sums
        for name in names:
            # An input that is absent, such as a column that was not saved, contradicts nothing.
            if self._digest(name) not in (None, recorded[name]):
                part, _, own = name.partition("/")
                return f"{_HOMES.get(part, part)}[{own!r}] has changed" if own else _CHANGES[name]
        return None

    @cached_property
    def _tags(self) -> Array:
        return np.asarray(Source.of(self.fingerprints).read())[:, 0].astype(np.int64) | 1

    def _digest(self, name: str) -> str | None:
        if name not in self._known:
            self._known[name] = self._computed(*name.partition("/")[::2])
        return self._known[name]

    def _computed(self, part: str, name: str) -> str | None:
        adata = self.adata
        if part == "cells":
            return digest(self._tags.sum(), adata.n_obs)
        if part == "genes":
            return digest(_text_hashes(adata.var_names).sum())
        if part == "uns":
            return self.result_digest(name)
        if part in ("expression", "layers"):
            hashes = self.matrix_hashes(name or None)
            return None if hashes is None else self._summed(hashes)
        if name not in (holder := getattr(adata, _HOMES.get(part, part))):
            return None
        if part == "obs":
            return self._column(holder[name])
        if part == "obsm":
            return self._summed(Cells(numeric_matrix(holder, name)).fingerprints())
        return self._graph(holder[name])

    def _graph(self, graph: Any) -> str:
        if np.shape(graph) != (self.adata.n_obs,) * 2:  # nothing keeps one in `uns` in shape
            return digest(np.shape(graph))
        tags, hashes = self._tags >> 32, []
        for block in row_blocks(graph):
            bits = block.data.astype(np.float32).view(np.int32).astype(np.int64)
            hashes.append(sparse.csr_array((bits, block.indices, block.indptr), block.shape) @ tags)
        return self._summed(np.concatenate(hashes))

    def _column(self, column: pd.Series) -> str:
        """Hash a column alike for text and for the categories that files turn it into."""
        if column.dtype.kind in "biuf":
            return self._summed(pd.util.hash_array(column.to_numpy(np.float64, na_value=np.nan)))
        values = column.array if column.dtype == "category" else pd.Categorical(column)
        if self.per_cell:  # it shows no label, so only which cells belong together counts
            sums = np.bincount(values.codes + 1, self._tags >> 40)
            return digest(np.sort(sums[sums != 0]))
        return self._summed(_text_hashes([*map(str, values.categories), ""])[values.codes])

    def _summed(self, hashes: Array) -> str:
        return digest(np.dot(self._tags, hashes.astype(np.int64, copy=False)))


def _text_hashes(texts: Any) -> Array:
    return pd.util.hash_array(np.asarray(texts, dtype=object), categorize=False).view(np.int64)
