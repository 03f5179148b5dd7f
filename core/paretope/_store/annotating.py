"""An AnnData's annotations as plugins read them, and the columns that plugins add."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._data.annotations import Annotations, Sections
from paretope._data.features import kinds_in
from paretope._store.candidates import Candidate
from paretope._store.embeddings import Embedded
from paretope._store.expression import all_set_aside, modalities, source_of
from paretope._store.genes import first_of_each_name, kinds_of
from paretope._store.naming import require_column_name
from paretope._store.placements import drop_columns, get_columns
from paretope._store.tissue import get_sections, section_inputs
from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import Context


def annotations_of(
    adata: AnnData,
    context: Context,
    rows: Array | None = None,
    sample_key: str | None = None,
    source: Candidate | None = None,
) -> Annotations:
    """Return the annotations of all cells, or of the ascending `rows`.

    Their genes are those of `source`, or else of the latest embedding.
    """
    read: set[str] = set()

    def sections(section_key: str | None) -> Sections:
        found = get_sections(adata, section_key)
        read.update(section_inputs(adata, found))
        if len(found) > 1:
            by = " and ".join(map(repr, found[0].columns))
            context.note(f"The cells are divided by {by} into {len(found)} sections.")
        return {each.name: (each.rows, each.coordinates) for each in found}

    rows = None if rows is None or len(rows) == adata.n_obs else rows
    record = made.record if (made := Embedded.find(adata)) else {}
    batch_key = record.get("batch_key") or record.get("baseline_key")

    def chosen() -> Candidate:
        return source or source_of(adata, made, None)

    return Annotations(
        adata,
        rows,
        tuple(get_columns(adata)),
        sample_key,
        sections,
        batch_key,
        _genes=lambda: first_of_each_name(adata, chosen().features),
        _set_aside=lambda: all_set_aside(chosen(), context),
        _modalities=lambda but: modalities(
            chosen, [kind for kind in kinds_in(kinds_of(adata)) if kind not in but], context
        ),
        read=read,
    )


def new_columns(
    adata: AnnData, prefix: str, per_cell: Mapping[str, Any], rows: Array, own: list[str]
) -> dict[str, Any]:
    """Return the `obs` columns for values of the cells in `rows`. Other cells have none.

    `own` are the columns of the result that is being replaced; no other may be overwritten.
    """
    columns = {}
    for name, values in per_cell.items():
        require_column_name(adata, column := f"{prefix}_{name}")
        if column in adata.obs and column not in own:
            raise InputError(f"obs already has a column {column!r}. Choose another key_added.")
        series = pd.Series(np.asarray(values), rows)
        plain = series.dtype.kind in ("iufb" if len(rows) == adata.n_obs else "iuf")
        series = (series if plain else series.astype("category")).reindex(range(adata.n_obs))
        columns[column] = series.to_numpy() if plain else series.array
    return columns


def replace_columns(adata: AnnData, old: list[str], new: Mapping[str, Any]) -> None:
    """Put a result's columns in the place of those that it had."""
    drop_columns(adata, old)
    for name, values in new.items():
        adata.obs[name] = values
