"""An AnnData's expression, read with the help of what `preprocess` recorded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np
from anndata import AnnData

from paretope._data.annotations import numeric_matrix
from paretope._data.cells import Cells
from paretope._data.expression import Expression, Moments
from paretope._data.features import chosen_features, is_modality, kinds_in
from paretope._data.reading import Reading, Values
from paretope._data.survey import Survey
from paretope._store.candidates import Candidate, choose, reader_values
from paretope._store.decided import Decided
from paretope._store.embeddings import (
    ELIGIBLE,
    LOADINGS,
    MEAN,
    SIZE_FACTOR,
    STD,
    UNIT,
    VARIABLE,
    Embedded,
)
from paretope._store.genes import analysed, gene_rows, kinds_of
from paretope._store.matrices import matrices_in, matrix_name, surveyed
from paretope._types import Array
from paretope.errors import InputError, unknown
from paretope.plugins import Context
from paretope.toolkit.pca import least_squares

_MIN_TO_NORMALISE = 5  # features; the total of fewer is no measure of depth


def decide(
    adata: AnnData,
    context: Context,
    layer: str | None,
    values: Values | None,
    feature_types: str | Sequence[str] | None,
) -> Decided:
    """Find the matrix, its features and its values anew, where the arguments leave them open."""
    if values not in (None, *get_args(Values)):
        raise unknown("kind of values", values, get_args(Values))
    features = chosen_features(kinds_of(adata, values), feature_types)
    source = choose(adata, layer, features, declared=bool(values or reader_values(adata)))
    survey = _survey(source, context, glance=False)
    return Decided(source, source.reading(values or reader_values(adata)), context, survey)


def expression_layer(adata: AnnData, made: Embedded | None, layer: str | None) -> str | None:
    """Return the layer to read: the one asked for, `preprocess`'s, or else the one with counts."""
    if layer is None and made is not None:
        return next(iter(made.locate_matrix()), made.record.get("layer"))
    return source_of(adata, made, layer).layer


def read_decided(
    adata: AnnData, context: Context, made: Embedded | None, layer: str | None, *, glance: bool
) -> Decided:
    """Return a matrix as the `preprocess` that `made` an embedding saw it, or else judge it.

    A matrix in memory is surveyed again, unless for a `glance`, because it may have been edited.
    """
    source = source_of(adata, made, layer)
    recalled = made.recalled_survey(source.layer) if made and source.on_disk else None
    survey, declared = recalled or _survey(source, context, glance=glance), reader_values(adata)
    if made is None or not made.record:
        return Decided(source, source.reading(declared), context, survey)
    record, own = made.record, made.locate_matrix() == [source.layer]
    # Only counts can have changed and still be the same matrix, by being normalised.
    if own and "reading" in record and (record["values"] != "counts" or made.has_values_of(survey)):
        reading, units = Reading(**record["reading"]), made.part("obs", UNIT)
        units = None if units is None else units.to_numpy(np.float64)
        return Decided(source, reading, context, survey, units, recalled is not None)
    if own or source.layer == record["layer"]:
        # What the user declared holds only while the matrix still looks as it did.
        values, looked = record["values"], record["looks_like"]
        holds = values == "traits" or (values != looked and source.reading().values == looked)
        declared = values if holds else None
    return Decided(source, source.reading(declared), context, survey, None, recalled is not None)


