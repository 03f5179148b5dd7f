"""An example initializer."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from paretope.plugins import Block, Cells, Context, Initializer
from paretope.toolkit import Array
from paretope.toolkit.sampling import highest


@dataclass(frozen=True)
class Remote(Initializer):
    """Start each archetype on the cell that lies furthest from the mean and those before it."""

    contract = 1
    supports = ("weights",)

    def initialize(self, cells: Cells, n_archetypes: int, context: Context) -> Array:
        """Choose one cell after another."""
        points, rows = [cells.mean], []
        for _ in range(n_archetypes):
            context.check()
            candidates = highest(cells, partial(_gap, points), len(rows) + 1)
            rows.append(next(row for row in candidates[::-1] if row not in rows))
            points.append(cells.take(rows[-1:])[0])
        return np.array(rows)


def _gap(points: list[Array], block: Block) -> Array:
    return np.min([block.squared_distances(point) for point in points], axis=0)
