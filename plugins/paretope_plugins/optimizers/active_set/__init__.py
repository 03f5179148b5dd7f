"""The default optimizer. `docs/methods.md` describes it."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from paretope.plugins import Context, Optimizer, Problem, Solution
from paretope_plugins.optimizers.active_set.level import Level
from paretope_plugins.optimizers.active_set.refine import refine
from paretope_plugins.optimizers.active_set.search import search


@dataclass(frozen=True)
class ActiveSet(Optimizer):
    """Search between local optima on a sample, then converge on all cells with exact usages."""

    contract = 1
    supports = ("weights", "delta")

    tolerance: Annotated[
        float, Field(gt=0, lt=1, description="Stop when a step gains less than this share of the loss.")
    ] = 1e-9
    patience: Annotated[
        int,
        Field(ge=0, description="Failed rounds that end the search; 0 keeps the nearest optimum."),
    ] = 3

    def optimize(self, problem: Problem, context: Context) -> Solution:
        """Return the best optimum found."""
        if problem.cells.total == 0:
            return Solution(problem.start.positions(problem.cells), problem.start)
        level = Level.sample(problem, 1500 + 100 * problem.n_archetypes, context.rng)
        optima = search(level, level.start(problem.start), self.patience, context)
        return refine(problem, level, optima, self.tolerance, context)
