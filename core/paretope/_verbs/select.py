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
from paretope._store.entries import require_free
from paretope._store.space import Space
from paretope._store.tables import Selection, write_selection
from paretope._verbs.setup import Setup
from paretope.errors import InputError
from paretope.plugins import (
    Context,
    Coreset,
    Criterion,
    Initializer,
    Model,
    Optimizer,
    Sweep,
    Verdict,
    create,
)
from paretope.plugins._context import Seed
from paretope.plugins._registry import blame, provenance, require
from paretope.toolkit.matching import splits

_DEFAULT_HIGHEST = 8


def select(
    adata: AnnData,
    n_archetypes: int | Iterable[int] | None = None,
    *,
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
    random_state: Seed = 0,
    key: str = "archetypes",
    cancel: threading.Event | None = None,
) -> Selection:
    """Fit each number of archetypes (by default 2 to 8), and recommend one.

    Each of the `criteria` may prefer a K and rule others out. The recommendation is the first
    criterion's preference, or the nearest K below it that none rules out. All K are fitted in the
    same dimensions. By default the optimizer says which criteria suit it.

    Given several optimizers, such as `scaanet` with each likelihood, the one with the lowest cost
    at its recommended K is chosen; `.optimizer` returns it. The other arguments are `fit`'s.
    """
    require_free(adata, key, "fit")
    optimizers: Any = (
        optimizer if isinstance(optimizer, list | tuple) and optimizer else [optimizer]
    )
    recipes = [
        Recipe.of(initializer, each, coreset, delta, n_restarts, robust) for each in optimizers
    ]
    criteria = [criteria] if isinstance(criteria, str | Criterion) else criteria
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
) -> Selection:
    """Do the work of `select` without storing it."""
    asked = range(2, _DEFAULT_HIGHEST + 1) if n_archetypes is None else n_archetypes
    ks = sorted({archetype_count(k) for k in (asked if isinstance(asked, Iterable) else [asked])})
    criteria = recipe.optimizer.criteria if criteria is None else criteria
    plugins = [create(Criterion, criterion) for criterion in criteria]
    if not ks or not plugins:
        raise InputError("select needs at least one number of archetypes and one criterion.")
    setup = Setup.of(
        adata, Space.choose(adata, use_rep, n_dims, ks[-1]), recipe, layer, context, sample_key
    )
    if n_archetypes is None:
        ks = ks[: max(count_distinct(setup.cells, ks[-1]) - 1, 1)]

    everyone, counts, annotations = setup.cells, setup.counts, setup.annotations

    def refit(cells: Cells, k: int, context: Context) -> Model:
        if cells.same_rows_as(everyone):
            return solve(cells, k, recipe, context, counts, annotations)
        if counts is not None:
            raise InputError("This criterion fits new embeddings, and this optimizer reads counts.")
        return solve(cells, k, recipe, context)

    models = context.map(partial(refit, setup.cells), ks[::-1], "Fitting each K", local=True)
    inputs = Sweep(setup.cells, dict(zip(ks, models[::-1], strict=True)), refit)
    verdicts = [judge(plugin, inputs, context) for plugin in plugins]
    table = pd.concat([verdict.table for verdict in verdicts], axis=1).reindex(ks)
    table = table.loc[:, ~table.columns.duplicated()].rename_axis("n_archetypes").reset_index()
    details = {name: each for verdict in verdicts for name, each in verdict.details.items()}
    if len(ks) > 1:
        details["splits"] = splits({k: model.positions for k, model in inputs.models.items()})
    record = {
        **setup.space.record,
        "n_dims": n_dims and int(n_dims),
        "n_cells": len(setup.rows),
        "checksum": setup.space.checksum(adata),
        "criteria": [provenance(plugin) for plugin in plugins],
        **recipe.provenance(),
    }
    recommended, reason = _recommend(ks, [*verdicts, _within_signal(ks, setup.space)])
    record["cost"] = next(
        (float(v.costs[recommended]) for v in verdicts if recommended in v.costs), None
    )
    if setup.space.n_signal == 0:
        reason += " No dimension stands above noise, so no K may be meaningful."
    return Selection(table, recommended, reason, details, record)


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
    table, ks = verdict.table, set(inputs.models)
    valid = isinstance(table, pd.DataFrame) and table.index.is_unique and set(table.index) == ks
    require(plugin, valid, "its table must have one row for each K, and K as its index")
    named = {verdict.preferred, *verdict.ruled_out} - {None}
    require(plugin, named <= ks, "it may prefer or rule out only a K of the sweep")
    tables = all(isinstance(each, pd.DataFrame) for each in verdict.details.values())
    require(plugin, tables, "its details must be DataFrames")
    return verdict


def _within_signal(ks: list[int], space: Space) -> Verdict:
    """Rule out each K whose simplex needs dimensions that were added only to make room for it."""
    if not space.raised or space.n_signal is None:
        return Verdict(pd.DataFrame())
    too_many = tuple(k for k in ks[1:] if k - 1 > space.n_signal)
    reason = f"the dimensions above noise ({space.n_signal}) cannot hold so many archetypes"
    return Verdict(pd.DataFrame(), ruled_out=too_many, reason=reason)


def _recommend(ks: list[int], verdicts: list[Verdict]) -> tuple[int, str]:
    allowed = [k for k in ks if not any(k in verdict.ruled_out for verdict in verdicts)]
    leader = next((verdict for verdict in verdicts if verdict.preferred is not None), None)
    wanted = ks[-1] if leader is None or leader.preferred is None else int(leader.preferred)
    below = [k for k in allowed if k <= wanted]
    chosen = below[-1] if below else min(allowed, default=wanted)
    if leader is None:
        because = "no criterion prefers a number, and it is the largest that none rules out"
    else:
        because = leader.reason or f"the first criterion prefers {wanted}"
    objections = [v.reason or f"{wanted} is ruled out" for v in verdicts if wanted in v.ruled_out]
    but = f", but {' and '.join(objections)}" if objections else ""
    return chosen, f"K = {chosen} is recommended: {because}{but}."
