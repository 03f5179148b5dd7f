"""An example optimizer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

from pydantic import Field
from scipy.spatial.distance import cdist
from scipy.special import softmax

from paretope.plugins import Context, ObspKey, Optimizer, Problem, Solution, create
from paretope.toolkit import Array


@dataclass(frozen=True)
class Soft(Optimizer):
    """Find the usual archetypes, and share each cell among them through a Gaussian kernel."""

    contract = 1
    supports = ("weights",)

    graph: Annotated[ObspKey | None, Field(description="Usages are smoothed over this.")] = None

    def optimize(self, problem: Problem, context: Context) -> Solution:
        """Return the positions, and usages of this plugin's own."""
        positions = create(Optimizer, "paretope:active_set").optimize(problem, context).positions
        state = {"positions": positions, "variance": cdist(positions, positions).mean() ** 2 + 1e-9}
        usage = problem.cells.stack(lambda block: self.place(state, block.values))
        if self.graph is not None:
            usage = usage + problem.annotations.obsp(self.graph) @ usage
        return Solution(positions, usage=usage / usage.sum(axis=1, keepdims=True), state=state)

    def place(self, state: Mapping[str, Array], coordinates: Array) -> Array:
        """Return the usages of any cells."""
        return softmax(-(cdist(coordinates, state["positions"]) ** 2) / state["variance"], axis=1)
