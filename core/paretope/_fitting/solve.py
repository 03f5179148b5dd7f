"""Run a recipe's plugins on cells."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from paretope._data.annotations import Annotations
from paretope._data.cells import Cells
from paretope._fitting.checks import check_solution, checked_sample, checked_start
from paretope._fitting.placing import own_placer
from paretope._fitting.recipe import Recipe
from paretope._fitting.robust import fit_robustly
from paretope._types import Array, read_only
from paretope.errors import InputError
from paretope.plugins import Context, Model, Optimizer, Problem, Solution
from paretope.plugins._registry import blame, require
from paretope.toolkit.matching import canonical_order
from paretope.toolkit.pca import least_squares

if TYPE_CHECKING:
    from paretope._data.expression import Expression

_MAX_MERGED = 512  # up to this many cells, repeated rows become weights and row order is ignored


@dataclass(frozen=True)
class Counts:
    """What an optimizer of counts needs: the counts, and the way from programs to positions."""

    expression: "Expression"
    embed: Callable[[Array], Array | None]


def solve(
    cells: Cells,
    k: int,
    recipe: Recipe,
    context: Context,
    counts: Counts | None = None,
    annotations: Annotations | None = None,
) -> Model:
    """Fit `k` archetypes, and return them with the usages of all cells."""
    if cells.weighted:
        recipe.require_weights()
    if recipe.robust is not None:
        plain, seed = replace(recipe, robust=None), context.rng.integers(2**63)

        def refit(weighted: Cells) -> Model:
            same_draws = replace(context, rng=np.random.default_rng(seed))
            return solve(weighted, k, plain, same_draws, counts, annotations)

        return fit_robustly(cells, recipe.robust, refit)
    attempt = partial(_attempt, cells, k, recipe, context, counts, annotations or Annotations())
    if recipe.n_restarts == 1:
        return attempt()
    attempts = (attempt() for _ in range(recipe.n_restarts))
    return min(attempts, key=lambda model: model.metrics.get("reconstruction_loss", model.rss))


def refine(model: Model, plugin: Optimizer, expression: "Expression", context: Context) -> Model:
    """Return `model` with the usages and programs that an optimizer makes of its archetypes.

    The archetypes stay where they are. If the optimizer gives no usages, `model` is returned.
    """
    cells, k = model.cells, len(model.positions)
    problem = Problem(
        cells, np.arange(k), cells.mean, 0, expression, expression.annotations, model.positions
    )
    with blame(plugin):
        solution = plugin.optimize(problem, context)
        check_solution(plugin, solution, problem)
    if solution.usage is None:
        return model
    state = {**solution.state, "order": np.arange(k)} if solution.state else {}
    return replace(model, own_usage=solution.usage, programs=solution.programs, state=state)


def _attempt(
    cells: Cells,
    k: int,
    recipe: Recipe,
    context: Context,
    counts: Counts | None,
    annotations: Annotations,
) -> Model:
    context.check()
    centre = cells.mean
    rows, fitted = _cells_to_fit(cells, k, recipe, context)
    with blame(recipe.initializer):
        result = recipe.initializer.initialize(fitted, k, context)
    start = checked_start(recipe.initializer, result, len(fitted), k)
    expression = None if counts is None else counts.expression
    if rows is not None:
        expression, annotations = expression and expression.subset(rows), annotations.subset(rows)
    problem = Problem(fitted, read_only(start), centre, recipe.delta, expression, annotations)
    with blame(recipe.optimizer):
        solution = recipe.optimizer.optimize(problem, context)
        check_solution(recipe.optimizer, solution, problem)
        if rows is not None:
            support = solution.support and solution.support._replace(
                rows=rows[solution.support.rows]
            )
            usage = _all_usages(recipe.optimizer, solution, cells, rows, counts, context)
            solution = replace(solution, support=support, usage=usage)
            check_solution(recipe.optimizer, solution, replace(problem, cells=cells))
    context.check()
    return _complete(recipe.optimizer, solution, cells, counts)


def _all_usages(
    plugin: Optimizer,
    solution: Solution,
    cells: Cells,
    rows: Array,
    counts: Counts | None,
    context: Context,
) -> Array | None:
    """Extend an optimizer's own usages from the cells in `rows`, which it saw, to all cells."""
    if solution.usage is None:
        return None
    state = solution.state
    if counts is not None and type(plugin).encode is not Optimizer.encode:
        usage = counts.expression.stack(lambda block: plugin.encode(state, block.raw))
    else:
        fitted = cells.subset(rows)
        only_copies = np.isin(cells.fingerprints(), fitted.fingerprints()).all()
        context = replace(context, quiet=True) if only_copies else context
        place = own_placer(plugin, state, fitted, solution.usage, context)
        usage = cells.stack(lambda block: place(block.values))
    usage[rows] = solution.usage
    return usage


