"""Archetypes of neighbourhoods."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from paretope._store.embeddings import Embedded
from paretope._store.entries import NICHE, read_entry, require_free, to_record, write_entry
from paretope._store.expression import expression_layer, read_expression
from paretope._store.fits import Fit, get_placement, pack_traits, read_fit
from paretope._store.lineage import Lineage
from paretope._store.matrices import has_matrix
from paretope._store.placements import get_keys
from paretope._store.renaming import niche_names, rename_results
from paretope._store.space import Space
from paretope._store.tissue import get_sections, section_inputs
from paretope._types import Array
from paretope._verbs.fit import fit
from paretope.errors import InputError, unknown, whole_number
from paretope.plugins import Context, hooks
from paretope.toolkit.counts import eligible_genes
from paretope.toolkit.matching import archetype_names
from paretope.toolkit.neighbours import means_within, neighbourhood_means, require_radius
from paretope.toolkit.sampling import bounded_rows
from paretope.toolkit.tissue import has_patches

_N_NEIGHBORS, _MAX_CATEGORIES = 15, 500


def niches(
    adata: AnnData,
    n_archetypes: int | None = None,
    *,
    by: str | None = None,
    n_neighbors: int | None = None,
    radius: float | None = None,
    section_key: str | None = "auto",
    key: str = "niches",
    **options: Any,
) -> Fit:
    """Fit archetypes to what surrounds each cell in its section.

    Args:
        adata: Cells with positions in `obsm["spatial"]`.
        n_archetypes: The number of niches. By default `select` chooses it, or it is 1 if neighbours
            are no more alike than by chance.
        by: An `obs` column of cell types, or the key of a fit or a mapper's result. The fit's
            `traits` then give each niche's composition. By default, expression is averaged in the
            dimensions that `preprocess` kept.
        n_neighbors: A neighbourhood has this many cells, including the cell itself. The default
            is 15.
        radius: A neighbourhood is instead all cells within this distance, in the units of the
            positions.
        section_key: The column of sections, as for `get_sections`. No neighbourhood crosses
            sections.
        key: The key that the results are stored under.
        **options: Further arguments of `fit`.

    Returns:
        The fit, which is stored under `key` as `fit` stores one. The neighbourhoods' means are
        stored in `adata.obsm` too. Each niche is named after the categories, archetypes or genes
        that it holds most of, compared with the whole tissue.

    Example:
        >>> tissue = pt.simulate.tissue(600, 50, 3)
        >>> sorted(pt.niches(tissue, 3, by="region").names)
        ['region 1 niche', 'region 2 niche', 'region 3 niche']
    """
    require_free(adata, key, "fit")
    if radius is None:
        n_neighbors = _N_NEIGHBORS if n_neighbors is None else n_neighbors
        n_neighbors = whole_number("n_neighbors", n_neighbors, 2, 1000)
    elif n_neighbors is not None:
        raise InputError("Give either n_neighbors or radius, and not both.")
    elif not (isinstance(radius, Real) and 0 < radius < np.inf):
        raise InputError(f"radius must be a positive number; got {radius!r}.")
    rep = key + NICHE
    values, known, columns, source = _described(adata, by, key, n_archetypes or 1)
    sections = get_sections(adata, section_key)
    if radius is not None:
        require_radius(
            max((each.coordinates for each in sections), key=len), radius := float(radius)
        )
    means = np.full((adata.n_obs, values.shape[1]), np.nan, np.float32)
    labelled = []
    for section in sections:
        if (among := known[section.rows]).any():
            given = section.coordinates, section.coordinates[among], values[section.rows[among]]
            labelled.append(given[1:])
            if n_neighbors is not None:
                means[section.rows] = neighbourhood_means(*given, n_neighbors)
            elif radius is not None:
                means[section.rows] = means_within(*given, radius)[0]
    if (lost := np.isnan(means[:, 0]) & Space(rep, []).kept_cells(adata)).any():
        raise InputError(
            f"{np.count_nonzero(lost):,} cells have no position, section or labelled neighbour; "
            f"the first is {adata.obs_names[lost.argmax()]}. Remove those cells"
            f"{', or widen the radius' * (radius is not None)}."
        )
    # Cells of a kind also gather by chance, and any half of the cells would show the same.
    if n_archetypes is None and not has_patches(labelled):
        n_archetypes = 1
        hooks.hook.paretope_note(
            text="Neighbours are no more alike than by chance, so the sections have no niches."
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
    settings = {"by": by, "n_neighbors": n_neighbors, "radius": radius, "section_key": section_key}
    entry["record"] = to_record(**fitted.record | {"niches": settings, "inputs": inputs})
    if columns is not None and fitted.positions.shape[1] == len(columns):
        entry["traits"] = pack_traits(pd.DataFrame(fitted.positions, columns=columns))
    write_entry(adata, key, entry)
    if list(fitted.names) == list(archetype_names(fitted.n_archetypes)):  # a user's names stay
        rename_results(adata, key, _names(adata, read_fit(adata, key), values, known, columns))
    return read_fit(adata, key)


def _names(
    adata: AnnData, fitted: Fit, values: Any, known: Array, columns: list[str] | None
) -> list[str]:
    """Name each niche after what the cells that lie most in it have more of than all cells."""
    rows = fitted.rows if columns is None else fitted.rows[known[fitted.rows]]
    purity = fitted.usage[rows] ** 4
    contrast = purity / purity.sum(axis=0).clip(min=1e-12) - 1 / len(rows)
    if columns is not None:
        return niche_names(pd.DataFrame((values[rows].T @ contrast).T, columns=columns))
    made = Embedded.find(adata)
    if not has_matrix(adata, expression_layer(adata, made, None)):
        return niche_names(pd.DataFrame(index=range(fitted.n_archetypes)))
    sample = bounded_rows(len(rows))
    expression = read_expression(
        adata, replace(Context.seeded(), quiet=True), made, glance=True, all_rows=True
    )
    expression = expression.subset(rows[sample]).of_genes(
        np.flatnonzero(eligible_genes(expression))
    )
    contrast = contrast[sample] - contrast[sample].mean(axis=0)
    excess = expression.sum(lambda block, own: own.T @ block.log, contrast)
    return niche_names(pd.DataFrame(excess, columns=expression.spellings[-1]))


def _described(
    adata: AnnData, by: str | None, key: str, k: int
) -> tuple[Any, Array, list[str] | None, str]:
    """Return what to average, which cells have it, its columns' names, and where it is stored."""
    if by is None:
        # All dimensions above noise, since the number of niches may be yet to be found.
        space = Space.choose(adata, None, None, k).above_noise(k)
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
