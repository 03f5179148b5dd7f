"""Placing other cells among the archetypes."""

import threading
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope import defaults
from paretope._fitting.checks import check_per_cell, on_simplex
from paretope._store.annotating import annotations_of, new_columns, replace_columns
from paretope._store.candidates import named_layer
from paretope._store.embeddings import Embedded
from paretope._store.entries import (
    MATRIX,
    digest,
    own_columns,
    read_entry,
    require_free,
    to_record,
    write_entry,
)
from paretope._store.expression import expression_layer, read_expression
from paretope._store.files import PathLike
from paretope._store.foreign import takes_containers
from paretope._store.inputs import Inputs
from paretope._store.lineage import fit_id
from paretope._store.matrices import GENE_ID, describe, gene_ids
from paretope._store.placements import UNEXPLAINED
from paretope._store.references import is_reference
from paretope._types import Array
from paretope._verbs.references import opened
from paretope._verbs.subjects import subject_for
from paretope.errors import InputError
from paretope.plugins import Context, Mapped, Mapper, Reference, create, hooks
from paretope.plugins._context import Seed
from paretope.plugins._registry import blame, provenance, require


@takes_containers
def project(
    reference: AnnData | Reference | PathLike | pd.DataFrame,
    target: AnnData,
    mapper: str | Mapper | None = None,
    *,
    layer: str | None = None,
    use_raw: bool | None = None,
    key: str = "archetypes",
    key_added: str | None = None,
    random_state: Seed = 0,
    cancel: threading.Event | None = None,
    **parameters: Any,
) -> pd.DataFrame:
    """Place other cells or spots among the archetypes of a reference.

    Args:
        reference: An AnnData with a fit, a saved reference, or the path of either. Some mappers
            also take archetypes × genes profiles.
        target: The cells or spots to place, raw or normalised.
        mapper: A plugin's name, or a configured instance. The default gives usages, except for a
            table of profiles, which allows only scores.
        layer: Read this layer of the target. By default the matrix nearest to counts is read.
        use_raw: Read the target's `raw.X`, or with False its `X`.
        key: The key of the reference's fit.
        key_added: The name to store the result under. By default it is `key`, an underscore and the
            mapper's name.
        random_state: This seeds every random choice.
        cancel: Set this event from another thread to stop the call.
        **parameters: The plugin's parameters.

    Returns:
        The target's cells × archetypes, as usages or scores. They are also stored in
        `target.obsm[key_added]`, with their record in `target.uns[key_added]`. Any further values
        for each cell become the columns `{key_added}_{name}` of `target.obs`. By default those are
        the `misfit`, and whether the cell is `unexplained`.

    Example:
        >>> tissue = pt.simulate.tissue(200, 300, 3)
        >>> pt.project(pt.testing.planted(), tissue).shape
        (200, 3)
        >>> pt.get_keys(tissue)
        {'archetypes_mixture': 'projection'}
    """
    reference = opened(reference)
    plugin = create(Mapper, mapper or _usual_mapper(reference), **parameters)
    if not isinstance(target, AnnData):
        raise InputError(f"The target must be an AnnData; got {type(target).__name__}.")
    if is_reference(target):
        raise InputError("The target is a reference. Pass the reference first, and then the cells.")
    name = key_added or f"{key}_{provenance(plugin)['name']}"
    require_free(target, name, "projection")
    context = Context.seeded(random_state, cancel)
    subject = subject_for(plugin, reference, key, None, context).subject
    made, layer = Embedded.find(target), named_layer(layer, use_raw)
    expression = read_expression(target, context, made, layer)
    expression = replace(expression, annotations=annotations_of(target, context))
    with blame(plugin):
        result = plugin.map(subject, expression, context)
    result = result if isinstance(result, Mapped) else Mapped(result)
    values = _checked(plugin, result.values, target.n_obs, len(subject.names))
    values = np.where(expression.size_factors[:, None] > 0, values, np.nan)
    per_cell = dict(result.per_cell)
    if result.unexplained is not None:
        require(plugin, np.asarray(result.unexplained).dtype == bool, "unexplained must be a mask")
        per_cell[UNEXPLAINED] = result.unexplained
    check_per_cell(plugin, per_cell, target.n_obs)
    if result.unexplained is not None and (n_marked := np.count_nonzero(result.unexplained)):
        context.note(
            f"The reference cannot explain {n_marked:,} of the {target.n_obs:,} cells. They are "
            f"marked in obs['{name}_{UNEXPLAINED}']."
        )
    old = own_columns(read_entry(target, name))
    columns = new_columns(target, name, per_cell, np.arange(target.n_obs), old)
    made_by, (source, fit_key) = provenance(plugin), _source(reference, subject, key)
    identity = digest(source, made_by["name"], made_by["parameters"])
    matrix, fingerprints = describe(
        target, expression_layer(target, made, layer), expression.values, identity
    )
    record: dict[str, Any] = {"id": identity, "fit_key": fit_key, "matrix": matrix}
    record["inputs"] = Inputs(target, fingerprints).record(expression.annotations.read)
    if isinstance(reference, Reference):
        record["saved"] = {name: reference.record[name] for name in ("n_cells", "paretope")}
    record["per_cell"] = list(per_cell)
    entry = {
        "role": "projection",
        "names": np.array(subject.names, dtype=object),
        "fit": source if fit_key else "",
        "record": to_record(mapper=made_by, returns=plugin.returns, notes=context.notes, **record),
    }
    if columns:
        entry["columns"] = "\n".join(columns)
    context.check()
    replace_columns(target, old, columns)
    target.obsm.update({name: values, name + MATRIX: fingerprints})
    target.var[GENE_ID] = gene_ids(target)
    write_entry(target, name, entry)
    hooks.hook.paretope_stored(adata=target, key=name)
    return pd.DataFrame(values, target.obs_names, list(subject.names), copy=True)


def _usual_mapper(reference: Any) -> str:
    if isinstance(reference, Reference):
        return "{provider}:{name}".format_map(reference.record["mapper"])
    return defaults.PROFILE_MAPPER if isinstance(reference, pd.DataFrame) else defaults.MAPPER


def _source(reference: Any, subject: Any, key: str) -> tuple[str, str | None]:
    """Return what tells these archetypes from any others, and the key of their fit."""
    if isinstance(reference, Reference):
        return reference.record["id"], reference.record["key"]
    if isinstance(reference, AnnData):
        return fit_id(read_entry(reference, key)), key
    return digest(subject.profiles.to_numpy()), None


def _checked(plugin: Mapper, values: Any, n_cells: int, k: int) -> Array:
    valid = (
        isinstance(values, np.ndarray) and values.shape == (n_cells, k) and values.dtype.kind == "f"
    )
    require(plugin, valid and not np.isinf(values).any(), f"it must return {n_cells} × {k} floats")
    if plugin.returns == "usages":
        placed = values[~np.isnan(values).all(axis=1)]
        require(plugin, on_simplex(placed), "each cell's usages must be on the simplex, or all NaN")
    return values
