"""The default optimizer. `docs/methods.md` describes it."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from paretope.plugins import Context, Optimizer, Problem, Solution, Support
from paretope_plugins.optimizers.active_set.level import Level
from paretope_plugins.optimizers.active_set.refine import refine
from paretope_plugins.optimizers.active_set.search import search


@dataclass(frozen=True)
class ActiveSet(Optimizer):
    """Search between local optima on samples, then converge on all cells with exact usages."""

    contract = 1
    supports = ("weights", "delta")

    tolerance: Annotated[
        float,
        Field(
            gt=0,
            lt=1,
            description="The fit stops when a step gains less than this share of the loss.",
        ),
    ] = 1e-9
    effort: Annotated[
        int,
        Field(
            ge=0,
            description="Higher values search longer for the best optimum. At 0, the optimum "
            "nearest the start is kept.",
        ),
    ] = 1

    def optimize(self, problem: Problem, context: Context) -> Solution:
        """Return the best optimum found."""
        if problem.cells.total == 0:
            return Solution(problem.cells.take(problem.start), Support.of_cells(problem.start))
        size = 1000 + 100 * problem.n_archetypes
        level = Level.sample(problem, size, context.rng)
        # Few cells are cheap to search, have more local optima, and get no second sample.
        optima = search(level, [level.start()], (4 if level.is_whole else 2) * self.effort, context)
        # A second sample shows the optima that the first one's noise hid.
        level = level.resampled(min(5 * size, 11_000), context.rng, extend_pool=True)
        patience = self.effort * min(len(optima), 3)
        optima = search(level, [optimum.mixtures for optimum in optima], patience, context)
        return refine(level, optima, self.tolerance, context)
