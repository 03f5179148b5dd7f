"""Giving archetypes names."""

from collections.abc import Mapping, Sequence
from typing import Any

from anndata import AnnData

from paretope._store.fits import current_placement
from paretope._store.lineage import Lineage
from paretope._store.renaming import rename_results
from paretope.errors import InputError, unknown
from paretope.plugins import hooks


def rename(
    adata: AnnData, names: Mapping[str, str] | Sequence[str], *, key: str = "archetypes"
) -> Any:
    """Rename archetypes in everything stored about a fit or a mapper's result, and return that.

    `names` maps some old names to new ones, or lists all new names in order.
    """
    lineage = Lineage(adata)
    old = current_placement(lineage, key).names
    if isinstance(names, Mapping):
        for name in names.keys() - set(old):
            raise unknown("archetype", name, old)
        names = [names.get(name, name) for name in old]
    if isinstance(names, str) or not all(isinstance(name, str) and name.strip() for name in names):
        raise InputError("Each archetype's name must be text that is not empty.")
    if not len(names) == len(set(names)) == len(old):
        raise InputError(f"{len(old)} distinct names are needed; got {list(names)}.")
    rename_results(adata, key, names)
    hooks.hook.paretope_stored(adata=adata, key=key)
    return current_placement(lineage, key)
