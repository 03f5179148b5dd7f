"""The checks. Each takes a plugin, and raises with the reason if the plugin fails."""

import copy
import dataclasses
import tempfile
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest import SkipTest

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

import paretope as pt
from paretope.errors import CancelledError
from paretope.plugins import Annotations, Cells, Context, Plugin, Problem, Reader
from paretope.testing._cases import METHODS, K, planted, run, stored
from paretope.testing._probes import expect, probed
from paretope.testing._readers import reader_checks
from paretope.testing._recovery import recovers_planted_truth
from paretope.testing._showing import renders_in_report, view_checks
from paretope.toolkit.matching import pair_up
from paretope.toolkit.pca import project_genes


def checks_for(plugin: Plugin) -> list[Callable[[Any], None]]:
    """List the checks that apply to a plugin, by its kind and what it supports.

    Args:
        plugin: A configured plugin.

    Returns:
        Functions that take the plugin, and raise an error with the reason if it fails.

    Example:
        >>> plugin = pt.plugins.create(pt.plugins.Initializer, "uniform")
        >>> [check.__name__ for check in pt.testing.checks_for(plugin)]
        ['valid_output', 'deterministic', ...]
    """
    if isinstance(plugin, Reader):
        return reader_checks(plugin)
    if plugin.kind == "view":
        return view_checks()
    checks: list[Callable[[Any], None]] = [
        valid_output,
        deterministic,
        leaves_inputs_untouched,
        recovers_planted_truth,
        cancels,
        survives_storage,
        renders_in_report,
    ]
    if (
        plugin.kind == "optimizer"
        and "weights" in plugin.supports
        and "counts" not in plugin.supports
    ):
        checks.append(weights_repeat_rows)
    if plugin.kind == "embedder":
        checks.append(places_its_own_cells)
    return checks


def valid_output(plugin: Plugin) -> None:
    """The core accepts what the plugin returns, and its parameters can be shown and stored."""
    type(plugin).schema()
    plugin.parameters()
    run(plugin, planted())


def deterministic(plugin: Plugin) -> None:
    """One seed gives one result."""
    first, second = (run(plugin, planted()) for _ in range(2))
    expect(_same(first, second), "two runs with one seed differ; draw only from context.rng")


def leaves_inputs_untouched(plugin: Plugin) -> None:
    """The arrays and tables that the plugin is handed are unchanged afterwards."""
    unchanged = []

    def compare(call: Callable[[], Any], inputs: tuple[Any, ...]) -> Any:
        before = copy.deepcopy(_contents(inputs))
        result = call()
        unchanged.append(_same(before, _contents(inputs)))
        return result

    run(probed(plugin, compare), planted())
    expect(all(unchanged), "it changed its inputs; work on a copy")


def cancels(plugin: Plugin) -> None:
    """The plugin itself stops once the user has cancelled."""
    cancel, finished = threading.Event(), []

    def interrupt(call: Callable[[], Any], inputs: tuple[Any, ...]) -> Any:
        cancel.set()
        finished.append(call())
        raise CancelledError

    with suppress(CancelledError):
        run(probed(plugin, interrupt), planted(), cancel)
    expect(not finished, f"{METHODS[plugin.kind]} ran on after cancelling; call context.check()")


def survives_storage(plugin: Plugin) -> None:
    """The result comes back whole from h5ad and zarr."""
    adata = planted()
    before = run(plugin, adata)
    with tempfile.TemporaryDirectory() as folder:
        for name in ("result.h5ad", "result.zarr"):
            pt.write(adata, Path(folder, name))
            after = stored(plugin.kind, pt.read(Path(folder, name)))
            expect(_same(before, after), f"the result differs after a round trip through {name}")


def places_its_own_cells(plugin: Any) -> None:
    """The loadings, or `place`, give the embedded cells the coordinates that `embed` gave them."""
    calls = []

    def record(call: Callable[[], Any], inputs: tuple[Any, ...]) -> Any:
        calls.append((inputs[0], call()))
        return calls[0][1]

    run(probed(plugin, record), planted())
    ((expression, result),) = calls
    if result.state:
        placed = expression.stack(lambda block: plugin.place(result.state, block))
    elif result.loadings is not None:
        placed = project_genes(expression, result.loadings)
    else:
        raise SkipTest("it has no map for new cells")
    gap = np.std(placed - result.coordinates, axis=0).max() / result.coordinates.std()
    expect(gap < 1e-3, f"its map puts its own cells {gap:.2g} deviations from their place")


def weights_repeat_rows(plugin: Any) -> None:
    """From one start, a weight of n acts as n copies of the cell."""
    values, _, usage = pt.simulate.points(300, 4, K, noise=0.1)
    copies, start = np.where(values[:, -1] > np.median(values[:, -1]), 9, 1), usage.argmax(axis=0)
    values[:, -1] += 0.3 * (copies > 1)  # so that ignoring the weights shows
    cases = [
        (Cells(values, copies), start),
        (Cells(np.repeat(values, copies, axis=0)), np.cumsum(copies)[start] - 1),
    ]
    weighted, repeated = (
        plugin.optimize(
            Problem(cells, rows, cells.mean), Context(np.random.default_rng(0), quiet=True)
        ).positions
        for cells, rows in cases
    )
    distances = cdist(weighted, repeated)
    gap = distances[np.arange(K), pair_up(distances)].max() / values.std(axis=0).max()
    expect(gap < 0.03, f"weights and repeated rows give archetypes {gap:.2f} deviations apart")


def _contents(value: Any) -> Any:
    """Return the arrays and tables within a plugin's inputs."""
    if isinstance(value, Cells):
        return {"values": value.load(), "weights": value.weights}
    if isinstance(value, Annotations):
        return value.obs
    if isinstance(value, tuple):
        value = dict(enumerate(value))
    elif dataclasses.is_dataclass(value) and not isinstance(value, Context):
        names = {field.name for field in dataclasses.fields(value)} - {"memory"}  # for writing to
        value = {name: getattr(value, name) for name in names if name[0] != "_"}
    if isinstance(value, Mapping):
        return {name: _contents(each) for name, each in value.items()}
    return value if isinstance(value, np.ndarray | pd.DataFrame) else None


def _same(left: Any, right: Any) -> bool:
    if isinstance(left, Mapping):
        return left.keys() == right.keys() and all(_same(left[name], right[name]) for name in left)
    if isinstance(left, pd.DataFrame):
        # Storage keeps values and not their containers, such as one dtype of text or another.
        left, right = (each.astype(object).where(each.notna(), None) for each in (left, right))
        return list(left) == list(right) and left.to_numpy().tolist() == right.to_numpy().tolist()
    if isinstance(left, np.ndarray):
        return np.array_equal(left, right, equal_nan=left.dtype.kind == "f")
    return bool(left == right)
