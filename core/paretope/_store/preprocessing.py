"""What `preprocess` records, and the expression and embeddings read with its help."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from paretope._data.cells import Cells
from paretope._data.expression import Expression, Moments
from paretope._data.matrix import Matrix
from paretope._data.source import Source
from paretope._data.survey import Survey, Values
from paretope._store.entries import read_entry, unpack_table
from paretope._store.origin import read_origin, require_found
from paretope._types import Array
from paretope.errors import InputError, unknown
from paretope.plugins import Context
from paretope.toolkit.pca import least_squares

KEY = "paretope"
SIZE_FACTOR, DEPTH = "paretope_size_factor", "paretope_depth"  # obs
MEAN, STD, VARIABLE = "paretope_mean", "paretope_std", "paretope_variable"  # var
LOADINGS = "paretope_loadings"  # varm
FINGERPRINTS = "paretope_fingerprints"  # obsm: a column for each embedding that preprocess made

_N_CHECKED = 2000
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


def read_matrix(adata: AnnData, layer: str | None) -> Matrix:
    """Return `X` or a layer."""
    require_found(adata, layer)
    if layer is not None and layer not in adata.layers:
        raise unknown("layer", layer, filter(None, adata.layers))
    source = adata.X if layer is None else adata.layers[layer]
    if source is None or 0 in source.shape:
        raise InputError("This step needs expression, and the AnnData's X is empty.")
    return Matrix.of(source)


def survey_expression(
    adata: AnnData,
    matrix: Matrix,
    context: Context,
    layer: str | None,
    values: Values | None,
    looked_like: Values | None = None,
    survey: Survey | None = None,
) -> tuple[Expression, Survey]:
    """Return all cells' expression, judged from the values alone unless `values` says.

    With `looked_like`, `values` holds only while the matrix still looks that way.
    """
    if values not in (None, *get_args(Values)):
        raise unknown("kind of values", values, get_args(Values))
    first = ~adata.var_names.duplicated()
    survey = (
        Survey.of(matrix, "X" if layer is None else f"the layer {layer!r}", context.check)
        if survey is None
        else survey
    )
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
        matrix = replace(matrix, places=adata.var_names.factorize()[0])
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


def read_expression(
    adata: AnnData, context: Context, layer: str | None = None, *, glance: bool = False
) -> Expression:
    """Return all cells' expression as `preprocess` saw it.

    The values are surveyed again, because the user may have normalised them since. Of a matrix
    on disk, or for a `glance`, only the first cells are.
    """
    record = preprocessing_record(adata)
    recorded = bool(record) and layer in (None, record["layer"])
    layer = record["layer"] if recorded else layer
    values, looked_like = (record["values"], record["looks_like"]) if recorded else (None, None)
    values, matrix, survey = (
        values or read_origin(adata).get("values"),
        read_matrix(adata, layer),
        None,
    )
    if recorded and DEPTH in adata.obs and (glance or matrix.blocks.source.on_disk):
        survey = _recalled(matrix, adata.obs[DEPTH].to_numpy(np.float64), looked_like, context)
    expression, survey = survey_expression(
        adata, matrix, context, layer, values, looked_like, survey
    )
    if recorded and survey.whole and expression.values == "counts" and SIZE_FACTOR in adata.obs:
        # Recorded factors still hold after genes are dropped; cells added since have none.
        factors = adata.obs[SIZE_FACTOR].to_numpy(np.float64)
        if np.isfinite(factors).all():
            expression = replace(expression, size_factors=factors)
    if record and VARIABLE in adata.var:
        variable = adata.var[VARIABLE].to_numpy(bool)[~adata.var_names.duplicated()]
        expression = replace(expression, variable=variable, n_signal=len(record["dims"]))
    return expression


def _recalled(
    matrix: Matrix, depth: Array, looked_like: Values | None, context: Context
) -> Survey | None:
    """Return the survey that gave `depth`, if the first cells still have it."""
    first = Survey.of(matrix.subset(slice(_N_CHECKED)), "the matrix", context.check)
    own = first.totals if first.whole else first.detected
    same = own.any() and np.array_equal(own, depth[:_N_CHECKED]) and np.isfinite(depth).all()
    if same and first.looks_like == looked_like and (first.whole or looked_like == "log"):
        return replace(first, totals=depth, detected=depth)
    return None


def checksum(expression: Expression) -> list[float] | None:
    """Return what tells a set of cells with raw counts from another, in any order."""
    if not (expression.whole and expression.values == "counts"):
        return None
    depth, factors = expression.depth, np.sort(expression.size_factors)
    return [
        len(depth),
        len(expression.genes),
        float(depth.sum()),
        float(np.sum(depth**2)),
        float(factors.sum()),
    ]


def of_cells(adata: AnnData, expression: Expression, rows: Array) -> Expression:
    """Return some cells. If they are those that `preprocess` saw, so are their moments."""
    expression, recorded = (
        expression.subset(rows),
        preprocessing_record(adata).get("cells_checksum"),
    )
    if recorded and recorded == checksum(expression) and {MEAN, STD} <= set(adata.var):
        var = adata.var[~adata.var_names.duplicated()]
        vars(expression)["moments"] = Moments(var[MEAN].to_numpy(float), var[STD].to_numpy(float))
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


def embedding_values(adata: AnnData, rep: str) -> Any:
    """Return `obsm[rep]` as a numeric matrix. One that is on disk stays there."""
    if rep not in adata.obsm:
        raise unknown("embedding", rep, adata.obsm)
    values = adata.obsm[rep]
    if hasattr(values, "columns"):
        values = np.asarray(values if isinstance(values, pd.DataFrame) else values.to_memory())
    elif sparse.issparse(values):
        values = values.toarray()
    if len(values.shape) != 2 or values.shape[1] == 0 or values.dtype.kind not in "biuf":
        raise InputError(f"obsm[{rep!r}] is not a matrix of numbers.")
    return values


def own_embeddings(adata: AnnData, only: str | None = None) -> list[str]:
    """List the embeddings that `preprocess` made and that are unchanged, the PCA first."""
    if FINGERPRINTS not in adata.obsm:
        return []
    # Concatenating drops `uns`, and with it the record of their names.
    names = preprocessing_record(adata).get("embeddings", ("X_pca", "X_pca_harmony"))
    stored = adata.obsm[FINGERPRINTS]
    return [
        rep
        for column, rep in enumerate(names[: stored.shape[1]])
        if rep in adata.obsm
        and only in (None, rep)
        and Cells(embedding_values(adata, rep)).has_fingerprints(Source.of(stored, [column]))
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
        scores = Cells(embedding_values(adata, record["embeddings"][0])).subset(rows)
        centre, rotation = scores.mean, least_squares(scores, cells.load())
        loadings = np.asarray(adata.varm[LOADINGS])[first] @ rotation
        offset = cells.mean - centre @ rotation - adata.var[MEAN].to_numpy()[first] @ loadings
        return cls(loadings, offset)
