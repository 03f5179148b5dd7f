"""Storing what an embedder returned, and reading it back."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._data.cells import Cells
from paretope._data.expression import Expression
from paretope._store import embeddings as stored
from paretope._store.decided import Decided
from paretope._store.embeddings import Embedded
from paretope._store.entries import (
    MATRIX,
    pack_state,
    pack_table,
    read_entry,
    to_record,
    unpack_state,
    unpack_table,
    write_entry,
)
from paretope._store.expression import checksum
from paretope._store.fits import for_all_cells
from paretope._store.foreign import takes_containers
from paretope._store.genes import per_gene
from paretope._store.inputs import Inputs
from paretope._store.lineage import Lineage
from paretope._store.matrices import GENE_ID, describe, gene_ids
from paretope._store.placements import drop_columns
from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import Embedder, Embedding, Encoder, hooks
from paretope.plugins._registry import recreate


@dataclass(frozen=True)
class Preprocessing:
    """What `preprocess` found."""

    record: Mapping[str, Any]
    """Its settings and `embedder`, with `values`, `n_variable`, `dims`, `use_rep` and `notes`."""
    dimensions: pd.DataFrame | None
    """The embedder's evidence for the number of dimensions, if it gave any."""
    same_cells: bool
    """Whether it was made on just the cells that the AnnData now holds."""


@takes_containers
def get_preprocessing(adata: AnnData, use_rep: str | None = None) -> Preprocessing:
    """Return what `preprocess` stored, provided that it is current.

    Args:
        adata: An AnnData that has been preprocessed.
        use_rep: The embedding in `obsm` to tell of. By default it is the latest.

    Returns:
        The settings, and the evidence for the number of dimensions.

    Example:
        >>> import paretope as pt
        >>> pt.get_preprocessing(pt.testing.planted()).record["values"]
        'counts'
    """
    lineage = Lineage(adata)
    if (made := Embedded.find(adata, use_rep)) is None:
        raise InputError(
            "The AnnData has not been preprocessed. Call paretope.preprocess first."
            if use_rep is None
            else f"obsm[{use_rep!r}] was not made by paretope.preprocess."
        )
    lineage.require(made.key)
    entry = read_entry(adata, made.key)
    table = unpack_table(entry["dimensions"]) if "dimensions" in entry else None
    return Preprocessing(made.record, table, made.has_same_cells())


def read_encoder(made: Embedded, rep: str, dims: list[int]) -> Encoder | None:
    """Return the embedder's own way to place new cells in `obsm[rep]`, if it has one."""
    entry = read_entry(made.adata, made.key)
    if "genes" not in entry or rep != made.reps[0]:
        return None
    plugin, state = recreate(Embedder, made.record["embedder"]), unpack_state(entry)
    if type(plugin).place is Embedder.place:
        return None
    counted = made.record["values"] == "counts" or made.record.get("recovered")
    depth = made.record["median_depth"] if counted else None
    genes = pd.Index(entry["genes"], dtype=object)
    return Encoder(genes, depth, lambda block: plugin.place(state, block)[:, dims])


