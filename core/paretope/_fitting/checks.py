"""Checks of what the fitting plugins return."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from paretope._data.cells import Cells
from paretope._types import Array
from paretope.plugins import Plugin, Problem, Sample, Solution
from paretope.plugins._registry import require

_SUM_TOLERANCE = 1e-4


def is_matrix(values: Any, *shape: int) -> bool:
    """Say whether `values` is a finite numeric array of this shape."""
    return (
        isinstance(values, np.ndarray)
        and values.shape == shape
        and values.dtype.kind in "fiu"
        and bool(np.isfinite(values).all())
    )


def on_simplex(values: Array) -> bool:
    """Say whether each row is non-negative and sums to one."""
    return bool((values >= 0).all() and np.allclose(values.sum(axis=1), 1, atol=_SUM_TOLERANCE))


def _are_rows(rows: Array, n_cells: int) -> bool:
    return (
        rows.ndim == 1 and rows.dtype.kind in "iu" and bool(((rows >= 0) & (rows < n_cells)).all())
    )


def checked_start(plugin: Plugin, result: Any, n_cells: int, k: int) -> Array:
    """Return an initializer's rows."""
    rows = np.asarray(result)
    valid = _are_rows(rows, n_cells) and len(rows) == len(set(rows.tolist())) == k
    require(plugin, valid, f"it must return {k} distinct row numbers")
    return rows


def checked_sample(plugin: Plugin, result: Any, n_cells: int) -> Sample:
    """Return a coreset's sample."""
    require(plugin, isinstance(result, Sample), "it must return a Sample")
    rows, weights = np.asarray(result.rows), np.asarray(result.weights)
    require(plugin, _are_rows(rows, n_cells), "its rows must be row numbers of the cells")
    valid = is_matrix(weights, len(rows)) and (weights > 0).all()
    require(plugin, valid, "it must give each row a positive weight")
    return Sample(rows, weights)


def check_solution(plugin: Plugin, solution: Any, problem: Problem) -> None:
    """Raise a `PluginError` unless an optimizer's solution fits its problem."""
    require(plugin, isinstance(solution, Solution), "it must return a Solution")
    k, cells = problem.n_archetypes, problem.cells
    if solution.programs is not None:
        require(plugin, problem.counts is not None, "only an optimizer of counts has programs")
        n_genes = 0 if problem.counts is None else len(problem.counts.genes)
        valid = is_matrix(solution.programs, k, n_genes) and on_simplex(solution.programs)
        require(plugin, valid, f"programs must be {k} × {n_genes}, each summing to 1")
    if solution.positions is not None or (solution.programs is None and solution.usage is None):
        valid = is_matrix(solution.positions, k, cells.n_dims)
        require(plugin, valid, f"positions must be a finite {k} × {cells.n_dims} array")
    if solution.usage is not None:
        valid = isinstance(usage := solution.usage, np.ndarray) and usage.shape == (len(cells), k)
        valid = valid and all(Cells(usage).map(lambda block: on_simplex(block.values)))
        require(plugin, valid, f"usage must be {len(cells)} × {k}, each row on the simplex")
    if solution.support is not None:
        archetypes, rows, shares = solution.support
        valid = (
            _are_rows(archetypes, k)
            and _are_rows(rows, len(cells))
            and len(archetypes) == len(rows) == len(shares)
            and (shares >= 0).all()
            and on_simplex(np.bincount(archetypes, shares, minlength=k)[:, None])
        )
        require(plugin, valid, "each archetype's support must be cells whose shares sum to 1")
    require(plugin, is_state(solution.state), "state must hold numeric arrays")


def is_state(state: Any) -> bool:
    """Say whether a plugin's `state` can be stored."""
    return isinstance(state, Mapping) and all(
        np.asarray(value).dtype.kind in "fiub" for value in state.values()
    )


def check_per_cell(plugin: Plugin, per_cell: Any, n_cells: int) -> None:
    """Raise a `PluginError` unless `per_cell` holds named columns with a value for each cell."""
    valid = isinstance(per_cell, Mapping) and all(
        isinstance(name, str) and np.shape(values) == (n_cells,)
        for name, values in per_cell.items()
    )
    require(plugin, valid, f"per_cell must map names to arrays of {n_cells} values")
