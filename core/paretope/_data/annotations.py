"""What is known about cells besides their expression and their embedding."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from paretope._data.cells import Cells
from paretope._data.samples import lookalike_columns, named_samples
from paretope._data.source import Source
from paretope._types import Array
from paretope.errors import InputError, unknown

POSITIONS = ("spatial", "X_spatial")
_ROWS_AT_ONCE = 16_384

Sections = Mapping[str, tuple[Array, Array]]


def numeric_matrix(obsm: Mapping[str, Any], name: str) -> Any:
    """Return `obsm[name]` as a matrix of numbers. One that is on disk stays there."""
    if name not in obsm:
        raise unknown("embedding", name, obsm)
    values = obsm[name]
    if hasattr(values, "columns"):
        values = np.asarray(values if isinstance(values, pd.DataFrame) else values.to_memory())
    elif sparse.issparse(values):
        values = values.toarray()
    if len(values.shape) != 2 or values.shape[1] == 0 or values.dtype.kind not in "biuf":
        raise InputError(f"obsm[{name!r}] is not a matrix of numbers.")
    return values


def row_blocks(graph: Any, rows: Array | None = None) -> Iterator[sparse.csr_array]:
    """Yield successive blocks of a graph's rows, or of these rows. A block may be a view."""
    source = Source.of(graph.tocsr() if sparse.issparse(graph) else graph)
    source = source if rows is None else source.part(rows)
    for start in range(0, source.shape[0], _ROWS_AT_ONCE):
        yield sparse.csr_array(source.part(slice(start, start + _ROWS_AT_ONCE)).read())


