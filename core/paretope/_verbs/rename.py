"""Giving archetypes names."""

from collections.abc import Mapping, Sequence
from typing import Any

from anndata import AnnData

from paretope._store.fits import current_placement
from paretope._store.foreign import takes_containers
from paretope._store.lineage import Lineage
from paretope._store.renaming import rename_results
from paretope.errors import InputError, unknown
from paretope.plugins import hooks


@takes_containers
def rename(
    adata: AnnData, names: Mapping[str, str] | Sequence[str], *, key: str = "archetypes"
) -> Any:
    """Rename archetypes in everything that is stored about a fit or a mapper's result.

    Args:
        adata: An AnnData with a fit or a mapper's result. It is changed in place.
        names: A mapping from some old names to new ones, or all new names in order.
        key: The key of the fit or the mapper's result.

    Returns:
        The `Fit` or `Placement`, with its new names.

    Example:
        >>> pt.rename(pt.testing.planted(), {"A2": "Secretory"}).names
        ('A1', 'Secretory', 'A3')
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
