"""Fitting archetypes to an AnnData."""

import threading

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope import defaults
from paretope._data.annotations import sample_columns
from paretope._data.cells import Cells
from paretope._fitting import flags
from paretope._fitting.recipe import Recipe, archetype_count
from paretope._fitting.robust import Robust
from paretope._fitting.solve import solve
from paretope._store.embeddings import DEPTH
from paretope._store.entries import require_free
from paretope._store.expression import read_expression
from paretope._store.fits import Fit, read_fit, write_fit
from paretope._store.space import Space
from paretope._store.tables import write_selection
from paretope._verbs.select import sweep
from paretope._verbs.setup import Setup
from paretope.errors import unknown
from paretope.plugins import Context, Coreset, Initializer, Model, Optimizer
from paretope.plugins._context import Seed, seed_record
from paretope.toolkit.matching import archetype_names
from paretope.toolkit.pca import least_squares

_MAX_FLAGGED = 200_000  # cells that are compared with donors and depth


def fit(
    adata: AnnData,
    n_archetypes: int | None = None,
    *,
    use_rep: str | None = None,
    n_dims: int | None = None,
    initializer: str | Initializer = defaults.INITIALIZER,
    optimizer: str | Optimizer = defaults.OPTIMIZER,
    coreset: str | Coreset | None = None,
    delta: float = 0.0,
    n_restarts: int = 1,
    robust: Robust | None = None,
    layer: str | None = None,
    sample_key: str | None = None,
    random_state: Seed = 0,
    key: str = "archetypes",
    cancel: threading.Event | None = None,
) -> Fit:
    """Find the archetypes, store them under `key`, and return them.

    Args:
        adata: Cells with an embedding, from `preprocess` or your own.
        n_archetypes: K, up to 60. By default `select` chooses it.
        use_rep: The embedding in `obsm`. By default the one that `preprocess` made last, or
            else your own `X_pca`. One that was made for other cells must be named here.
        n_dims: How many of its leading dimensions to use. By default those above noise.
        initializer: A plugin's name, or a configured instance.
        optimizer: Likewise.
        coreset: Likewise; fit a weighted sample in place of all cells.
        delta: Let archetypes reach beyond the cells, by this share of their distance from the mean.
        n_restarts: Keep the best of this many starts. `active_set` needs only one.
        robust: `huber` or `bisquare` lowers the weight of badly fitted cells.
        layer: The raw counts, for an optimizer that reads counts.
        sample_key: The `obs` column of donors, to flag an archetype that rests on one. By
            default columns with names like donor, patient, sample or batch are checked.
        random_state: Seeds every random choice.
        key: Where the results go.
        cancel: Set it, from another thread, to stop.
    """
    require_free(adata, key, "fit")
    if sample_key is not None and sample_key not in adata.obs:
        raise unknown("obs column", sample_key, adata.obs.columns)
    recipe = Recipe.of(initializer, optimizer, coreset, delta, n_restarts, robust)
    selection = None
    if n_archetypes is None:
        context = Context.seeded(random_state, cancel)
        selection = sweep(adata, None, None, use_rep, n_dims, recipe, layer, context, sample_key)
        context.note(selection.reason)
        n_archetypes = selection.recommended
    k, context = archetype_count(n_archetypes), Context.seeded(random_state, cancel)
    setup = Setup.of(
        adata, Space.choose(adata, use_rep, n_dims, k), recipe, layer, context, sample_key
    )
    model = solve(setup.cells, k, recipe, context, setup.counts, setup.annotations)
    table = flags.flag_table(_flags(adata, setup, model, sample_key), archetype_names(k))
    record = {"random_state": seed_record(random_state), "layer": layer, **recipe.provenance()}
    record["n_dims"] = n_dims and int(n_dims)
    write_fit(
        adata,
        key,
        model,
        setup.space,
        setup.rows,
        table,
        _traits(adata, setup, model, recipe.delta),
        setup.layers,
        setup.annotations.read,
        **record,
    )
    if selection is not None:
        write_selection(adata, key, selection)
    return read_fit(adata, key)


def _traits(adata: AnnData, setup: Setup, model: Model, delta: float) -> pd.DataFrame | None:
    """Return the archetypes of a table of traits in the table's own units."""
    made = setup.space.made(adata)
    if not (made and setup.space.embedding and made.record["values"] == "traits"):
        return None
    table = read_expression(adata, Context.seeded(), made).subset(setup.rows)
    rows = Cells(table.stack(lambda block: block.raw.toarray()))
    if model.support is not None and not delta:  # a mixture of real rows has no impossible value
        return pd.DataFrame(model.support.positions(rows), columns=table.genes)
    slopes = least_squares(setup.cells, rows.load())
    return pd.DataFrame(
        rows.mean + (model.positions - setup.cells.mean) @ slopes, columns=table.genes
    )


def _flags(adata: AnnData, setup: Setup, model: Model, sample_key: str | None) -> list[flags.Flag]:
    space, obs = setup.space, adata.obs
    found = [
        *flags.dimension_flags(space.n_signal, len(space.dims), space.raised),
        *flags.geometry_flags(model, setup.cells),
    ]
    spaced = np.arange(0, len(setup.rows), len(setup.rows) // _MAX_FLAGGED + 1)
    usage, rows = Cells(model.usage).take(spaced), setup.rows[spaced]
    likely = sample_columns(obs)
    for name in likely if sample_key is None else [sample_key]:
        found += flags.sample_flags(usage, obs[name].iloc[rows])
    made = space.made(adata)
    if made and made.locate_matrix() and (depth := made.part("obs", DEPTH)) is not None:
        found += flags.depth_flags(usage, depth.to_numpy()[rows])
    return found