def read_expression(
    adata: AnnData,
    context: Context,
    made: Embedded | None,
    layer: str | None = None,
    *,
    glance: bool = False,
    all_rows: bool = False,
) -> Expression:
    """Return the expression of `read_decided`, with what `preprocess` found out about it.

    Rows that are not cells have a size factor of 0, unless the caller wants `all_rows` because a
    fit has already chosen among them.
    """
    decided = read_decided(adata, context, made, layer, glance=glance)
    located = made.locate_matrix() if made else []
    own = located == [decided.source.layer]
    factors = made.part("obs", SIZE_FACTOR) if made else None
    if not own and not decided.is_plain:
        context.note(" ".join(decided.sentences()))
    if made is None or not located or factors is None:
        cells = decided.cells(replace(context, quiet=True) if all_rows else context)
    else:
        cells = made.kept_cells()
    expression = decided.expression(cells)
    sizes = expression.size_factors
    if own and expression.whole and expression.values == "counts" and factors is not None:
        # The recorded factors still hold after genes are dropped.
        sizes = np.where(cells, factors.to_numpy(np.float64), sizes)
    cells = cells | made.passed_over() if made and located else cells  # these can be mapped
    expression = replace(expression, size_factors=sizes if all_rows else sizes * cells)
    if made and located and (variable := made.part("var", VARIABLE)) is not None:
        # Only the dimensions of a linear map count the components of each cell's own genes.
        counted = made.record.get("tested", True) and made.part("varm", LOADINGS) is not None
        n_signal = len(made.record["dims"]) if counted else None
        variable = variable.to_numpy(bool)[decided.gene_rows]
        expression = replace(expression, variable=variable, n_signal=n_signal)
        if (eligible := made.part("var", ELIGIBLE)) is not None:
            expression = replace(expression, eligible=eligible.to_numpy(bool)[decided.gene_rows])
    return expression


def read_counts(
    adata: AnnData, context: Context, made: Embedded | None, layer: str | None
) -> Expression:
    """Return all rows of `read_expression`, provided that it gives whole counts."""
    expression = read_expression(adata, context, made, layer, all_rows=True)
    if not (expression.whole and expression.values == "counts"):
        layers = ", ".join(map(repr, filter(None, matrices_in(adata)))) or "none"
        raise InputError(
            "This plugin needs raw counts, and none can be had from the values in "
            f"{matrix_name(expression_layer(adata, made, layer))}. "
            f"Pass layer= with the layer that holds them (there are: {layers})."
        )
    return expression


def read_set_aside(source: Candidate, kind: str, context: Context) -> Decided:
    """Return the features of one kind that `source` lacks, judged and normalised on their own."""
    features = ~source.features & (kinds_of(source.adata) == kind)
    measured = is_modality(kind) and features.sum() >= _MIN_TO_NORMALISE
    source = replace(source, features=features)
    survey = _survey(source, context, glance=True)
    return Decided(source, source.reading(None if measured else "traits"), context, survey)


def all_set_aside(source: Candidate, context: Context) -> dict[str, Expression]:
    """Return the expression of each kind of feature that `source` lacks."""
    kinds = kinds_in(kinds_of(source.adata)[~source.features])
    return {kind: read_set_aside(source, kind, context).expression() for kind in kinds}


def modalities(
    source: Callable[[], Candidate], kinds: Sequence[str], context: Context
) -> dict[str, Expression]:
    """Return the expression of each modality among `kinds` that can be read."""
    found = {}
    for kind in filter(is_modality, kinds):
        empty = replace(matrix := source(), features=np.zeros_like(matrix.features))
        try:
            found[kind] = read_set_aside(empty, kind, context).expression()
        except InputError as error:
            context.note(f"The {kind} cannot be used. {error}")
    return found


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
        first = gene_rows(made.adata, made)
        vars(expression)["moments"] = Moments(*(e.to_numpy(float)[first] for e in (mean, std)))
    return expression


def source_of(adata: AnnData, made: Embedded | None, layer: str | None) -> Candidate:
    """Return the matrix and the features that `read_expression` reads."""
    features = analysed(adata, made)
    if layer is None and made is not None:
        return Candidate(adata, expression_layer(adata, made, None), features)
    return choose(adata, layer, features, declared=reader_values(adata) is not None)


def _survey(source: Candidate, context: Context, *, glance: bool) -> Survey:
    anew = not (source.on_disk or glance)
    return surveyed(source.adata, source.layer, source.stored, context.check, anew=anew)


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
        first = gene_rows(made.adata, made)
        scores = Cells(numeric_matrix(made.adata.obsm, made.reps[0])).subset(rows)
        centre, rotation = scores.mean, least_squares(scores, cells.load())
        loadings = np.asarray(made.part("varm", LOADINGS))[first] @ rotation
        mean = made.part("var", MEAN).to_numpy()[first]
        return cls(loadings, cells.mean - centre @ rotation - mean @ loadings)
