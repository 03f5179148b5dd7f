"""What a characterizer or mapper is shown: a stored result, a reference, or a table of profiles."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope import defaults
from paretope._data.annotations import Annotations
from paretope._data.cells import Cells
from paretope._data.expression import Expression
from paretope._fitting.networks import network_of, usage_optimizer
from paretope._fitting.placing import nearest_mixture, own_placer
from paretope._store.annotating import annotations_of
from paretope._store.basis import basis_of
from paretope._store.embeddings import Embedded
from paretope._store.entries import read_entry
from paretope._store.expression import expression_layer, read_counts, read_expression, with_moments
from paretope._store.fits import Fit, current_placement
from paretope._store.genes import gene_rows
from paretope._store.lineage import Lineage
from paretope._store.preprocessing import read_encoder
from paretope._store.space import Space
from paretope._store.tables import reusable
from paretope._types import Array, read_only
from paretope._verbs.choosing import CellChoice, chosen_mask, chosen_rows
from paretope._verbs.mapped import explained_rows, mapped_subject
from paretope.errors import InputError
from paretope.plugins import (
    Basis,
    Characterizer,
    Context,
    Encoder,
    Findings,
    Network,
    Plugin,
    Published,
    Reference,
    Subject,
)
from paretope.plugins._registry import provenance
from paretope.toolkit.usage import MAX_ARCHETYPES


class Shown(NamedTuple):
    """What a plugin is shown, the rows of its cells, and a way to record what it has read."""

    subject: Any
    rows: Array
    inputs: Callable[[], dict[str, Any]]


def subject_for(
    plugin: Plugin,
    source: AnnData | Reference | pd.DataFrame,
    key: str,
    cells: CellChoice | None,
    context: Context,
) -> Shown:
    """Return the view of `source` that `plugin` may read."""
    if isinstance(source, AnnData):
        return _stored(plugin, Lineage(source), key, cells, context)
    if not isinstance(source, Reference | pd.DataFrame):
        raise InputError(
            "Expected an AnnData, a reference or a DataFrame of profiles; got "
            f"{type(source).__name__}."
        )
    name, saved = provenance(plugin)["name"], isinstance(source, Reference)
    made_for = source.record["mapper"]["name"] if isinstance(source, Reference) else None
    own = plugin.kind == "mapper" and name == made_for
    if not (own or "profiles" in plugin.supports) or cells is not None:
        other = f", or use {defaults.PROFILE_MAPPER!r}" * (plugin.kind == "mapper")
        raise InputError(
            f"The {plugin.kind} {name!r} needs cells here, and a "
            f"{'reference' if saved else 'table of profiles'} has none. "
            f"Pass an AnnData with a fit{other}."
        )
    return Shown(source if saved else published(source), np.empty(0, int), dict)


def _stored(
    plugin: Plugin, lineage: Lineage, key: str, cells: CellChoice | None, context: Context
) -> Shown:
    adata, placed = lineage.adata, current_placement(lineage, key)
    rows = chosen_rows(adata, placed, cells)
    name = f"The {plugin.kind} {provenance(plugin)['name']!r}"
    if isinstance(placed, Fit):
        subject = fitted_subject(lineage, placed, rows, context)
    elif not isinstance(plugin, Characterizer):
        raise InputError(f"{name} needs a fit, and {key!r} holds a mapper's result.")
    elif placed.returns == "usages" or "projections" in plugin.supports:
        rows = explained_rows(placed, rows, context)
        subject = mapped_subject(lineage, placed, rows, context)
    else:
        raise InputError(f"{name} needs usages, and {key!r} holds scores. Use the default mapper.")
    # A plugin may take a column that a parameter names straight from `obs`.
    given = [each for value in vars(plugin).values() for each in _texts(value)]
    read = subject.annotations.read
    read.update(["cells", *(f"obs/{name}" for name in given if name in adata.obs)])
    return Shown(subject, rows, partial(lineage.inputs(key, per_cell=False).record, read))


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    return [each for each in values if isinstance(each, str)]


def fitted_subject(
    lineage: Lineage, fit: Fit, rows: Array, context: Context, space: Space | None = None
) -> Subject:
    """Return a fit with the cells in `rows`."""
    adata = lineage.adata
    if len(rows) < 2:
        raise InputError(f"At least 2 fitted cells are needed; got {len(rows)}.")
    everyone, annotations = (
        len(rows) == adata.n_obs,
        annotations_of(adata, context, rows, fit.record.get("sample_key")),
    )
    stored = _StoredFit(lineage, fit, rows, annotations, context, space)
    return Subject(
        fit.names,
        fit.usage if everyone else Cells(fit.usage).subset(rows).load(),
        annotations,
        fit.positions,
        (fit.cells if everyone else fit.cells.subset(rows)).kept(),
        None if fit.programs is None else read_only(fit.programs[:, gene_rows(adata, stored.made)]),
        stored,
    )


@dataclass(frozen=True)
class _StoredFit:
    """Reads the parts of a fit that a plugin asks for, and notes in `annotations` what it read."""

    lineage: Lineage
    fit: Fit
    rows: Array
    annotations: Annotations
    context: Context
    space: Space | None = None
    loaded: Expression | None = None

    @cached_property
    def made(self) -> Embedded | None:
        return Space.recorded(self.lineage.adata, self.fit.record).made(self.lineage.adata)

    def expression(self) -> Expression:
        return self.loaded or self._read(partial(read_expression, all_rows=True), None)

    def basis(self) -> Basis:
        adata, record = self.lineage.adata, self.fit.record
        space = self.space or Space.choose(adata, record["use_rep"], record.get("n_dims"), 2)
        if self.space is None and record.get("some_cells"):
            space = space.of_cells(adata, chosen_mask(adata, self.fit.rows), 2)
        return basis_of(adata, space, self.rows, self.annotations, self.context)

    def sample(self, subject: Subject) -> Subject:
        rows, sample = subject.basis.sample_rows, subject.basis.sample
        stored = replace(
            self, rows=self.rows[rows], annotations=sample.annotations, loaded=sample.expression
        )
        usage, cells = Cells(subject.usage).take(rows), Cells(subject.cells.take(rows))
        return replace(
            subject, usage=usage, annotations=sample.annotations, cells=cells, _stored=stored
        )

    def counts(self, layer: str | None) -> Expression:
        return self._read(read_counts, layer)

    def network(self) -> Network | None:
        if (genes := read_entry(self.lineage.adata, self.fit.key).get("genes")) is None:
            return None
        return network_of(self.fit.record, genes, self.fit.state)

    def encoder(self) -> Encoder | None:
        record = self.fit.record
        if self.made is None or not record["embedding"]:
            return None
        return read_encoder(self.made, record["use_rep"], record["dims"])

    def placer(self) -> Callable[[Array], Array]:
        fit = self.fit
        if not fit.record.get("own_usage", fit.programs is not None):
            return partial(nearest_mixture, fit.positions)
        plugin = usage_optimizer(fit.record) if fit.state else None
        order = fit.state.get("order", np.arange(fit.n_archetypes))
        usage = Cells(fit.usage).subset(fit.rows).load()[:, np.argsort(order)]
        place = own_placer(plugin, fit.state, fit.cells.subset(fit.rows), usage, self.context)
        return lambda coordinates: place(coordinates)[:, order]

    def findings(self, plugin: Characterizer) -> Findings | None:
        made_by, read = provenance(plugin), self.annotations.read
        return reusable(self.lineage, self.fit, len(self.rows), made_by, read)

    def _read(self, reader: Callable[..., Expression], layer: str | None) -> Expression:
        adata, made = self.lineage.adata, self.made
        found = reader(adata, self.context, made, layer)
        if self.fit.record["embedding"] and made and not made.locate_matrix():
            Lineage(adata).require(self.fit.key)  # this pass saw an edit that a glance had missed
        layer = layer if made else expression_layer(adata, None, layer)
        self.annotations.read.update(["genes", f"layers/{layer}" if layer else "expression"])
        found = found.subset(self.rows)
        found = replace(found, annotations=self.annotations)
        return with_moments(made, found) if reader is not read_counts else found


def published(table: pd.DataFrame) -> Published:
    """Return a user's table of profiles, provided that it is one."""
    table = table.rename(index=str, columns=str)
    for what, labels in {"archetype": table.index, "gene": table.columns}.items():
        if labels.has_duplicates:
            raise InputError(
                f"The profiles name the {what} {labels[labels.duplicated()][0]!r} twice."
            )
    if len(text := table.select_dtypes(exclude="number").columns) or table.empty:
        raise InputError(
            "Profiles must be numbers, with archetypes in the index and genes in the columns. "
            f"These columns are not: {', '.join(text[:5])}."
        )
    if len(table) > max(table.shape[1], MAX_ARCHETYPES):
        raise InputError(
            f"The profiles have {len(table):,} rows. Archetypes go in rows: pass table.T."
        )
    return Published(tuple(table.index), table.astype(np.float64))
