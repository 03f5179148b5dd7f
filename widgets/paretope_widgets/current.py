"""Which stored results belong to a fit as it now is. The report and the panels show only these."""

from collections.abc import Callable
from typing import Any, TypeVar

from anndata import AnnData

import paretope as pt
from paretope.errors import InputError

Result = TypeVar("Result")


def if_current(get: Callable[..., Result], *arguments: Any) -> Result | None:
    """Return a stored result, or None if it is missing or out of date."""
    try:
        return get(*arguments)
    except InputError:
        return None


def n_genes(adata: AnnData, layer: str | None = None) -> int:
    """Count the genes that can be read, which is none where there is only an embedding."""
    found = adata.X is not None or any(adata.layers) or adata.raw is not None
    return adata.n_vars if found or layer is not None else 0


def placements(adata: AnnData) -> list[pt.Placement]:
    """List the fits and maps that are current."""
    found = (if_current(pt.get_placement, adata, key) for key in pt.get_keys(adata))
    return [placed for placed in found if placed is not None]


def placement_of(adata: AnnData, key: str | None = None) -> pt.Placement | None:
    """Return the archetypes under `key`, or else the first that are current, or None."""
    keys = sorted(pt.get_keys(adata), key=lambda each: each != key)
    return next(filter(None, (if_current(pt.get_placement, adata, each) for each in keys)), None)


def maps_of(fit: pt.Fit, tissue: AnnData) -> list[pt.Placement]:
    """List the maps in `tissue` that were made from this very fit."""
    return [each for each in placements(tissue) if each.record.get("fit") == fit.record["id"]]


def named_as(fit: pt.Fit, tissue: AnnData) -> AnnData:
    """Return `tissue`, or a snapshot of it, with the fit's maps under the fit's present names."""
    behind = [each.key for each in maps_of(fit, tissue) if each.names != fit.names]
    tissue = pt.Draft(tissue).adata if behind else tissue
    for key in behind:
        pt.rename(tissue, fit.names, key=key)
    return tissue
