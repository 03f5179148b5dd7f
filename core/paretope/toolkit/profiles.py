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

__all__ = [
    "LengthScale",
    "gene_table",
    "kernel_weights",
    "profile_table",
    "regressed_programs",
    "specificity",
    "squared_distances",
    "tidy",
]

LengthScale = Annotated[
    float | None,
    Field(
        gt=0,
        description="Cells are weighted by a Gaussian kernel of this width. By default it is "
        "half the archetypes' median distance from the mean cell.",
    ),
]
"""This is the type of a plugin's parameter for the width of `kernel_weights`."""


def squared_distances(cells: Cells, positions: Array) -> Array:
    """Measure how far each cell is from each archetype.

    Args:
        cells: The cells.
        positions: The archetypes, as K × D.

    Returns:
        The squared distances, as cells × K.

    Example:
        >>> squared_distances(pt.plugins.Cells(np.array([[3.0, 4.0]])), np.zeros((1, 2)))
        array([[25.]])
    """
    return cells.stack(partial(_squared_distances, positions))


def _squared_distances(positions: Array, block: Block) -> Array:
    return np.column_stack([block.squared_distances(position) for position in positions])


def kernel_weights(cells: Cells, positions: Array, length_scale: float | None = None) -> Array:
    """Weigh the cells by their closeness to each archetype, with a Gaussian kernel.

    Args:
        cells: The cells.
        positions: The archetypes, as K × D.
        length_scale: The kernel's width. By default it is half the median distance of the
            archetypes from the cells' mean.

    Returns:
        The weights, as cells × K. Each archetype's sum to one.

    Example:
        >>> kernel_weights(subject.cells, subject.positions).sum(axis=0).round(3)
        array([1., 1., 1.])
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
    """Return the published profiles, or a fit's profiles, which are reused if they are stored.

    Args:
        subject: What a characterizer or mapper was given.
        context: The plugin's context.

    Returns:
        Archetypes × genes scores. Genes with no score, such as constant ones, are left out.

    Example:
        >>> list(profile_table(subject, context).index)
        ['A1', 'A2', 'A3']
    """
    if isinstance(subject, Published):
        table = subject.profiles
    else:
        table = subject.findings(create(Characterizer, defaults.PROFILES), context).wide()
    return table.loc[:, np.isfinite(table.to_numpy()).all(axis=0)]


def regressed_programs(expression: Expression, usage: Array) -> Array:
    """Estimate gene programs by regressing each gene's share of a cell on the usages.

    Args:
        expression: Counts or log values.
        usage: The same cells' usages, as cells × K.

    Returns:
        The programs, as K × genes. Each sums to one.

    Example:
        >>> regressed_programs(subject.expression, subject.usage).sum(axis=1).round(3)
        array([1., 1., 1.])
    """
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
    """Compare each archetype's score for a gene with the best of the other archetypes.

    Args:
        scores: The scores, as K × genes.

    Returns:
        By how much each score exceeds that best one. A single archetype gets NaN.

    Example:
        >>> specificity(np.array([[5.0], [3.0], [0.0]])).ravel()
        array([ 2., -2., -5.])
    """
    if len(scores) == 1:
        return np.full_like(scores, np.nan)
    second, first = np.sort(scores, axis=0)[-2:]
    return scores - np.where(scores == first, second, first)


def tidy(names: tuple[str, ...], features: pd.Index, **columns: Array) -> pd.DataFrame:
    """Build the table of `Findings` from arrays.

    Args:
        names: The archetypes' names.
        features: The features' names.
        **columns: Arrays of K × features, or with one value for each feature.

    Returns:
        A row for each `archetype` and `feature`, with those columns.

    Example:
        >>> tidy(("A1", "A2"), pd.Index(["Alb"]), score=np.array([[2], [0]])).to_numpy().tolist()
        [['A1', 'Alb', 2], ['A2', 'Alb', 0]]
    """
    shape = len(names), len(features)
    return pd.DataFrame(
        {
            "archetype": np.repeat(np.array(names, dtype=object), len(features)),
            "feature": np.tile(np.asarray(features, dtype=object), len(names)),
            **{name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()},
        }
    )


def gene_table(subject: Subject, **columns: Array) -> pd.DataFrame:
    """Build the table of `Findings` for all of a subject's genes.

    Args:
        subject: What the characterizer was given.
        **columns: Arrays of K × genes, or with one value for each gene.

    Returns:
        The table as `tidy` builds it, with a `symbol` column if the genes have symbols.

    Example:
        >>> list(gene_table(subject, score=np.zeros((3, 300))))
        ['archetype', 'feature', 'score']
    """
    expression = subject.expression
    if expression.symbols is not None:
        columns["symbol"] = expression.symbols.to_numpy()
    return tidy(subject.names, expression.genes, **columns)
