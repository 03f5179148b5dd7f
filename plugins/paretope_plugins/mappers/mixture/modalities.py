"""A reference's further modalities, and the one that a target has."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from paretope.plugins import Expression
from paretope.toolkit import Array

Spellings = list[pd.Index]

_NAMES = "spellings"
_MIN_CELLS = 20


def is_mappable(modality: Expression) -> bool:
    """Say whether enough of a fit's cells have a modality, and differ in it, to learn from."""
    enough = np.count_nonzero(modality.size_factors) >= _MIN_CELLS
    return bool(enough and modality.moments.std.any())


def packed(kind: str, modality: Expression, state: Mapping[str, Array]) -> dict[str, Array]:
    """Return a modality's state and its features' names, to be saved beside the fit's own."""
    named = {**state, _NAMES: np.array(modality.spellings, object)}
    return {f"{kind}: {name}": values for name, values in named.items()}


def unpacked(state: Mapping[str, Array]) -> dict[str, tuple[Mapping[str, Array], Spellings]]:
    """Undo `packed`, for each modality."""
    found: dict[str, dict[str, Array]] = {}
    for key, values in state.items():
        kind, _, name = key.rpartition(": ")
        if kind:
            found.setdefault(kind, {})[name] = values
    return {k: (own, [pd.Index(n, dtype=object) for n in own[_NAMES]]) for k, own in found.items()}


def of_target(target: Expression, own: Spellings, others: Mapping[str, Spellings]) -> str | None:
    """Return which of the `others` the target is, by its type or else by its features' names."""
    if not others:
        return None
    if (typed := target.feature_types[0]) != "genes" and typed in others:
        return typed

    def n_shared(kind: str | None) -> int:
        ways = others[kind] if kind else own
        return max(theirs.isin(ours).sum() for theirs in target.spellings for ours in ways)

    best = max([None, *others], key=n_shared)
    # Some antibodies have the names of genes, so a few shared names tell nothing.
    return best if 2 * n_shared(best) > len(target.genes) else None
