"""FurthestSum."""

from collections import deque
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from paretope.plugins import Cells, Context, Initializer
from paretope.toolkit import Array


@dataclass(frozen=True)
class FurthestSum(Initializer):
    """Greedily take the cell with the largest summed distance to those already taken."""

    contract = 1
    supports = ("weights",)  # only where cells lie matters, not how many lie there
    doi = "10.1016/j.neucom.2011.06.033"

    n_replacements: Annotated[
        int,
        Field(
            ge=0,
            description="The oldest pick, which at first is a random cell, is replaced this many "
            "times.",
        ),
    ] = 10

    def initialize(self, cells: Cells, n_archetypes: int, context: Context) -> Array:
        """Return the last `n_archetypes` picks."""
        picks: deque[tuple[int, Array]] = deque()
        sums, taken = np.zeros(len(cells)), np.zeros(len(cells), np.int8)
        row = int(context.rng.integers(len(cells)))
        for _ in range(n_archetypes + self.n_replacements):
            context.check()
            distances = np.sqrt(cells.squared_distances(cells.take(np.array([row]))[0]))
            picks.append((row, distances))
            rows = np.array([each for each, _ in picks])
            sums += distances
            taken += distances == 0  # a pick's duplicates are taken with it
            if len(picks) == n_archetypes:
                _, oldest = picks.popleft()
                sums -= oldest
                taken -= oldest == 0
            row = int(np.argmax(np.where(taken, -np.inf, sums)))
        return rows