@dataclass(frozen=True, eq=False)
class Annotations:
    """The `obs`, `obsm` and `obsp` of some cells, with a row for each of them in their order.

    A result goes out of date when something changes that its plugin has read through `column`,
    `obsm`, `obsp`, `graph_blocks`, `samples`, `spatial` or `sections`. Cells that came as an array
    have none of these. Read them before a pass over blocks, since they do not travel to dask
    workers.
    """

    _adata: Any = None
    _rows: Array | None = None
    _columns: tuple[Any, ...] = ()
    _sample_key: str | None = None
    _sections: Callable[[str | None], Sections] = lambda _: {}
    _batch_key: str | None = None
    _genes: Callable[[], Array] | None = None
    _set_aside: Callable[[], Mapping[str, Any]] = dict
    _modalities: Callable[[tuple[str, ...]], Mapping[str, Any]] = lambda _: {}
    read: set[str] = field(default_factory=set)
    """These are the paths of what has been read so far, such as `obs/donor`."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Annotations, ()

    def subset(self, rows: Array) -> "Annotations":
        """Return the annotations of the given cells."""
        return replace(self, _rows=rows if self._rows is None else self._rows[rows])

    @cached_property
    def obs(self) -> pd.DataFrame:
        """A copy of the user's columns, without those that paretope keeps its results in."""
        if self._adata is None:
            return pd.DataFrame()
        table = self._adata.obs[list(self._columns)]
        return (table if self._rows is None else table.iloc[self._rows]).copy()

    def column(self, name: str) -> pd.Series:
        """Return a column of `obs`, or raise an error that lists the columns."""
        if name not in self._columns:
            raise unknown("obs column", name, self._columns)
        self.read.add(f"obs/{name}")
        return self.obs[name]

    def obsm(self, name: str) -> Array:
        """Return a matrix of `obsm`."""
        cells = Cells(numeric_matrix(getattr(self._adata, "obsm", {}), name))
        self.read.add(f"obsm/{name}")
        return (cells if self._rows is None else cells.subset(self._rows)).load()

    def obsp(self, name: str) -> sparse.csr_array:
        """Return the edges of a graph in `obsp` that join two of these cells."""
        if name not in (graphs := getattr(self._adata, "obsp", {})):
            raise unknown("graph in obsp", name, graphs)
        self.read.add(f"obsp/{name}")
        graph = sparse.csr_array(Source.of(graphs[name]).read(), copy=True)
        return graph if self._rows is None else graph[self._rows][:, self._rows]

    @property
    def graph_keys(self) -> list[str]:
        """The names of the graphs in `obsp`, and of the sparse matrices in `uns`."""
        older = [n for n, each in getattr(self._adata, "uns", {}).items() if sparse.issparse(each)]
        return list(dict.fromkeys([*getattr(self._adata, "obsp", ()), *older]))

    def graph_blocks(self, name: str) -> Iterator[sparse.csr_array]:
        """Yield the edges between these cells in one of `graph_keys`, some rows at a time."""
        if name not in self.graph_keys:
            raise unknown("graph in obsp or uns", name, self.graph_keys)
        adata, rows = self._adata, self._rows
        part, graphs = ("obsp", adata.obsp) if name in adata.obsp else ("uns_graph", adata.uns)
        if graphs[name].shape != (adata.n_obs, adata.n_obs):
            raise InputError(
                f"uns[{name!r}] has {graphs[name].shape[0]:,} rows, and there are {adata.n_obs:,} "
                "cells. Make it anew, or move it to obsp before taking a subset of the cells."
            )
        self.read.add(f"{part}/{name}")
        for block in row_blocks(graphs[name], rows):
            yield block.copy() if rows is None else block[:, rows]

    @property
    def sample_key(self) -> str | None:
        """The column of samples that the user named, or else the finest that is named so."""
        return self._sample_key or next(iter(self._named_samples), None)

    @property
    def sample_keys(self) -> list[str]:
        """The user's column of samples, or else all that may hold any, by name or by content."""
        if self._sample_key is not None or self._adata is None:
            return [self._sample_key] if self._sample_key else []
        others = [name for name in self._columns if name not in self._named_samples]
        return [*self._named_samples, *lookalike_columns(self._adata.obs, others)]

    @cached_property
    def _named_samples(self) -> list[str]:
        obs = getattr(self._adata, "obs", None)
        return [] if obs is None else named_samples(obs, self._columns, self._batch_key)

    def var(self, name: str) -> pd.Series:
        """Return a column of `var`, with a value for each of the expression's genes."""
        if name not in (var := getattr(self._adata, "var", {})):
            raise unknown("var column", name, var)
        return (var[name] if self._genes is None else var[name][self._genes()]).copy()

    def set_aside(self) -> dict[str, Any]:
        """Return an `Expression` for each kind of feature that is set aside, like antibodies."""
        return self._of_these_cells(self._set_aside())

    def modalities(self, but: tuple[str, ...]) -> dict[str, Any]:
        """Return an `Expression` for each kind of feature that measures a state, `but` some."""
        return self._of_these_cells(self._modalities(but))

    def _of_these_cells(self, found: Mapping[str, Any]) -> dict[str, Any]:
        rows = self._rows
        return {kind: each if rows is None else each.subset(rows) for kind, each in found.items()}

    @property
    def samples(self) -> Array | None:
        """Each cell's sample as a number, with -1 where it is missing. None if none is known."""
        name = self.sample_key
        return None if name is None else pd.factorize(self.column(name))[0]

    @property
    def spatial(self) -> Array | None:
        """Each cell's x, y and perhaps z, or None. Cells of different `sections` may overlap."""
        names = [name for name in POSITIONS if name in getattr(self._adata, "obsm", ())]
        return self.obsm(names[0])[:, :3] if names else None

    def sections(self, section_key: str | None = "auto") -> Sections:
        """Return each section's rows and coordinates, as `paretope.get_sections` divides them."""
        sections = self._sections(section_key)
        if self._rows is None:
            return sections
        places = np.full(self._adata.n_obs, -1)
        places[self._rows] = np.arange(len(self._rows))
        return {
            name: (places[rows][shown], coordinates[shown])
            for name, (rows, coordinates) in sections.items()
            if (shown := places[rows] >= 0).any()
        }
