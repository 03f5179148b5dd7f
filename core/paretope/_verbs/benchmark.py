"""Comparing the installed fitting plugins on a user's own cells."""

import threading
import time
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope import defaults
from paretope._data.cells import Cells
from paretope._fitting.recipe import Recipe, archetype_count
from paretope._fitting.solve import solve
from paretope._store.space import Space
from paretope.errors import CancelledError, ParetopeError, whole_number
from paretope.plugins import Context, Coreset, create
from paretope.plugins import names as plugin_names

_FRACTIONS = (0.005, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64)


@dataclass(frozen=True, repr=False)
class Benchmark:
    """The tables that `benchmark` returns.

    Each row has the median `seconds` over the seeds, and the mean `r2` and the `lowest_r2` on all
    cells. Where a row has no figures, `problem` says why.
    """

    methods: pd.DataFrame
    """This table has a row for each initializer with each optimizer."""
    coresets: pd.DataFrame
    """This table has a row for each coreset at each fraction, under the default optimizer."""
    smallest: dict[str, float | None]
    """For each coreset, the mean R² is within 1% of the full fit's from this fraction upward."""

    def __repr__(self) -> str:
        lines = [
            f"{name}: " + ("no fraction tried" if share is None else f"{share:.1%} of the cells")
            for name, share in self.smallest.items()
        ]
        tables = (
            t.to_string(index=False, na_rep="", float_format="%.4g")
            for t in (self.methods, self.coresets)
        )
        return "\n\n".join(
            [*tables, "The smallest coreset within 1% of the full fit:\n  " + "\n  ".join(lines)]
        )


def benchmark(
    adata: AnnData,
    n_archetypes: int,
    *,
    use_rep: str | None = None,
    n_dims: int | None = None,
    n_seeds: int = 3,
    max_seconds: float = 10.0,
) -> Benchmark:
    """Time and score every installed initializer, optimizer and coreset on your own cells.

    Args:
        adata: The cells, with an embedding.
        n_archetypes: The number of archetypes to fit.
        use_rep: The embedding in `obsm`. By default it is chosen as in `fit`.
        n_dims: The number of leading dimensions to fit. By default it is chosen as in `fit`.
        n_seeds: Each method is run with this many seeds.
        max_seconds: A fit that takes longer is stopped, and reported as too slow.

    Returns:
        The tables of times and R². Nothing is stored.

    Example:
        >>> result = pt.benchmark(pt.testing.planted(), 3, n_seeds=1, max_seconds=0.05)
        >>> list(result.methods)
        ['optimizer', 'initializer', 'seconds', 'r2', 'lowest_r2', 'problem']
    """
    k, n_seeds = archetype_count(n_archetypes), whole_number("n_seeds", n_seeds, 1)
    _, cells = Space.choose(adata, use_rep, n_dims, k).cells_to_fit(adata)
    context = Context.seeded()
    full = solve(
        cells, k, Recipe.of(defaults.INITIALIZER, defaults.OPTIMIZER, None, 0, 1, None), context
    ).r2
    few = cells.subset(np.unique(np.linspace(0, len(cells) - 1, 600).astype(int)))

    def measure(
        initializer: str, optimizer: str, coreset: str | None = None, fraction: float = 1
    ) -> dict[str, Any]:
        try:
            sampler = coreset and create(Coreset, coreset, fraction=fraction)
            recipe = Recipe.of(initializer, optimizer, sampler, 0, 1, None)
            if "counts" in recipe.optimizer.supports:
                return {"problem": "reads counts, not an embedding"}
            if coreset is None:
                _timed(few, min(k, 2), recipe, 0, 60)  # compiles
            seconds, r2 = np.transpose(
                [_timed(cells, k, recipe, seed, max_seconds) for seed in range(n_seeds)]
            )
        except CancelledError:
            return {"problem": f"slower than {max_seconds:g} s"}
        except ParetopeError as error:
            return {"problem": str(error)}
        return {
            "seconds": np.median(seconds),
            "r2": r2.mean(),
            "lowest_r2": r2.min(),
            "problem": "",
        }

    pairs = list(product(plugin_names("optimizer"), plugin_names("initializer")))
    samplers = list(product(plugin_names("coreset"), _FRACTIONS))
    methods, coresets = [], []
    with context.progress("Benchmark", len(pairs) + len(samplers)) as advance:
        for optimizer, initializer in pairs:
            methods.append(
                {
                    "optimizer": optimizer,
                    "initializer": initializer,
                    **measure(initializer, optimizer),
                }
            )
            advance()
        for name, fraction in samplers:
            coresets.append(
                {
                    "coreset": name,
                    "fraction": fraction,
                    **measure(defaults.INITIALIZER, defaults.OPTIMIZER, name, fraction),
                }
            )
            advance()
    figures = ["seconds", "r2", "lowest_r2", "problem"]
    table = pd.DataFrame(coresets, columns=["coreset", "fraction", *figures])
    smallest = {}
    for name, rows in table[::-1].groupby("coreset"):
        close = rows["fraction"][(rows["r2"] >= 0.99 * full).cummin()]
        smallest[str(name)] = float(close.min()) if len(close) else None
    return Benchmark(
        pd.DataFrame(methods, columns=["optimizer", "initializer", *figures]), table, smallest
    )


def _timed(cells: Cells, k: int, recipe: Recipe, seed: int, limit: float) -> tuple[float, float]:
    late = threading.Event()
    timer = threading.Timer(limit, late.set)
    timer.start()
    try:
        start = time.perf_counter()
        model = solve(cells, k, recipe, Context(np.random.default_rng(seed), late, quiet=True))
        return time.perf_counter() - start, model.r2
    finally:
        timer.cancel()
