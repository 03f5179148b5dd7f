"""What `preprocess` records, and the expression and embeddings read with its help."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._data.cells import Cells
from paretope._data.expression import Expression
from paretope._data.matrix import Matrix
from paretope._data.survey import Survey, Values
from paretope._store.entries import read_entry, unpack_table
from paretope._types import Array
from paretope.errors import InputError, unknown
from paretope.plugins import Context

KEY = "paretope"
SIZE_FACTOR, DEPTH = "paretope_size_factor", "paretope_depth"  # obs
MEAN, STD, VARIABLE = "paretope_mean", "paretope_std", "paretope_variable"  # var
LOADINGS = "paretope_loadings"  # varm
FINGERPRINTS = "paretope_fingerprints"  # obsm: a column for each embedding that preprocess made

_SYMBOL_COLUMNS = ("symbol", "symbols", "gene_symbol", "gene_symbols", "gene_name", "feature_name")


def preprocessing_record(adata: AnnData) -> dict[str, Any]:
    """Return the settings and findings of `preprocess`, or nothing before it has run."""
    return json.loads(read_entry(adata, KEY).get("record", "{}"))


@dataclass(frozen=True)
class Preprocessing:
    """What `preprocess` found."""

    record: Mapping[str, Any]
    """Its settings, and `values`, `n_variable`, `dims`, `use_rep` and `notes`."""
    dimensions: pd.DataFrame | None
    """Each component's variance against the shuffles', unless `n_dims` was given."""


def get_preprocessing(adata: AnnData) -> Preprocessing:
    """Return what `preprocess` stored."""
    if not (entry := read_entry(adata, KEY)):
        raise InputError("The AnnData has not been preprocessed. Call paretope.preprocess first.")
    table = unpack_table(entry["dimensions"]) if "dimensions" in entry else None
    return Preprocessing(preprocessing_record(adata), table)


def kept_cells(adata: AnnData) -> Array:
    """Return a mask of the cells that have counts, as far as `preprocess` has told."""
    if SIZE_FACTOR not in adata.obs:
        return np.ones(adata.n_obs, bool)
    return adata.obs[SIZE_FACTOR].to_numpy() != 0


def survey_expression(
    adata: AnnData,
    context: Context,
    layer: str | None,
    values: Values | None,
    looked_like: Values | None = None,
) -> tuple[Expression, Survey]:
    """Return all cells' expression, judged from the values alone unless `values` says.

    With `looked_like`, `values` holds only while the matrix still looks that way.
    """
    if layer is not None and layer not in adata.layers:
        raise unknown("layer", layer, filter(None, adata.layers))
    if values not in (None, *get_args(Values)):
        raise unknown("kind of values", values, get_args(Values))
    source = adata.X if layer is None else adata.layers[layer]
    if source is None or 0 in source.shape:
        raise InputError("This step needs expression, and the AnnData's X is empty.")
    matrix, first = Matrix.of(source), ~adata.var_names.duplicated()
    survey = Survey.of(matrix, "X" if layer is None else f"the layer {layer!r}")
    if values is None or looked_like not in (None, survey.looks_like):
        values = survey.looks_like
    if values == "counts" and survey.looks_like == "scaled":
        raise InputError("The matrix has negative values, so it cannot be read as counts.")
    if not first.all():
        repeated = ", ".join(adata.var_names[~first].unique()[:5])
        if values != "counts":
            raise InputError(
                f"Some names occur twice ({repeated}), and only counts can be merged. "
                "Call adata.var_names_make_unique() first."
            )
        context.note(f"Summed the counts of genes that share a name ({repeated}).")
        matrix = replace(matrix, merged=adata.var_names.factorize()[0])
    size_factors, depth = np.ones(adata.n_obs), np.ones(adata.n_obs)
    if values in ("counts", "log"):
        if not (filled := survey.detected > 0).any():
            raise InputError("No cell has any counts.")
        depth = survey.totals if survey.whole else survey.detected
        size_factors = (
            survey.totals / np.median(survey.totals[filled]) if values == "counts" else 1.0 * filled
        )
    genes = pd.Index(adata.var_names[first], dtype=object, name="gene")
    symbols = _symbols(adata.var[first])
    fields = matrix, genes, symbols, values, survey.whole, size_factors, depth
    return Expression(*fields, context), survey


def read_expression(adata: AnnData, context: Context, layer: str | None = None) -> Expression:
    """Return all cells' expression as `preprocess` saw it.

    The values are surveyed again, because the user may have normalised them since.
    """
    record = preprocessing_record(adata)
    recorded = bool(record) and layer in (None, record["layer"])
    layer = record["layer"] if recorded else layer
    values, looked_like = (record["values"], record["looks_like"]) if recorded else (None, None)
    expression, survey = survey_expression(adata, context, layer, values, looked_like)
    if recorded and survey.whole and expression.values == "counts" and SIZE_FACTOR in adata.obs:
        # Recorded factors still hold after genes are dropped; cells added since have none.
        factors = adata.obs[SIZE_FACTOR].to_numpy(np.float64)
        if np.isfinite(factors).all():
            expression = replace(expression, size_factors=factors)
    if record and VARIABLE in adata.var:
        variable = adata.var[VARIABLE].to_numpy(bool)[~adata.var_names.duplicated()]
        expression = replace(expression, variable=variable, n_signal=len(record["dims"]))
    return expression


def read_counts(adata: AnnData, context: Context, layer: str | None) -> Expression:
    """Return `read_expression`, provided that it holds raw counts."""
    expression = read_expression(adata, context, layer)
    if not (expression.whole and expression.values == "counts"):
        layers = ", ".join(map(repr, filter(None, adata.layers))) or "none"
        raise InputError(
            "This plugin needs raw counts, and the matrix has other values. "
            f"Pass layer= with the layer that holds them (there are: {layers})."
        )
    return expression


def _symbols(var: pd.DataFrame) -> pd.Index | None:
    columns = [name for name in var.columns if str(name).lower() in _SYMBOL_COLUMNS]
    if not columns:
        return None
    symbols = var[columns[0]].astype(object)
    symbols = symbols.where(symbols.notna() & (symbols != ""), var.index.to_numpy())
    symbols = pd.Index([str(symbol) for symbol in symbols], dtype=object)
    return None if list(symbols) == list(var.index) else symbols


def embedding_values(adata: AnnData, rep: str) -> Array:
    """Return `obsm[rep]` as a numeric matrix."""
    if rep not in adata.obsm:
        raise unknown("embedding", rep, adata.obsm)
    stored = adata.obsm[rep]
    values = np.asarray(stored.toarray() if hasattr(stored, "toarray") else stored)
    if values.ndim != 2 or values.shape[1] == 0 or values.dtype.kind not in "biuf":
        raise InputError(f"obsm[{rep!r}] is not a matrix of numbers.")
    return values


def own_embeddings(adata: AnnData) -> list[str]:
    """List the embeddings that `preprocess` made and that are unchanged, the PCA first."""
    if FINGERPRINTS not in adata.obsm:
        return []
    # Concatenating drops `uns`, and with it the record of their names.
    names = preprocessing_record(adata).get("embeddings", ("X_pca", "X_pca_harmony"))
    return [
        rep
        for rep, stored in zip(names, adata.obsm[FINGERPRINTS].T, strict=False)
        if rep in adata.obsm
        and np.array_equal(Cells(embedding_values(adata, rep)).fingerprints(), stored)
    ]


@dataclass(frozen=True)
class GeneSpace:
    """The affine map from log expression to an embedding."""

    loadings: Array  # genes × D
    offset: Array

    @classmethod
    def of(cls, adata: AnnData, rows: Array, cells: Cells) -> "GeneSpace":
        """Go through the stored PCA, then by least squares to `cells`, of any embedding."""
        record = preprocessing_record(adata)
        if not record or record["embeddings"][0] not in own_embeddings(adata):
            raise InputError("This step needs the genes' loadings. Call paretope.preprocess first.")
        first = ~adata.var_names.duplicated()
        scores = embedding_values(adata, record["embeddings"][0])[rows].astype(np.float64)
        centre = scores.mean(axis=0)
        rotation = np.linalg.lstsq(scores - centre, cells.load() - cells.mean, rcond=1e-6)[0]
        loadings = np.asarray(adata.varm[LOADINGS])[first] @ rotation
        offset = cells.mean - centre @ rotation - adata.var[MEAN].to_numpy()[first] @ loadings
        return cls(loadings, offset)
