"""A random start."""

from dataclasses import dataclass

from paretope.plugins import Cells, Context, Initializer
from paretope.toolkit import Array


@dataclass(frozen=True)
class Uniform(Initializer):
    """Start from cells drawn at random."""

    contract = 1
    supports = ("weights",)

    def initialize(self, cells: Cells, n_archetypes: int, context: Context) -> Array:
        """Draw without replacement, in proportion to the cells' weights."""
        context.check()
        chances = cells.weights / cells.weights.sum()
        return context.rng.choice(len(cells), n_archetypes, replace=False, p=chances)
