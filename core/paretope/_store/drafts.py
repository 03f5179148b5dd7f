"""Changes to an AnnData that are made all at once or not at all, and can be taken back."""

from collections.abc import Mapping
from copy import copy
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._store.entries import is_entry, read_entry
from paretope.errors import InputError
from paretope.plugins import hooks
from paretope.toolkit.matching import archetype_names

Place = tuple[str, Any]  # such as ("obsm", "X_pca")

_TABLES, _MAPPINGS = ("obs", "var"), ("obsm", "varm", "uns")


class Draft:
    """A snapshot of an AnnData for verbs to work on, while the original stays as it is.

    Verbs replace elements and never change them, so the snapshot shares every array.

    Args:
        original: The AnnData that `commit` changes.

    Example:
        >>> draft = pt.Draft(adata := pt.testing.planted())
        >>> fit = pt.fit(draft.adata, 4)
        >>> pt.get_fit(adata).n_archetypes
        3
        >>> draft.commit()
        >>> pt.get_fit(adata).n_archetypes
        4
    """

    def __init__(self, original: AnnData) -> None:
        read_entry(original, "")  # checks its type, and loads lazy tables
        if original.is_view:  # becomes an AnnData of its own, as it would on a verb's first write
            original.uns = dict(original.uns)
        self._original, self._names = original, (original.obs_names, original.var_names)
        self.adata = copy(original)
        """The snapshot."""
        for part in _MAPPINGS:
            setattr(self.adata, part, dict(getattr(self.adata, part)))
        for part in _TABLES:
            setattr(self.adata, part, getattr(self.adata, part).copy(deep=False))
        self._before = _elements(self.adata)
        self._changes: dict[Place, tuple[Any, Any]] = {}

    def commit(self) -> None:
        """Give the original what has changed in the snapshot. Its other elements are left alone."""
        before, after = self._before, _elements(self.adata)
        pairs = {place: (before.get(place), after.get(place)) for place in before | after}
        self._changes = {place: pair for place, pair in pairs.items() if not _same(*pair)}
        self._exchange(self._changes)

    def revert(self) -> None:
        """Take back what `commit` changed."""
        self._exchange({place: (new, old) for place, (old, new) in self._changes.items()})

    def losses(self) -> list[str]:
        """Say in sentences which results `commit` has dropped or replaced."""
        replaced, dropped = list[str](), list[str]()
        for (part, key), (old, new) in self._changes.items():
            if part == "uns":
                before, after = _results(key, old), _results(key, new)
                dropped += [name for name in before if name not in after]
                replaced += [name for name, was in before.items() if after.get(name, was) != was]
        lost = {"Replaced": replaced, "Dropped": dropped}
        return [f"{verb} {', '.join(names)}." for verb, names in lost.items() if names]

    def _exchange(self, changes: Mapping[Place, tuple[Any, Any]]) -> None:
        """Put each pair's second in place of its first, unless someone else has been there."""
        adata = self._original
        if not (adata.obs_names.equals(self._names[0]) and adata.var_names.equals(self._names[1])):
            raise InputError("The cells or genes have changed since, so nothing was done.")
        for (part, name), (expected, _) in changes.items():
            if not _same(getattr(adata, part).get(name), expected):
                raise InputError(f"{part}[{name!r}] has changed since, so nothing was done.")
        for (part, name), (_, value) in changes.items():
            if value is None:
                del getattr(adata, part)[name]
            else:
                getattr(adata, part)[name] = value.array if part in _TABLES else value
        for (part, name), pair in changes.items():
            if part == "uns" and any(map(is_entry, pair)):
                hooks.hook.paretope_stored(adata=adata, key=name)


def _elements(adata: AnnData) -> dict[Place, Any]:
    parts = (*_TABLES, *_MAPPINGS)
    return {(part, name): each for part in parts for name, each in getattr(adata, part).items()}


def _same(first: Any, second: Any) -> bool:
    if not (isinstance(first, pd.Series) and isinstance(second, pd.Series)):
        return first is second
    ours, theirs = first.values, second.values  # pandas may wrap or copy a column at any time
    if isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray):
        return np.may_share_memory(ours, theirs) or first.equals(second)
    return first.equals(second)


def _results(key: str, entry: Any) -> dict[str, Any]:
    """Name the results in an entry of `uns`, each with a value that tells it from another."""
    if not is_entry(entry):
        return {}
    results: dict[str, Any] = {}
    if "positions" in entry:
        results[f"the fit {key!r}"] = np.asarray(entry["positions"]).tobytes()
        if list(entry["names"]) != list(archetype_names(len(entry["names"]))):
            results["the archetypes' names"] = None
    elif "names" in entry:
        results[f"the map {key!r}"] = entry["record"]
    if selection := entry.get("selection"):
        results["the comparison of K"] = selection["record"], len(selection["table"])
    for name, found in entry.get("findings", {}).items():
        results[f"the findings {unquote(name)!r}"] = found["record"]
    return results
