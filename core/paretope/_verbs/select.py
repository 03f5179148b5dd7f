"""Choosing the number of archetypes."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd
from anndata import AnnData

from paretope import defaults
from paretope._data.cells import Cells
from paretope._fitting.recipe import Recipe, archetype_count
from paretope._fitting.robust import Robust
from paretope._fitting.solve import count_distinct, solve
from paretope._store.annotating import annotations_of
from paretope._store.basis import basis_of
from paretope._store.entries import require_free
from paretope._store.foreign import takes_containers
from paretope._store.space import Space
from paretope._store.tables import Selection, write_selection
from paretope._types import Array
from paretope._verbs.choosing import CellChoice, chosen_mask
from paretope._verbs.groups import by_group
from paretope._verbs.preprocess import first_embedding
from paretope._verbs.setup import Setup
from paretope.errors import InputError, unknown
from paretope.plugins import (
    Basis,
    Context,
    Coreset,
    Criterion,
    Initializer,
    Model,
    Optimizer,
    Sweep,
    Verdict,
    create,
    usual_criteria,
)
from paretope.plugins._context import Seed
from paretope.plugins._registry import blame, provenance, require
from paretope.toolkit.matching import splits

_DEFAULT_HIGHEST = 8


@takes_containers
@by_group(first_embedding)
def select(
    adata: AnnData,
    n_archetypes: int | Iterable[int] | None = None,
    *,
    cells: CellChoice | None = None,
    groupby: str | None = None,
    criteria: str | Criterion | Sequence[str | Criterion] | None = None,
    use_rep: str | None = None,
    n_dims: int | None = None,
    initializer: str | Initializer = defaults.INITIALIZER,
    optimizer: str | Optimizer | Sequence[str | Optimizer] = defaults.OPTIMIZER,
    coreset: str | Coreset | None = None,
    delta: float = 0.0,
    n_restarts: int = 1,
    robust: Robust | None = None,
    layer: str | None = None,
    sample_key: str | None = None,
    random_state: Seed = 0,
    key: str = "archetypes",
    cancel: threading.Event | None = None,
) -> Selection:
    """Compare numbers of archetypes, and recommend one.

    Each criterion may prefer a K and rule others out. The recommendation is the first criterion's
    preference, or the nearest K below it that none rules out. The default criterion takes the
    finest K that replicates in halves of the cells, and 1 if none does.

    Args:
        adata: Cells with an embedding, from `preprocess` or your own.
        n_archetypes: The numbers to compare. By default the criterion searches as far as the data
            asks, or 2 to 8 are compared if no criterion can search.
        cells: Use only these cells, as for `fit`.
        groupby: Do this for each group of cells that this `obs` column names, each in its own
            embedding, and return a dict by the groups' names. `get_groups` gives their results.
        criteria: The plugins that judge, by name or as configured instances.
        use_rep: The embedding in `obsm`, as for `fit`.
        n_dims: How many of its leading dimensions to use, as for `fit`.
        initializer: The plugin that chooses the start of each fit.
        optimizer: The plugin that finds the archetypes. Given several, the one with the lowest
            cost at its recommended K is chosen, and the selection's `optimizer` returns it.
        coreset: A plugin that chooses a weighted sample to fit in place of all cells.
        delta: Let archetypes reach beyond the cells, by this share of their distance from the mean.
        n_restarts: Keep the best of this many starts.
        robust: `huber` or `bisquare` lowers the weight of badly fitted cells.
        layer: The layer of raw counts, for an optimizer that reads counts.
        sample_key: The `obs` column of donors or samples. By default it is looked for.
        random_state: Seeds every random choice.
        key: The name of the fit that the selection is stored beside.
        cancel: Set it, from another thread, to stop.

    Returns:
        The evidence for each K, and the recommendation. It is written to `uns[key]["selection"]`.

    Example:
        >>> import paretope as pt
        >>> pt.select(pt.testing.planted()).recommended
        3
    """
    require_free(adata, key, "fit")
    optimizers: Any = (
        optimizer if isinstance(optimizer, list | tuple) and optimizer else [optimizer]
    )
    recipes = [
        Recipe.of(initializer, each, coreset, delta, n_restarts, robust) for each in optimizers
    ]
    criteria = [criteria] if isinstance(criteria, str | Criterion) else criteria
    if criteria is None and len(recipes) > 1:
        criteria = [*recipes[0].optimizer.criteria, defaults.COMPARISON]
    ks = list(n_archetypes) if isinstance(n_archetypes, Iterable) else n_archetypes
    selection = _cheapest(
        [
            sweep(
                adata,
                ks,
                criteria,
                use_rep,
                n_dims,
                recipe,
                layer,
                Context.seeded(random_state, cancel),
                sample_key,
                chosen_mask(adata, cells),
            )
            for recipe in recipes
        ]
    )
    write_selection(adata, key, selection)
    return selection


def sweep(
    adata: AnnData,
    n_archetypes: int | Iterable[int] | None,
    criteria: Sequence[str | Criterion] | None,
    use_rep: str | None,
    n_dims: int | None,
    recipe: Recipe,
    layer: str | None,
    context: Context,
    sample_key: str | None = None,
    chosen: Array | None = None,
) -> Selection:
    """Do the work of `select` without storing it."""
    if sample_key is not None and sample_key not in adata.obs:
        raise unknown("obs column", sample_key, adata.obs.columns)
    if n_archetypes is not None and not isinstance(n_archetypes, Iterable):
        n_archetypes = [n_archetypes]
    asked = None if n_archetypes is None else sorted(set(map(archetype_count, n_archetypes)))
    space = Space.choose(adata, use_rep, n_dims, _DEFAULT_HIGHEST)
    space = space.of_cells(adata, chosen, _DEFAULT_HIGHEST)
    if criteria is None:
        made = space.made(adata) if space.embedding else None
        criteria = usual_criteria(recipe.optimizer, made.record.get("criteria") if made else None)
    plugins = [create(Criterion, criterion) for criterion in criteria]
    if asked == [] or not plugins:
        raise InputError("select needs at least one number of archetypes and one criterion.")
    rows, cells = space.cells_to_fit(adata)
    basis = basis_of(adata, space, rows, annotations_of(adata, context, rows, sample_key), context)
    inputs = Sweep(cells, {}, lambda own, k, context: solve(own, k, recipe, context), basis, asked)
    found = {
        place: judge(plugin, inputs, context)
        for place, plugin in enumerate(plugins)
        if "search" in plugin.supports
    }
    ks = asked or sorted({int(k) for verdict in found.values() for k in verdict.table.index})
    ks = ks or list(range(2, max(count_distinct(cells, _DEFAULT_HIGHEST), 2) + 1))
    space, details = space.for_k(ks[-1]), {}
    if len(found) < len(plugins):
        inputs = _fitted(
            Setup.of(adata, space, recipe, layer, context, sample_key), ks, recipe, basis, context
        )
        found |= {
            n: judge(each, inputs, context) for n, each in enumerate(plugins) if n not in found
        }
        if len(ks) > 1:
            details["splits"] = splits({k: model.positions for k, model in inputs.models.items()})
    verdicts = [found[place] for place in range(len(plugins))]
    table = pd.concat([verdict.table for verdict in verdicts], axis=1).reindex(ks)
    table = table.loc[:, ~table.columns.duplicated()].rename_axis("n_archetypes").reset_index()
    details |= {name: each for verdict in verdicts for name, each in verdict.details.items()}
    record = {
        **space.record,
        "n_dims": n_dims and int(n_dims),
        "n_cells": len(rows),
        "checksum": space.checksum(adata),
        "criteria": [provenance(plugin) for plugin in plugins],
        **recipe.provenance(),
    }
    # A criterion that searches knows the dimensions above noise, and weighs them itself.
    limits = [] if "search" in plugins[0].supports else [_within_signal(ks, space)]
    recommended, reason = _recommend(ks, [*verdicts, *limits])
    record["cost"] = next(
        (float(v.costs[recommended]) for v in verdicts if recommended in v.costs), None
    )
    if limits and space.n_signal == 0:
        reason += " No dimension stands above noise, so no K may be meaningful."
    return Selection(table, recommended, reason, details, record)


def _fitted(setup: Setup, ks: list[int], recipe: Recipe, basis: Basis, context: Context) -> Sweep:
    """Fit each K to all cells, in the same dimensions."""
    everyone, counts, annotations = setup.cells, setup.counts, setup.annotations

    def refit(cells: Cells, k: int, context: Context) -> Model:
        if cells.same_rows_as(everyone):
            return solve(cells, k, recipe, context, counts, annotations)
        if counts is not None:
            raise InputError("This criterion fits new embeddings, and this optimizer reads counts.")
        return solve(cells, k, recipe, context)

    models = context.map(partial(refit, everyone), ks[::-1], "Fitting each K", local=True)
    return Sweep(everyone, dict(zip(ks, models[::-1], strict=True)), refit, basis, ks)


def _cheapest(selections: list[Selection]) -> Selection:
    """Return the selection of the best optimizer, with a table of them all."""
    if len(selections) == 1:
        return selections[0]
    labels = [_label(each.record["optimizer"]) for each in selections]
    costs = [each.record["cost"] for each in selections]
    if None in costs:
        raise InputError(
            f"No criterion gave {labels[costs.index(None)]} a cost to compare. Optimizers can be "
            "compared by reconstruction_loss, if each has a likelihood."
        )
    table = pd.DataFrame(
        {
            "optimizer": labels,
            "n_archetypes": [each.recommended for each in selections],
            "cost": costs,
        }
    )
    place = costs.index(min(costs))
    best = selections[place]
    reason = f"{best.reason} Of the {len(labels)} optimizers, {labels[place]} fits best."
    return replace(best, reason=reason, details={**best.details, "optimizers": table})


def _label(made_by: Mapping[str, Any]) -> str:
    given = (
        f"{name}={value}" for name, value in made_by["parameters"].items() if value is not None
    )
    return f"{made_by['name']}({', '.join(given)})"


def judge(plugin: Criterion, inputs: Sweep, context: Context) -> Verdict:
    """Run a criterion and check its verdict."""
    context.check()
    with blame(plugin):
        verdict = plugin.evaluate(inputs, context)
    require(plugin, isinstance(verdict, Verdict), "it must return a Verdict")
    table, searches = verdict.table, "search" in plugin.supports
    ks = set(inputs.candidates or getattr(table, "index", ()))
    valid = isinstance(table, pd.DataFrame) and table.index.is_unique and set(table.index) == ks
    require(plugin, valid, "its table must have one row for each K, and K as its index")
    named = {verdict.preferred, *verdict.ruled_out} - {None}
    require(
        plugin,
        named <= (ks | {1} if searches else ks),
        "it may prefer or rule out only a K of the sweep",
    )
    tables = all(isinstance(each, pd.DataFrame) for each in verdict.details.values())
    require(plugin, tables, "its details must be DataFrames")
    return verdict


def _within_signal(ks: list[int], space: Space) -> Verdict:
    """Rule out each K whose simplex needs dimensions that were added only to make room for it."""
    if space.n_signal is None or not space.spare:
        return Verdict(pd.DataFrame())
    too_many = tuple(k for k in ks[1:] if k - 1 > space.n_signal)
    reason = f"the dimensions above noise ({space.n_signal}) cannot hold so many archetypes"
    return Verdict(pd.DataFrame(), ruled_out=too_many, reason=reason)


def _recommend(ks: list[int], verdicts: list[Verdict]) -> tuple[int, str]:
    allowed = [k for k in ks if not any(k in verdict.ruled_out for verdict in verdicts)]
    leader = next((verdict for verdict in verdicts if verdict.preferred is not None), None)
    wanted = ks[-1] if leader is None or leader.preferred is None else int(leader.preferred)
    allowed = [1] if wanted == 1 else allowed
    below = [k for k in allowed if k <= wanted]
    chosen = below[-1] if below else min(allowed, default=wanted)
    if leader is None:
        because = "no criterion prefers a number, and it is the largest that none rules out"
    else:
        because = leader.reason or f"the first criterion prefers {wanted}"
    objections = [v.reason or f"{wanted} is ruled out" for v in verdicts if wanted in v.ruled_out]
    but = f", but {' and '.join(objections)}" if objections else ""
    return chosen, f"K = {chosen} is recommended: {because}{but}."
