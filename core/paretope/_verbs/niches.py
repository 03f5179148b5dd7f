"""Archetypes of neighbourhoods."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from paretope._store.entries import NICHE, read_entry, require_free, to_record, write_entry
from paretope._store.fits import Fit, get_placement, pack_traits, read_fit
from paretope._store.lineage import Lineage
from paretope._store.placements import get_keys
from paretope._store.space import Space
from paretope._store.tissue import get_sections, section_inputs
from paretope._types import Array
from paretope._verbs.fit import fit
from paretope.errors import InputError, unknown, whole_number
from paretope.toolkit.neighbours import neighbourhood_means

_MAX_CATEGORIES = 500


def niches(
    adata: AnnData,
    n_archetypes: int | None = None,
    *,
    by: str | None = None,
    n_neighbors: int = 15,
    section_key: str | None = "auto",
    key: str = "niches",
    **options: Any,
) -> Fit:
    """Fit archetypes to what surrounds each cell in its section.

    Args:
        adata: Cells with positions in `obsm["spatial"]`.
        n_archetypes: The number of niches. By default `select` chooses it.
        by: An `obs` column of cell types, or the key of a fit or a mapper's result. The fit's
            `traits` then give each niche's composition. By default, expression is averaged in the
            dimensions that `preprocess` kept.
        n_neighbors: A neighbourhood has this many cells, including the cell itself.
        section_key: The column of sections, as for `get_sections`. No neighbourhood crosses
            sections.
        key: The key that the results are stored under.
        **options: Further arguments of `fit`.

    Returns:
        The fit, which is stored under `key` as `fit` stores one. The neighbourhoods' means are
        stored in `adata.obsm` too.

    Example:
        >>> tissue = pt.simulate.tissue(600, 50, 3)
        >>> list(pt.niches(tissue, 3, by="region").traits)
        ['region 1', 'region 2', 'region 3']
    """
    require_free(adata, key, "fit")
    n_neighbors = whole_number("n_neighbors", n_neighbors, 2, 1000)
    rep = key + NICHE
    values, known, columns, source = _described(adata, by, key, n_archetypes or 1)
    means = np.full((adata.n_obs, values.shape[1]), np.nan, np.float32)
    for section in (sections := get_sections(adata, section_key)):
        if (among := known[section.rows]).any():
            points, own = section.coordinates, values[section.rows[among]]
            means[section.rows] = neighbourhood_means(points, points[among], own, n_neighbors)
    if (lost := np.isnan(means[:, 0]) & Space(rep, []).kept_cells(adata)).any():
        raise InputError(
            f"{np.count_nonzero(lost):,} cells have no position, section or labelled neighbour; "
            f"the first is {adata.obs_names[lost.argmax()]}. Remove those cells."
        )
    before = adata.obsm.get(rep)
    adata.obsm[rep] = np.nan_to_num(means)
    try:
        fitted = fit(adata, n_archetypes, use_rep=rep, key=key, **options)
    except BaseException:
        del adata.obsm[rep]
        adata.obsm.update({} if before is None else {rep: before})
        raise
    entry = read_entry(adata, key)
    read = {source, *section_inputs(adata, sections), *fitted.record["inputs"]}
    inputs = Lineage(adata).inputs(key, per_cell=True).record(read)
    settings = {"niches": {"by": by, "n_neighbors": n_neighbors}, "inputs": inputs}
    entry["record"] = to_record(**fitted.record | settings)
    if columns is not None and fitted.positions.shape[1] == len(columns):
        entry["traits"] = pack_traits(pd.DataFrame(fitted.positions, columns=columns))
    write_entry(adata, key, entry)
    return read_fit(adata, key)


def _described(
    adata: AnnData, by: str | None, key: str, k: int
) -> tuple[Any, Array, list[str] | None, str]:
    """Return what to average, which cells have it, its columns' names, and where it is stored."""
    if by is None:
        # All dimensions above noise, since the number of niches may be yet to be found.
        space = replace(Space.choose(adata, None, None, k), extra=None).for_k(k)
        source = f"uns/{space.embedding}" if space.embedding else f"obsm/{space.rep}"
        return space.all_cells(adata).load(), space.kept_cells(adata), None, source
    if by == key:
        raise InputError(
            f"The niches would replace {by!r}, which they rest on. Choose another key."
        )
    if by in get_keys(adata):
        placed = get_placement(adata, by)
        return (
            placed.values,
            ~np.isnan(placed.values[:, 0]) & ~placed.unexplained,
            list(placed.names),
            f"uns/{by}",
        )
    if by not in adata.obs:
        raise unknown("obs column or key", by, [*get_keys(adata), *adata.obs.columns])
    codes, levels = pd.factorize(adata.obs[by], sort=True)
    if not 2 <= len(levels) <= _MAX_CATEGORIES:
        raise InputError(f"{by!r} has {len(levels):,} values; 2 to {_MAX_CATEGORIES} are needed.")
    indicators = sparse.eye_array(len(levels), format="csr")[codes]
    return indicators, codes >= 0, list(map(str, levels)), f"obs/{by}"
