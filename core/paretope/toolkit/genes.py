"""Matching gene names across data sets, species' spellings and identifiers."""

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from paretope._data.features import feature_kinds
from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import Context, Published, Reference, Subject

__all__ = ["MinCounts", "feature_types", "find_gene", "match_genes", "spellings"]

MIN_SHARED = 3
MinCounts = Annotated[
    int,
    Field(
        ge=1,
        description="A cell with fewer counts than this in the shared genes gets NaN. Where "
        "the counts are gone, detected genes are counted.",
    ),
]
"""This is the type of a mapper's parameter for the fewest counts that a cell needs."""


def spellings(subject: Subject | Published, genes: pd.Index) -> list[pd.Index]:
    """List the ways to name some of a subject's genes, for `match_genes`.

    Args:
        subject: What a characterizer or mapper was given.
        genes: Some of its genes.

    Returns:
        The genes as they were given, and then their symbols if the subject has any.

    Example:
        >>> [list(names) for names in spellings(subject, pd.Index(["gene7"]))]
        [['gene7']]
    """
    if isinstance(subject, Reference):
        ways = subject.spellings
    else:
        ways = [genes] if isinstance(subject, Published) else subject.expression.spellings
    places = ways[0].get_indexer(genes)
    return [genes, *(names[places] for names in ways[1:])]


def feature_types(var: pd.DataFrame, n_cells: int) -> Array:
    """Tell what each feature is, by its type or its name, as `preprocess` does.

    Args:
        var: The features' annotations.
        n_cells: The number of cells, which helps to recognise a cytometer's columns.

    Returns:
        A word for each feature, such as `"genes"`, `"antibodies"` or `"peaks"`.

    Example:
        >>> feature_types(pd.DataFrame(index=["Alb", "chr1:100-900"]), 50).tolist()
        ['genes', 'peaks']
    """
    return feature_kinds(var, n_cells)


def find_gene(spellings: list[pd.Index], name: str) -> int | None:
    """Find one gene by any of its names, and in another letter case if that leaves no doubt.

    Args:
        spellings: The genes in each way of naming them, such as by identifier and by symbol.
        name: What the user wrote.

    Returns:
        The gene's position, or None if there is no such gene.

    Example:
        >>> find_gene([pd.Index(["Alb", "Glul"])], "glul")
        1
    """
    for names in spellings:
        if len(places := np.flatnonzero(names == name)):
            return int(places[0])
    folded = np.any([names.str.upper() == str(name).upper() for names in spellings], axis=0)
    return int(folded.argmax()) if folded.sum() == 1 else None


def match_genes(
    ours: list[pd.Index],
    theirs: list[pd.Index],
    what: str,
    context: Context,
    at_least: int = MIN_SHARED,
) -> Array:
    """Find another data set's genes among ours, ignoring case where that is unambiguous.

    Args:
        ours: Our genes in each way of naming them, such as by identifier and by symbol.
        theirs: Their genes in each way. The pair of ways that matches most genes is used.
        what: The words for their side in messages.
        context: The size of the overlap is noted here.
        at_least: Fewer shared genes than this raise an `InputError`.

    Returns:
        For each of their genes, the position of the same gene among ours, or -1.

    Example:
        >>> ours, theirs = pd.Index(["Alb", "Glul"]), pd.Index(["GLUL", "CD4"])
        >>> match_genes([ours], [theirs], "the panel", context, at_least=1)
        array([ 1, -1])
    """
    options = [_match(mine, other) for mine in ours for other in theirs]
    places, n_folded = max(options, key=lambda option: np.count_nonzero(option[0] >= 0))
    n_shared = np.count_nonzero(places >= 0)
    if n_shared < min(at_least, len(places)) or n_shared == 0:
        raise InputError(
            f"The archetypes and {what} share {n_shared} genes. The archetypes have names like "
            f"{', '.join(ours[-1][:4])}; {what} has {', '.join(theirs[-1][:4])}. "
            "Use the same kind of gene names on both sides."
        )
    folded = f" ({n_folded:,} of them in another letter case or version)" if n_folded else ""
    context.note(
        f"{n_shared:,} of the {len(places):,} genes of {what} are among the archetypes' "
        f"{len(ours[0]):,}{folded}."
    )
    return places


def _match(ours: pd.Index, theirs: pd.Index) -> tuple[Array, int]:
    if ((exact := _unique_places(ours, theirs)) >= 0).all():
        return exact, 0
    places = np.where(exact >= 0, exact, _unique_places(_folded(ours), _folded(theirs)))
    return places, int(np.count_nonzero(places != exact))


def _folded(names: pd.Index) -> pd.Index:
    """Return names in capitals, and Ensembl's identifiers without their versions."""
    return names.str.upper().str.replace(r"^(ENS[A-Z]*G\d+)\.\d+$", r"\1", regex=True)


def _unique_places(ours: pd.Index, theirs: pd.Index) -> Array:
    """Match the names that occur once on each side."""
    single = np.flatnonzero(~ours.duplicated(keep=False))
    places = np.append(single, -1)[ours[single].get_indexer(theirs)]
    return np.where(theirs.duplicated(keep=False), -1, places)
