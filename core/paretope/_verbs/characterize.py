"""Saying what the archetypes do."""

import threading
from typing import Any

import pandas as pd
from anndata import AnnData

from paretope import defaults
from paretope._fitting.checks import check_per_cell
from paretope._store.entries import require_plain_key, with_archetypes
from paretope._store.foreign import takes_containers
from paretope._store.placements import get_keys
from paretope._store.tables import write_findings
from paretope._verbs.choosing import CellChoice
from paretope._verbs.groups import by_group
from paretope._verbs.references import opened
from paretope._verbs.subjects import subject_for
from paretope.errors import unknown
from paretope.plugins import Characterizer, Context, Findings, Reference, create
from paretope.plugins._context import Seed, seed_record
from paretope.plugins._registry import blame, provenance, require


@takes_containers
@by_group()
def characterize(
    adata: AnnData | Reference | pd.DataFrame,
    characterizer: str | Characterizer = defaults.CHARACTERIZER,
    *,
    cells: CellChoice | None = None,
    groupby: str | None = None,
    key: str = "archetypes",
    key_added: str | None = None,
    random_state: Seed = 0,
    cancel: threading.Event | None = None,
    **parameters: Any,
) -> Findings:
    """Say what the archetypes do, by running a characterizer on a fit or a mapped result.

    Args:
        adata: An AnnData with a fit or a mapper's result. Some plugins also take a saved
            reference, or archetypes × genes profiles.
        characterizer: A plugin's name, or a configured instance.
        cells: Use only these cells: a mask, row numbers or names. A Series that is a mask is
            matched to the cells by its index.
        groupby: Describe the fit of each group that this `obs` column names, and return a dict by
            the groups' names.
        key: The key of the fit or the mapper's result. An only mapped result needs none.
        key_added: The name to store the findings under. By default it is the plugin's.
        random_state: This seeds every random choice.
        cancel: Set this event from another thread to stop the call.
        **parameters: The plugin's parameters.

    Returns:
        The findings. They are also stored in `adata.uns[key]["findings"]`, and any values for each
        cell become the columns `{key}_{key_added}_{name}` of `adata.obs`.

    Example:
        >>> adata = pt.testing.planted()
        >>> markers = pt.characterize(adata, "profiles").top(5)["feature"]
        >>> adata.var.loc[markers, "marker_of"].value_counts().sort_index().to_dict()
        {0: 5, 1: 5, 2: 5}
    """
    plugin = create(Characterizer, characterizer, **parameters)
    if key_added is not None:
        require_plain_key(key_added)
    adata, context = opened(adata), Context.seeded(random_state, cancel)
    keys = get_keys(adata) if isinstance(adata, AnnData) else {}
    if key == "archetypes" and key not in keys and list(keys.values()) == ["projection"]:
        (key,) = keys  # a tissue that archetypes were mapped onto
    elif key not in keys and "projection" in keys.values():
        raise unknown("key", key, keys)
    subject, rows, inputs = subject_for(plugin, adata, key, cells, context)
    context.check()
    with blame(plugin):
        result = plugin.characterize(subject, context)
    _check(plugin, result, subject.names)
    check_per_cell(plugin, result.per_cell, len(rows))
    record = {"characterizer": provenance(plugin), "random_state": seed_record(random_state)}
    record["inputs"] = inputs()
    if cells is not None:
        record["n_cells"] = len(subject.usage)
    findings = Findings(
        with_archetypes(result.table, subject.names).reset_index(drop=True),
        {name: with_archetypes(table, subject.names) for name, table in result.details.items()},
        tuple(context.notes),
        record,
        dict(result.per_cell),
    )
    context.check()
    if isinstance(adata, AnnData):
        write_findings(adata, key, key_added or provenance(plugin)["name"], findings, rows)
    return findings


def _check(plugin: Characterizer, result: Any, names: tuple[str, ...]) -> None:
    require(plugin, isinstance(result, Findings), "it must return Findings")
    for table in (result.table, *result.details.values()):
        valid = isinstance(table, pd.DataFrame) and table.columns.is_unique
        require(plugin, valid, "its tables must be DataFrames with distinct column names")
        require(plugin, not any(table.index.names), "its tables must keep data out of the index")
        for column in {"archetype", "receiver"} & set(table):
            known = table[column].dropna().isin(names).all()
            require(plugin, known, f"{column} must hold the archetypes' names")
    table = result.table
    require(
        plugin,
        {"archetype", "feature", "score"} <= set(table),
        "its table needs archetype, feature and score",
    )
    require(plugin, table["score"].dtype.kind in "fiu", "score must be numeric")
    tested = {"p_value", "p_adjusted"} & set(table)
    require(plugin, len(tested) != 1, "p_value and p_adjusted go together")
    for column in tested:
        require(plugin, table[column].dropna().between(0, 1).all(), f"{column} must be from 0 to 1")
