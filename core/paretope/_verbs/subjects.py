"""What a characterizer or mapper is shown: a stored fit, or a table of published profiles."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._data.cells import Cells
from paretope._data.expression import Expression
from paretope._store.entries import read_entry
from paretope._store.expression import of_cells, read_counts, read_expression
from paretope._store.fits import Fit, current_placement
from paretope._store.lineage import Lineage
from paretope._store.placements import get_columns
from paretope._store.space import Space
from paretope._store.tissue import get_sections, section_inputs
from paretope._types import Array, read_only
from paretope._verbs.choosing import CellChoice, chosen_rows
from paretope.errors import InputError
from paretope.plugins import Context, Network, Optimizer, Plugin, Projection, Published, Subject
from paretope.plugins._registry import provenance, recreate
from paretope.toolkit.usage import MAX_ARCHETYPES


def subject_for(
    plugin: Plugin,
    source: AnnData | pd.DataFrame,
    key: str,
    cells: CellChoice | None,
    context: Context,
) -> tuple[Subject | Published | Projection, Callable[[], dict[str, Any]]]:
    """Return the view of `source` that `plugin` may read, and a way to record what it has read."""
    if isinstance(source, AnnData):
        return _stored(plugin, source, key, cells, context)
    if not isinstance(source, pd.DataFrame):
        raise InputError(
            f"Expected an AnnData or a DataFrame of profiles; got {type(source).__name__}."
        )
    if "profiles" not in plugin.supports or cells is not None:
        raise InputError(
            f"The {plugin.kind} {provenance(plugin)['name']!r} needs cells here, and a table of "
            "profiles has none. Pass an AnnData with a fit."
        )
    return _published(source), dict


def _stored(
    plugin: Plugin, adata: AnnData, key: str, cells: CellChoice | None, context: Context
) -> tuple[Subject | Projection, Callable[[], dict[str, Any]]]:
    lineage = Lineage(adata)
    placed = current_placement(lineage, key)
    given = [each for value in vars(plugin).values() for each in _texts(value)]
    read = {"cells", *(f"obs/{name}" for name in given if name in adata.obs)}
    inputs = partial(lineage.digests, key, read)
    if isinstance(placed, Fit):
        return fitted_subject(adata, placed, cells, context, read), inputs
    if "projections" not in plugin.supports:
        raise InputError(
            f"The {plugin.kind} {provenance(plugin)['name']!r} needs a fit, and {key!r} holds "
            "a mapper's result."
        )
    rows = chosen_rows(adata, placed, cells)
    sections = partial(_sections, adata, rows, context, read)
    return Projection(
        placed.names, placed.values[rows], _annotations(adata, rows), sections
    ), inputs


def _texts(value: Any) -> list[str]:
    values = value if isinstance(value, list | tuple) else [value]
    return [each for each in values if isinstance(each, str)]


def fitted_subject(
    adata: AnnData, fit: Fit, cells: CellChoice | None, context: Context, read: set[str]
) -> Subject:
    """Return a fit with some or all of its cells. What a plugin reads of it is added to `read`."""
    rows, made = chosen_rows(adata, fit, cells), Space.recorded(adata, fit.record).made(adata)
    if len(rows) < 2:
        raise InputError(f"At least 2 fitted cells are needed; got {len(rows)}.")

    def expression(reader: Callable[..., Expression], layer: str | None) -> Expression:
        found = reader(adata, context, made, layer)
        if fit.record["embedding"] and made and not made.locate_matrix():
            Lineage(adata).require(fit.key)  # this pass saw an edit that a glance had missed
        read.update(["genes", "expression" if layer is None else f"layers/{layer}"])
        return found

    everyone = len(rows) == adata.n_obs
    return Subject(
        fit.names,
        fit.positions,
        fit.usage if everyone else Cells(fit.usage).subset(rows).load(),
        (fit.cells if everyone else fit.cells.subset(rows)).kept(),
        _annotations(adata, rows),
        lambda: of_cells(made, expression(read_expression, None), rows),
        lambda layer: expression(read_counts, layer).subset(rows),
        None if fit.programs is None else read_only(fit.programs[:, ~adata.var_names.duplicated()]),
        lambda: _network(adata, fit),
        partial(_sections, adata, rows, context, read),
        lambda name: read.add(f"obs/{name}"),
    )


def _annotations(adata: AnnData, rows: Array) -> pd.DataFrame:
    annotations = adata.obs[get_columns(adata)]
    return (annotations if len(rows) == adata.n_obs else annotations.iloc[rows]).copy()


def _sections(
    adata: AnnData, rows: Array, context: Context, read: set[str], section_key: str | None
) -> dict[str, tuple[Array, Array]]:
    sections, places = get_sections(adata, section_key), np.full(adata.n_obs, -1)
    places[rows] = np.arange(len(rows))
    read.update(section_inputs(adata, sections))
    if len(sections) > 1:
        by = " and ".join(map(repr, sections[0].columns))
        context.note(f"The cells are divided by {by} into {len(sections)} sections.")
    return {
        each.name: (places[each.rows][shown], each.coordinates[shown])
        for each in sections
        if (shown := places[each.rows] >= 0).any()
    }


def _network(adata: AnnData, fit: Fit) -> Network | None:
    if (genes := read_entry(adata, fit.key).get("genes")) is None:
        return None
    plugin = recreate(Optimizer, fit.record["optimizer"])
    if type(plugin).encode is Optimizer.encode:
        return None
    state, order = fit.state, fit.state["order"]
    return Network(
        pd.Index(genes, dtype=object),
        lambda counts: plugin.encode(state, counts)[:, order],
        lambda usage: plugin.decode(state, usage[:, np.argsort(order)]),
    )


def _published(table: pd.DataFrame) -> Published:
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