def _cells_to_fit(
    cells: Cells, k: int, recipe: Recipe, context: Context
) -> tuple[Array | None, Cells]:
    """Return the cells that the optimizer sees, and their rows unless they are all cells."""
    rows, fitted = None, cells
    if cells.weighted and not cells.weights.all():
        rows = np.flatnonzero(cells.weights)
        fitted = cells.subset(rows)
    if (n_distinct := count_distinct(fitted, k)) < k:
        raise InputError(
            f"Cannot fit {k} archetypes to {n_distinct} distinct cells (n_samples={len(fitted)}). "
            "Ask for fewer archetypes."
        )
    weighs = all("weights" in plugin.supports for plugin in recipe.plugins)
    if recipe.coreset is not None:
        with blame(recipe.coreset):
            result = recipe.coreset.sample(fitted, context)
        chosen, weights = checked_sample(recipe.coreset, result, len(fitted))
    elif len(fitted) <= _MAX_MERGED and weighs and "counts" not in recipe.optimizer.supports:
        _, chosen, copies = np.unique(fitted.fingerprints(), return_index=True, return_inverse=True)
        weights = np.bincount(copies, fitted.weights)
    else:
        return rows, fitted
    fitted = fitted.subset(chosen, weights)
    if (n_distinct := count_distinct(fitted, k)) < k:
        raise InputError(
            f"The coreset has {n_distinct} distinct cells, too few for {k} archetypes. "
            "Raise its size or fraction."
        )
    return (chosen if rows is None else rows[chosen]), fitted


def count_distinct(cells: Cells, enough: int) -> int:
    """Count distinct cells; the count is exact only where it is below `enough`."""
    if len(cells) == 0:
        return 0
    first = cells.subset(np.arange(min(len(cells), 2 * enough)))
    if len(set(first.fingerprints().tolist())) >= enough:
        return enough
    return len(np.unique(cells.fingerprints()))


def _complete(plugin: Optimizer, solution: Solution, cells: Cells, counts: Counts | None) -> Model:
    positions = solution.positions
    if positions is None and counts is not None and solution.programs is not None:
        positions = counts.embed(solution.programs)
        if positions is not None and solution.usage is not None:
            # The log of an expected count exceeds the mean log of noisy ones; this removes the gap.
            positions += cells.mean - Cells(solution.usage, cells.weights).mean @ positions
    if positions is None:
        require(plugin, solution.usage is not None, "this embedding needs positions or usage")
        usage = Cells(solution.usage)
        slopes = least_squares(usage, cells.load())
        positions = cells.mean + slopes - usage.mean @ slopes
    # An optimizer's state refers to its own order of archetypes, so the order is kept with it.
    order = canonical_order(positions, cells)
    positions = positions[order].astype(np.float64)
    support = solution.support
    return Model(
        cells,
        positions,
        None if solution.usage is None else solution.usage[:, order].astype(np.float64),
        support=support and support._replace(archetypes=np.argsort(order)[support.archetypes]),
        programs=None if solution.programs is None else solution.programs[order],
        state={**solution.state, "order": order} if solution.state else {},
        metrics={name: float(value) for name, value in solution.metrics.items()},
    )