def write_embedding(
    before: Embedded,
    embedding: Embedding,
    decided: Decided,
    everything: Expression,
    expression: Expression,
    record: dict[str, Any],
    passed_over: Array,
) -> None:
    """Store the embedding of `expression`, which is the rows of `everything` that are cells."""
    adata, key, prefix, context = before.adata, before.key, before.prefix, expression.context
    own, rows = before.own_reps(), np.flatnonzero(everything.size_factors)
    results = [each for each in (embedding.coordinates, embedding.corrected) if each is not None]
    wanted = Embedded(adata, key, {}).reps[: len(results)]
    reps = [
        name if name in own or name not in adata.obsm else f"paretope_{name.removeprefix('X_')}"
        for name in wanted
    ]
    if reps[-1] != wanted[-1]:
        context.note(
            f"obsm[{wanted[-1]!r}] is yours, and is kept. Fits use the new obsm[{reps[-1]!r}] "
            f"unless you pass use_rep={wanted[-1]!r}."
        )
    # Rows that are left out lie at the origin, since other tools cannot take NaN.
    obsm = {r: for_all_cells(e, rows, adata.n_obs, 0) for r, e in zip(reps, results, strict=True)}
    fingerprints = np.column_stack([Cells(each).fingerprints() for each in obsm.values()])
    identity, source, reading = stored.identity(fingerprints), decided.source, decided.reading
    matrix, of_matrix = describe(adata, source.layer, reading.values, identity)
    obsm |= {prefix + stored.FINGERPRINTS: fingerprints, prefix + MATRIX: of_matrix}
    (mean, std), variable, dims = expression.moments, embedding.variable, embedding.dims
    variable = std > 0 if variable is None else np.asarray(variable)
    latest = Embedded.find(adata)
    record |= {
        "id": identity,
        "order": 1 + (latest.record.get("order", 0) if latest else 0),
        "matrix": matrix,
        "inputs": Inputs(adata, fingerprints).record(expression.annotations.read),
        "layer": source.layer,
        "values": reading.values,
        "looks_like": source.reading().values,
        "reading": asdict(reading),
        "recovered": reading.recovers,
        "signed": decided.given.signed,
        "set_aside": int(np.count_nonzero(~source.features)),
        "median_depth": float(np.median(decided.tally.totals[rows])),
        "cells_checksum": checksum(expression),
        "n_variable": int(variable.sum()),
        "dims": sorted(map(int, range(results[0].shape[1]) if dims is None else dims)),
        "extra_dims": embedding.extra_dims,
        "refiner": embedding.refiner,
        "tested": dims is not None,
        "embeddings": reps,
        "use_rep": reps[-1],
        "methods": embedding.methods,
        "notes": context.notes,
    }
    if embedding.baselines is not None:
        record["baseline_key"] = embedding.baselines.key
    entry: dict[str, Any] = {"role": stored.ROLE, "record": to_record(**record)}
    if embedding.dimensions is not None:
        entry["dimensions"] = pack_table(embedding.dimensions)
    if embedding.state:  # it is laid out by these genes
        entry |= {"state": pack_state(embedding.state), "genes": expression.genes.to_numpy(object)}
    context.check()

    adata.obs[prefix + stored.SIZE_FACTOR] = everything.size_factors
    adata.obs[prefix + stored.DEPTH] = everything.depth
    for name, column in {stored.MEAN: mean, stored.STD: std, stored.VARIABLE: variable}.items():
        adata.var[prefix + name] = per_gene(decided.gene_rows, column)
    optional = stored.WEIGHT, stored.UNIT, stored.PASSED_OVER, stored.BASELINE
    drop_columns(adata, [prefix + name for name in optional])
    if passed_over.any():
        adata.obs[prefix + stored.PASSED_OVER] = passed_over
    if decided.units is not None:
        adata.obs[prefix + stored.UNIT] = decided.units
    if embedding.weights is not None:
        weights = for_all_cells(embedding.weights[:, None], rows, adata.n_obs, 0)
        adata.obs[prefix + stored.WEIGHT] = weights[:, 0]
    masks = [prefix + stored.ELIGIBLE, prefix + stored.SET_ASIDE]
    adata.var.drop(columns=masks, errors="ignore", inplace=True)
    if not source.features.all():
        adata.var[prefix + stored.SET_ASIDE] = ~source.features
    if embedding.eligible is not None:
        adata.var[prefix + stored.ELIGIBLE] = per_gene(decided.gene_rows, embedding.eligible)
    adata.var[GENE_ID] = gene_ids(adata)
    for name in (stored.LOADINGS, stored.FACTORS, stored.OFFSETS):
        adata.varm.pop(prefix + name, None)
    if (baselines := embedding.baselines) is not None:
        samples = for_all_cells(baselines.samples[:, None], rows, adata.n_obs, 0)
        adata.obs[prefix + stored.BASELINE] = samples[:, 0].astype(np.int32)
        adata.varm[prefix + stored.FACTORS] = per_gene(decided.gene_rows, baselines.factors.T)
        adata.varm[prefix + stored.OFFSETS] = per_gene(decided.gene_rows, baselines.offsets.T)
    if embedding.loadings is not None:
        adata.varm[prefix + stored.LOADINGS] = per_gene(decided.gene_rows, embedding.loadings)
    for name in own:
        del adata.obsm[name]
    adata.obsm.update(obsm)
    write_entry(adata, key, entry)
    hooks.hook.paretope_stored(adata=adata, key=key)
