"""Matching gene names across data sets, species' spellings and identifiers."""

from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import Context, Published, Subject

MIN_SHARED = 3
MinCounts = Annotated[
    int,
    Field(
        ge=1,
        description="A cell with fewer counts (or else detected genes) among those "
        "shared gets NaN.",
    ),
]


def spellings(subject: Subject | Published, genes: pd.Index) -> list[pd.Index]:
    """Return the ways to name some of a subject's genes: as given, and by symbol if it has any."""
    if isinstance(subject, Published) or subject.expression.symbols is None:
        return [genes]
    return [genes, subject.expression.symbols[subject.expression.genes.get_indexer(genes)]]


def match_genes(
    ours: list[pd.Index],
    theirs: list[pd.Index],
    what: str,
    context: Context,
    at_least: int = MIN_SHARED,
) -> Array:
    """Return, for each of their genes, the position of the same gene among ours, or -1.

    Each side lists its spellings, and the pair that matches most genes is used. Case is ignored
    where that is unambiguous. The overlap is noted; `what` names their side.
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
    folded = f" ({n_folded:,} of them in another letter case)" if n_folded else ""
    context.note(
        f"{n_shared:,} of the {len(places):,} genes of {what} are among the archetypes' "
        f"{len(ours[0]):,}{folded}."
    )
    return places


def _match(ours: pd.Index, theirs: pd.Index) -> tuple[Array, int]:
    if ((exact := _unique_places(ours, theirs)) >= 0).all():
        return exact, 0
    places = np.where(exact >= 0, exact, _unique_places(ours.str.upper(), theirs.str.upper()))
    return places, int(np.count_nonzero(places != exact))


def _unique_places(ours: pd.Index, theirs: pd.Index) -> Array:
    """Match the names that occur once on each side."""
    single = np.flatnonzero(~ours.duplicated(keep=False))
    places = np.append(single, -1)[ours[single].get_indexer(theirs)]
    return np.where(theirs.duplicated(keep=False), -1, places)
