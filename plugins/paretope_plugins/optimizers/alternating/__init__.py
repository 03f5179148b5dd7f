"""The published optimizers that alternate between usages and archetypes.

Both halves ask the same question: which mixture of some vertices is nearest a target? For usages
the vertices are the archetypes, and for an archetype they are cells. The optimizers differ only
in how they improve a mixture, so that is all that a subclass defines.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np
from pydantic import Field

from paretope.plugins import Block, Context, Optimizer, Problem, Solution, Support
from paretope.toolkit import Array

_N_CANDIDATES = 30  # cells that may join an archetype in one iteration


@dataclass(frozen=True)
class Alternating(Optimizer):
    """The loop, with its loss taken from K × K and K × D sums."""

    contract = 1
    supports = ("weights", "delta")

    max_iter: Annotated[
        int, Field(ge=1, description="The fit stops after this many iterations.")
    ] = 500
    tolerance: Annotated[
        float,
        Field(
            gt=0,
            lt=1,
            description="The fit stops when iterations gain less than this share of the loss.",
        ),
    ] = 1e-6

    @abstractmethod
    def improve(self, vertices: Array, targets: Array, shares: Array, n_steps: int) -> None:
        """Bring each row of `shares @ vertices` nearer its target, changing `shares` in place."""

    def optimize(self, problem: Problem, context: Context) -> Solution:
        """Converge to the optimum nearest the start."""
        cells, k = problem.cells, problem.n_archetypes
        radius = np.sqrt(cells.total / cells.weights.sum()) or 1.0
        values, total = (cells.load() - problem.centre) / radius, cells.weights.sum()
        own = float(np.einsum("i,ij,ij", cells.weights, values, values))
        # The centre is inside the hull, so the hull scaled by 1 + delta holds every smaller scale.
        reach = 1 + problem.delta
        members, shares = [np.array([row]) for row in problem.start], [np.ones(1)] * k
        positions, usage = reach * values[problem.start], np.full((len(cells), k), 1 / k)

        def update_usage(block: Block) -> Array:
            mixtures, targets = usage[block.rows], values[block.rows]
            self.improve(positions, targets, mixtures, 5)
            weighted = mixtures.T * block.weights
            return np.hstack([weighted @ mixtures, weighted @ targets])

        def slopes(downhill: Array, block: Block) -> Array:
            return downhill @ values[block.rows].T

        loss, n_calm = np.inf, 0
        with context.progress(type(self).__name__, self.max_iter) as advance:
            for _ in range(self.max_iter):
                gram, cross = np.hsplit(np.sum(cells.map(update_usage), axis=0), [k])
                downhill = cross - gram @ positions
                scores = np.concatenate(cells.map(partial(slopes, downhill)), axis=1)
                for j in np.flatnonzero(gram.diagonal()):
                    rows = np.append(members[j], _candidates(scores[j], members[j], shares[j]))
                    mixture = np.pad(shares[j], (0, len(rows) - len(shares[j])))
                    step = (cross[j] - gram[j] @ positions) / gram[j, j]
                    self.improve(
                        reach * values[rows] - positions[j], step[None], mixture[None], 100
                    )
                    members[j], shares[j] = rows[mixture > 0], mixture[mixture > 0]
                    positions[j] = reach * shares[j] @ values[members[j]]
                before, loss = loss, own + np.sum(positions * (gram @ positions - 2 * cross))
                n_calm = (
                    n_calm + 1 if before - loss < self.tolerance * max(loss, 1e-4 * total) else 0
                )
                advance()
                if n_calm == 3:
                    break
            else:
                context.note(
                    f"{type(self).__name__} stopped at max_iter={self.max_iter} before converging."
                )
        archetypes = np.repeat(np.arange(k), [len(each) for each in members])
        support = Support(archetypes, np.concatenate(members), np.concatenate(shares))
        return Solution(problem.centre + radius * positions, support)


def _candidates(scores: Array, members: Array, shares: Array) -> Array:
    """Return the cells whose shares the gradient would raise most."""
    rising = np.flatnonzero(scores > shares @ scores[members])
    if len(rising) > _N_CANDIDATES:
        rising = rising[np.argpartition(-scores[rising], _N_CANDIDATES)[:_N_CANDIDATES]]
    return np.setdiff1d(rising, members)
