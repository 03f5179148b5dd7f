"""scAAnet's criteria: how well fits from different seeds agree."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field

from paretope.plugins import Context, Criterion, Model, Sweep, Verdict
from paretope.toolkit import Array


@dataclass(frozen=True)
class Stability(Criterion):
    """Refits each K, and rules out those that score below a limit."""

    contract = 1
    doi = "10.1371/journal.pcbi.1010025"
    column: ClassVar[str]

    n_seeds: Annotated[
        int, Field(ge=2, description="Each number of archetypes is fitted this many times.")
    ] = 30
    min_stability: Annotated[
        float,
        Field(
            ge=0,
            le=1,
            description="A number of archetypes whose stability is below this is ruled out.",
        ),
    ] = 0.8

    @abstractmethod
    def keep(self, model: Model) -> Array:
        """Return the small part of a fit that `score` needs."""

    @abstractmethod
    def score(self, runs: Array, k: int, context: Context) -> float:
        """Return the agreement, up to 1, of what was kept from each run."""

    @abstractmethod
    def shown(self, runs: Array) -> Array:
        """Return a few hundred points, whose distances are the consensus matrix to draw."""

    def evaluate(self, sweep: Sweep, context: Context) -> Verdict:
        """Prefer the largest K that is about as stable as the most stable."""
        scores = pd.Series(np.nan, list(sweep.models), name=self.column)
        points = []
        for k in scores.index[scores.index > 1]:
            runs = context.map(
                lambda k, own: self.keep(sweep.refit(sweep.cells, k, own)),
                [k] * self.n_seeds,
                f"Seeds, K = {k}",
            )
            scores[k] = self.score(np.stack(runs), k, context)
            shown = pd.DataFrame(self.shown(np.stack(runs))).add_prefix("x")
            points.append(shown.assign(n_archetypes=k))
        details = {self.column: pd.concat(points, ignore_index=True)} if points else {}
        table, name = scores.to_frame(), self.column.replace("_", " ")
        steady = scores.index[scores >= scores.max() - 0.02]
        if len(steady) == scores.count():
            return Verdict(table, details=details)  # equally stable, as is usual for `active_set`
        unstable = tuple(scores.index[scores < self.min_stability].tolist())
        return Verdict(
            table, int(steady[-1]), unstable, f"{name} falls after K = {steady[-1]}", details
        )
