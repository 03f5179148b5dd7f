"""An AnnData's expression, read with the help of what `preprocess` recorded."""

from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._data.annotations import numeric_matrix
from paretope._data.cells import Cells
from paretope._data.expression import Expression, Moments
from paretope._data.matrix import Matrix
from paretope._data.survey import Survey, Values
from paretope._store.embeddings import (
    ELIGIBLE,
    LOADINGS,
    MEAN,
    SIZE_FACTOR,
    STD,
    VARIABLE,
    Embedded,
)
from paretope._store.matrices import matrix_name, read_matrix, surveyed
from paretope._store.origin import read_origin
from paretope._types import Array
from paretope.errors import InputError, unknown
from paretope.plugins import Context
from paretope.toolkit.pca import least_squares

_SYMBOL_COLUMNS = ("symbol", "symbols", "gene_symbol", "gene_symbols", "gene_name", "feature_name")


def survey_expression(
    adata: AnnData, context: Context, layer: str | None, values: Values | None
) -> Expression:
    """Return all cells' expression, judged from the values alone unless `values` says."""
    if values not in (None, *get_args(Values)):
        raise unknown("kind of values", values, get_args(Values))
    matrix, survey = _opened(adata, context, None, layer, glance=False)
    return _expression(adata, matrix, survey, context, values or read_origin(adata).get("values"))


def expression_layer(made: Embedded | None, layer: str | None) -> str | None:
    """Return the layer to read: the one asked for, or else where `preprocess`'s matrix lies."""
    if layer is not None or made is None:
        return layer
    return next(iter(made.locate_matrix()), made.record.get("layer"))


def read_expression(
    adata: AnnData,
    context: Context,
    made: Embedded | None,
    layer: str | None = None,
    *,
    glance: bool = False,
) -> Expression:
    """Return all cells' expression as the `preprocess` that `made` an embedding saw it.

    A matrix in memory is surveyed again, unless for a `glance`, because it may have been edited.
    """
    layer = expression_layer(made, layer)
    matrix, survey = _opened(adata, context, made, layer, glance=glance)
    values = read_origin(adata).get("values")
    if made is None:
        return _expression(adata, matrix, survey, context, values)
    unchanged = made.locate_matrix() == [layer]
    if unchanged or layer == made.record["layer"]:
        # What the user declared holds only while the matrix still looks as it did.
        same_look = survey.looks_like == made.record["looks_like"]
        values = made.record["values"] if same_look else None
    expression = _expression(adata, matrix, survey, context, values)
    factors, variable = made.part("obs", SIZE_FACTOR), made.part("var", VARIABLE)
    if unchanged and survey.whole and expression.values == "counts" and factors is not None:
        # The recorded factors still hold after genes are dropped.
        expression = replace(expression, size_factors=factors.to_numpy(np.float64))
    if made.locate_matrix() and variable is not None:
        variable = variable.to_numpy(bool)[~adata.var_names.duplicated()]
        n_signal = len(made.record["dims"]) if made.record.get("tested", True) else None
        expression = replace(expression, variable=variable, n_signal=n_signal)
        if (eligible := made.part("var", ELIGIBLE)) is not None:
            eligible = eligible.to_numpy(bool)[~adata.var_names.duplicated()]
            expression = replace(expression, eligible=eligible)
    return expression


def read_counts(
    adata: AnnData, context: Context, made: Embedded | None, layer: str | None
) -> Expression:
    """Return `read_expression`, provided that it holds raw counts."""
    expression = read_expression(adata, context, made, layer)
    if not (expression.whole and expression.values == "counts"):
        layers = ", ".join(map(repr, filter(None, adata.layers))) or "none"
        raise InputError(
            "This plugin needs raw counts, and the matrix has other values. "
            f"Pass layer= with the layer that holds them (there are: {layers})."
        )
    return expression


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


def with_moments(made: Embedded | None, expression: Expression) -> Expression:
    """Give expression the stored moments, if it holds the cells that `preprocess` saw."""
    if made is None or expression.variable is None or not made.record.get("cells_checksum"):
        return expression
    mean, std = made.part("var", MEAN), made.part("var", STD)
    if made.record["cells_checksum"] == checksum(expression) and not (mean is None or std is None):
        first = ~made.adata.var_names.duplicated()
        vars(expression)["moments"] = Moments(*(e.to_numpy(float)[first] for e in (mean, std)))
    return expression


def _opened(
    adata: AnnData, context: Context, made: Embedded | None, layer: str | None, *, glance: bool
) -> tuple[Matrix, Survey]:
    matrix = read_matrix(adata, layer)
    on_disk = matrix.blocks.source.on_disk
    recalled = made.recalled_survey(layer) if made and on_disk else None
    survey = recalled or surveyed(adata, layer, matrix, context.check, anew=not (glance or on_disk))
    survey.require_finite(matrix_name(layer))
    return matrix, survey


def _expression(
    adata: AnnData, matrix: Matrix, survey: Survey, context: Context, values: Values | None
) -> Expression:
    values, first = values or survey.looks_like, ~adata.var_names.duplicated()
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
        depth = (survey.totals if survey.whole else survey.detected).copy()
        size_factors = (
            survey.totals / np.median(survey.totals[filled]) if values == "counts" else 1.0 * filled
        )
    genes = pd.Index(adata.var_names[first], dtype=object, name="gene")
    symbols = _symbols(adata.var[first])
    return Expression(matrix, genes, symbols, values, survey.whole, size_factors, depth, context)


def _symbols(var: pd.DataFrame) -> pd.Index | None:
    columns = [name for name in var.columns if str(name).lower() in _SYMBOL_COLUMNS]
    if not columns:
        return None
    symbols = var[columns[0]].astype(object)
    symbols = symbols.where(symbols.notna() & (symbols != ""), var.index.to_numpy())
    symbols = pd.Index([str(symbol) for symbol in symbols], dtype=object)
    return None if list(symbols) == list(var.index) else symbols


@dataclass(frozen=True)
class GeneSpace:
    """The affine map from log expression to an embedding."""

    loadings: Array  # genes × D
    offset: Array

    @classmethod
    def of(cls, made: Embedded | None, rows: Array, cells: Cells) -> "GeneSpace | None":
        """Go through the stored loadings, then by least squares to `cells`, of any embedding."""
        if made is None or made.part("varm", LOADINGS) is None:
            return None
        if not made.own_reps(made.reps[0]) or made.problem():
            return None
        first = ~made.adata.var_names.duplicated()
        scores = Cells(numeric_matrix(made.adata.obsm, made.reps[0])).subset(rows)
        centre, rotation = scores.mean, least_squares(scores, cells.load())
        loadings = np.asarray(made.part("varm", LOADINGS))[first] @ rotation
        mean = made.part("var", MEAN).to_numpy()[first]
        return cls(loadings, cells.mean - centre @ rotation - mean @ loadings)
