"""Archetype profiles: means over the cells, weighted by closeness to each archetype."""

from functools import partial
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from paretope import defaults
from paretope._data.cells import Block, Cells
from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import (
    Characterizer,
    Context,
    Expression,
    ExpressionBlock,
    Published,
    Subject,
    create,
)

LengthScale = Annotated[
    float | None,
    Field(gt=0, description="The kernel's width; by default half the archetypes' median radius."),
]


def squared_distances(cells: Cells, positions: Array) -> Array:
    """Return cells × K squared distances."""
    return cells.stack(partial(_squared_distances, positions))


def _squared_distances(positions: Array, block: Block) -> Array:
    return np.column_stack([block.squared_distances(position) for position in positions])


def kernel_weights(cells: Cells, positions: Array, length_scale: float | None = None) -> Array:
    """Return cells × K Gaussian weights; each archetype's sum to one.

    The default length scale is half the median distance of the archetypes from the cells' mean.
    """
    if length_scale is None:
        length_scale = float(np.median(np.linalg.norm(positions - cells.mean, axis=1))) / 2
        if len(positions) == 1 or length_scale == 0:  # the archetype is the mean of all cells
            return np.full((len(cells), len(positions)), 1 / len(cells))
    distances, factor = Cells(squared_distances(cells, positions)), -0.5 / length_scale**2
    least = np.min(distances.map(lambda block: [column.min() for column in block.values.T]), axis=0)
    weights = Cells(distances.stack(lambda block: np.exp((block.values - least) * factor)))
    totals = weights.mean * len(cells)
    return weights.stack(lambda block: block.values / totals)


def profile_table(subject: Subject | Published, context: Context) -> pd.DataFrame:
    """Return archetypes × genes scores: the published ones, or those of the `profiles` plugin.

    Genes with no score, such as constant ones, are left out.
    """
    if isinstance(subject, Published):
        table = subject.profiles
    else:
        table = subject.findings(create(Characterizer, defaults.PROFILES), context).wide()
    return table.loc[:, np.isfinite(table.to_numpy()).all(axis=0)]


def regressed_programs(expression: Expression, usage: Array) -> Array:
    """Return K × genes programs: each gene's share of a cell, regressed on the usages."""
    if expression.values not in ("counts", "log"):
        raise InputError(
            "Gene programs need counts or log values, and the matrix holds "
            f"{expression.values} values."
        )

    def products(block: ExpressionBlock, own: Array) -> Array:
        linear = block.linear
        return (linear.T @ (own / linear.sum(axis=1).clip(min=1e-300)[:, None])).T

    programs = np.linalg.lstsq(usage.T @ usage, expression.sum(products, usage))[0].clip(min=1e-300)
    return programs / programs.sum(axis=1, keepdims=True)


def specificity(scores: Array) -> Array:
    """Return by how much each of K × genes scores exceeds the best other archetype's."""
    if len(scores) == 1:
        return np.full_like(scores, np.nan)
    second, first = np.sort(scores, axis=0)[-2:]
    return scores - np.where(scores == first, second, first)


def tidy(names: tuple[str, ...], features: pd.Index, **columns: Array) -> pd.DataFrame:
    """Return a findings table from K × features arrays, or arrays with one value a feature."""
    shape = len(names), len(features)
    return pd.DataFrame(
        {
            "archetype": np.repeat(np.array(names, dtype=object), len(features)),
            "feature": np.tile(np.asarray(features, dtype=object), len(names)),
            **{name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()},
        }
    )


def gene_table(subject: Subject, **columns: Array) -> pd.DataFrame:
    """Return `tidy` for the subject's genes, with a `symbol` column where they have symbols."""
    expression = subject.expression
    if expression.symbols is not None:
        columns["symbol"] = expression.symbols.to_numpy()
    return tidy(subject.names, expression.genes, **columns)
