"""What a characterizer or mapper is shown: a stored fit, or a table of published profiles."""

from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._data.cells import Cells
from paretope._store.entries import read_entry
from paretope._store.fits import Fit, get_fit, get_placement
from paretope._store.placements import Placement, get_columns, get_keys
from paretope._store.preprocessing import of_cells, read_counts, read_expression
from paretope._store.tissue import get_sections
from paretope._types import Array, read_only
from paretope.errors import InputError, unknown
from paretope.plugins import Context, Network, Optimizer, Plugin, Projection, Published, Subject
from paretope.plugins._registry import provenance, recreate
from paretope.toolkit.usage import MAX_ARCHETYPES

CellChoice: TypeAlias = (
    Array | pd.Series | pd.Index | Sequence[int] | Sequence[str] | Sequence[bool]
)


def subject_for(
    plugin: Plugin,
    source: AnnData | pd.DataFrame,
    key: str,
    cells: CellChoice | None,
    context: Context,
) -> Subject | Published | Projection:
    """Return the view of `source` that `plugin` may read."""
    if isinstance(source, AnnData) and get_keys(source).get(key) == "projection":
        if "projections" not in plugin.supports:
            raise InputError(
                f"The {plugin.kind} {provenance(plugin)['name']!r} needs a fit, and {key!r} holds "
                "a mapper's result."
            )
        placed = get_placement(source, key)
        rows = chosen_rows(source, placed, cells)
        sections = partial(_sections, source, rows, context)
        return Projection(placed.names, placed.values[rows], _annotations(source, rows), sections)
    if isinstance(source, AnnData):
        return fitted_subject(source, key, cells, context)
    if not isinstance(source, pd.DataFrame):
        raise InputError(
            f"Expected an AnnData or a DataFrame of profiles; got {type(source).__name__}."
        )
    if "profiles" not in plugin.supports or cells is not None:
        raise InputError(
            f"The {plugin.kind} {provenance(plugin)['name']!r} needs cells here, and a table of "
            "profiles has none. Pass an AnnData with a fit."
        )
    return _published(source)


def fitted_subject(adata: AnnData, key: str, cells: CellChoice | None, context: Context) -> Subject:
    """Return the stored fit with some or all of its cells."""
    fit = get_fit(adata, key)
    rows = chosen_rows(adata, fit, cells)
    if len(rows) < 2:
        raise InputError(f"At least 2 fitted cells are needed; got {len(rows)}.")
    everyone = len(rows) == adata.n_obs
    return Subject(
        fit.names,
        fit.positions,
        fit.usage if everyone else Cells(fit.usage).subset(rows).load(),
        (fit.cells if everyone else fit.cells.subset(rows)).kept(),
        _annotations(adata, rows),
        lambda: of_cells(adata, read_expression(adata, context), rows),
        lambda layer: read_counts(adata, context, layer).subset(rows),
        None if fit.programs is None else read_only(fit.programs[:, ~adata.var_names.duplicated()]),
        lambda: _network(adata, fit),
        partial(_sections, adata, rows, context),
    )


def _annotations(adata: AnnData, rows: Array) -> pd.DataFrame:
    annotations = adata.obs[get_columns(adata)]
    return (annotations if len(rows) == adata.n_obs else annotations.iloc[rows]).copy()


def _sections(
    adata: AnnData, rows: Array, context: Context, section_key: str | None
) -> dict[str, tuple[Array, Array]]:
    sections, places = get_sections(adata, section_key), np.full(adata.n_obs, -1)
    places[rows] = np.arange(len(rows))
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


def chosen_rows(adata: AnnData, fit: Placement, cells: CellChoice | None) -> Array:
    """Return the rows of the fitted cells among `cells`."""
    return fit.rows if cells is None else np.intersect1d(fit.rows, _rows(adata, cells))


def _rows(adata: AnnData, cells: CellChoice) -> Array:
    chosen = np.asarray(cells)
    if chosen.dtype.kind in "OUT":
        for name in pd.Index(chosen).difference(adata.obs_names)[:1]:
            raise unknown("cell", name, adata.obs_names)
        return np.flatnonzero(adata.obs_names.isin(chosen))
    try:
        return np.arange(adata.n_obs)[chosen]
    except IndexError as error:
        raise InputError(
            f"cells must be a mask, row numbers or names of the cells: {error}"
        ) from None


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
