"""Archetypes' names, in everything that is stored about them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._store.entries import DOMINANT, keys_with_role, read_entry, read_record, write_entry
from paretope._store.lineage import projections_of
from paretope._store.placements import dominant

_AND, _NICHE = " + ", " niche"


def rename_results(adata: AnnData, key: str, names: Sequence[str]) -> None:
    """Rename the archetypes under `key`, and those of the results that rest on them."""
    new = pd.Index(list(names), dtype=object)
    keys = [key, *projections_of(adata, key)]
    for name in keys:
        entry = read_entry(adata, name)
        if (old := tuple(entry["names"])) != tuple(new):
            write_entry(adata, name, {**_renamed(entry, old, new), "names": np.array(new)})
    for name in keys_with_role(adata, "fit"):
        entry = read_entry(adata, name)
        made_of = read_record(entry).get("niches", {}).get("by") in keys and "traits" in entry
        if made_of and len(entry["traits"]["columns"]) == len(new):
            changes = dict(zip(entry["traits"]["columns"], new, strict=True))
            entry["traits"] = {**entry["traits"], "columns": np.array(new)}
            write_entry(adata, name, entry)
            _rename_niches(adata, name, changes)
    if read_entry(adata, key)["role"] == "fit":
        adata.obs[key + DOMINANT] = dominant(adata.obsm[key], tuple(new))


def niche_names(excess: pd.DataFrame) -> list[str]:
    """Name niches after the one or two columns of which they hold most beyond the average."""
    names: list[str] = []
    for number, row in enumerate(excess.to_numpy(), 1):
        parts = [str(excess.columns[i]) for i in np.argsort(-row)[:2] if row[i] > row.max() / 2]
        name = _AND.join(parts) + _NICHE if parts and len(excess) > 1 else f"niche {number}"
        names.append(f"{name} {number}" if name in names else name)
    return names


def _rename_niches(adata: AnnData, key: str, new: Mapping[str, str]) -> None:
    """Let niches that are named after archetypes follow those archetypes' names."""
    names = []
    for name in (old := list(read_entry(adata, key)["names"])):
        stem, word, number = name.rpartition(_NICHE)
        parts = [stem] if stem in new else stem.split(_AND)
        names.append(_AND.join(new.get(part, part) for part in parts) + word + number)
    if names != old and len(set(names)) == len(names):
        rename_results(adata, key, names)


def _renamed(value: Any, old: tuple[str, ...], new: pd.Index) -> Any:
    if isinstance(value, Mapping):
        return {name: _renamed(each, old, new) for name, each in value.items()}
    if not isinstance(value, pd.DataFrame):
        return value
    ordered = [name for name, kind in value.dtypes.items() if kind == "category" and kind.ordered]
    ours = [name for name in ordered if tuple(value[name].cat.categories) == old]
    return value.assign(**{name: value[name].cat.rename_categories(new) for name in ours})
