"""Giving archetypes names."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._store.entries import DOMINANT, read_entry, write_entry
from paretope._store.fits import Fit, get_fit, get_placement, projections_of
from paretope._store.placements import get_keys
from paretope.errors import InputError, unknown
from paretope.plugins import hooks


def rename(
    adata: AnnData, names: Mapping[str, str] | Sequence[str], *, key: str = "archetypes"
) -> Any:
    """Rename archetypes in everything stored about a fit or a mapper's result, and return that.

    `names` maps some old names to new ones, or lists all new names in order.
    """
    get: Any = get_placement if get_keys(adata).get(key) == "projection" else get_fit
    old = get(adata, key).names
    if isinstance(names, Mapping):
        for name in names.keys() - set(old):
            raise unknown("archetype", name, old)
        names = [names.get(name, name) for name in old]
    if isinstance(names, str) or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError("Each archetype's name must be text that is not empty.")
    if not len(names) == len(set(names)) == len(old):
        raise InputError(f"{len(old)} distinct names are needed; got {list(names)}.")
    new = pd.Index(list(names), dtype=object)

    def renamed(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {name: renamed(each) for name, each in value.items()}
        if not isinstance(value, pd.DataFrame):
            return value
        ordered = [
            name for name, kind in value.dtypes.items() if kind == "category" and kind.ordered
        ]
        ours = [name for name in ordered if tuple(value[name].cat.categories) == old]
        return value.assign(**{name: value[name].cat.rename_categories(new) for name in ours})

    for name in [key, *projections_of(adata, key)]:
        write_entry(adata, name, {**renamed(read_entry(adata, name)), "names": np.array(new)})
    fit = get(adata, key)
    if isinstance(fit, Fit):
        adata.obs[key + DOMINANT] = fit.dominant
    hooks.hook.paretope_stored(adata=adata, key=key)
    return fit
