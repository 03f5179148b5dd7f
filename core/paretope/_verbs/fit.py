"""Fitting archetypes to an AnnData."""

import threading
from dataclasses import replace
from typing import Any

import pandas as pd
from anndata import AnnData

from paretope import defaults
from paretope._data.cells import Cells
from paretope._fitting.recipe import Recipe, archetype_count
from paretope._fitting.robust import Robust
from paretope._fitting.solve import refine, solve
from paretope._store.entries import require_free
from paretope._store.expression import read_expression
from paretope._store.fits import Fit, read_fit
from paretope._store.foreign import takes_containers
from paretope._store.genes import gene_rows
from paretope._store.lineage import Lineage
from paretope._store.new_fits import NewFit
from paretope._store.space import Space
from paretope._store.tables import write_selection
from paretope._verbs.choosing import CellChoice, chosen_mask
from paretope._verbs.groups import by_group
from paretope._verbs.preprocess import first_embedding
from paretope._verbs.select import sweep
from paretope._verbs.setup import Setup
from paretope._verbs.subjects import fitted_subject
from paretope.errors import unknown
from paretope.plugins import Characterizer, Context, Coreset, Initializer, Model, Optimizer, create
from paretope.plugins._context import Seed, seed_record
from paretope.plugins._registry import blame, provenance
from paretope.toolkit.pca import least_squares


@takes_containers
@by_group(first_embedding)
def fit(
    adata: AnnData,
    n_archetypes: int | None = None,
    *,
    cells: CellChoice | None = None,
    groupby: str | None = None,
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
    """Find the archetypes and each cell's usages, and give a verdict on each archetype.

    Args:
        adata: Cells with an embedding, from `preprocess` or your own.
        n_archetypes: The number of archetypes, K, up to 60. By default `select` chooses it, and
            chooses 1 if no archetypes are reliable.
        cells: Fit only these cells: a mask, row numbers or names. The others get NaN usages. For
            an embedding of their own, pass the same to `preprocess`.
        groupby: Do this for each group of cells that this `obs` column names, each in its own
            embedding, and return a dict by the groups' names. `get_groups` gives their results.
        use_rep: The embedding in `obsm`. By default it is the one that `preprocess` made last, or
            else your own `X_pca`. One that was made for other cells must be named here.
        n_dims: How many of its leading dimensions to use. By default its embedder decides.
        initializer: The plugin that chooses the start, by name or as a configured instance.
        optimizer: The plugin that finds the archetypes, by name or as a configured instance.
        coreset: A plugin that chooses a weighted sample to fit in place of all cells.
        delta: Let archetypes reach beyond the cells, by this share of their distance from the mean.
        n_restarts: Keep the best of this many starts. The default optimizer needs only one.
        robust: `huber` or `bisquare` lowers the weight of badly fitted cells.
        layer: The layer of raw counts, for an optimizer that reads counts.
        sample_key: The `obs` column of donors or samples. By default it is looked for.
        random_state: Seeds every random choice.
        key: The name that the results are stored under.
        cancel: Set it, from another thread, to stop.

    Returns:
        The fit. Its usages are written to `obsm[key]`, each cell's most used archetype to
        `obs[key + "_dominant"]`, and the rest to `uns[key]`.

    Example:
        >>> import paretope as pt
        >>> fit = pt.fit(pt.testing.planted())
        >>> fit.usage.shape, list(fit.verdicts["verdict"])
        ((600, 3), ['reliable', 'reliable', 'reliable'])
    """
    require_free(adata, key, "fit")
    if sample_key is not None and sample_key not in adata.obs:
        raise unknown("obs column", sample_key, adata.obs.columns)
    recipe = Recipe.of(initializer, optimizer, coreset, delta, n_restarts, robust)
    selection, chosen = None, chosen_mask(adata, cells)
    if n_archetypes is None:
        context = Context.seeded(random_state, cancel)
        selection = sweep(
            adata, None, None, use_rep, n_dims, recipe, layer, context, sample_key, chosen
        )
        context.note(selection.reason)
        n_archetypes = selection.recommended
    k, context = archetype_count(n_archetypes), Context.seeded(random_state, cancel)
    space = Space.choose(adata, use_rep, n_dims, k).of_cells(adata, chosen, k)
    if space.chosen is not None:
        context.note(
            f"These cells are fitted in obsm[{space.rep!r}], which other cells have shaped too. "
            "For an embedding of their own, pass cells to paretope.preprocess."
        )
    setup = Setup.of(adata, space, recipe, layer, context, sample_key)
    model = solve(setup.cells, k, recipe, context, setup.counts, setup.annotations)
    record = {"random_state": seed_record(random_state), "layer": layer, **recipe.provenance()}
    record |= {"n_dims": n_dims and int(n_dims), "sample_key": sample_key}
    traits = _traits(adata, setup, model, recipe.delta)
    # Every cell counts in full in what is reported, whatever its weight in the fit.
    model = replace(model, cells=setup.cells.unweighted())
    record["rss"], record["r2"] = model.rss, model.r2
    model = _refined(adata, setup, model, record, context)
    new = NewFit.of(
        adata,
        key,
        model,
        setup.space,
        setup.rows,
        traits,
        setup.layers,
        record,
        setup.annotations.read,
    )
    judge = create(Characterizer, defaults.VERDICTS)
    subject = fitted_subject(Lineage(adata), new.fit, setup.rows, context, space)
    with blame(judge):
        verdicts = judge.characterize(subject, context)
    context.check()
    new.store(verdicts.table, verdicts.details["flags"])
    if selection is not None:
        write_selection(adata, key, selection)
    return read_fit(adata, key)


def _refined(
    adata: AnnData, setup: Setup, model: Model, record: dict[str, Any], context: Context
) -> Model:
    """Let the optimizer that the embedder named take the usages on from the polytope's."""
    made, space = setup.space.made(adata), setup.space
    if made is None or not space.embedding or (name := made.record.get("refiner")) is None:
        return model
    # Counts would part again the batches that an embedding has merged.
    if model.own_usage is not None or space.rep != made.reps[0] or not made.has_matrix():
        return model
    plugin = create(Optimizer, name)
    expression = read_expression(adata, replace(context, quiet=True), made).subset(setup.rows)
    made.require_current()  # that pass may have seen an edit that a glance had missed
    expression = expression.over(made.baselines(setup.rows, gene_rows(adata, made)))
    refined = refine(model, plugin, replace(expression, annotations=setup.annotations), context)
    if refined is not model:
        record["refiner"] = provenance(plugin)
    return refined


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
