"""The inputs that `fit` and `select` share."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData

from paretope._data.cells import Cells
from paretope._fitting.recipe import Recipe
from paretope._fitting.solve import Counts
from paretope._store.preprocessing import GeneSpace, read_expression
from paretope._store.space import Space
from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import Context


@dataclass(frozen=True)
class Setup:
    """An AnnData's cells, ready for up to some number of archetypes."""

    space: Space
    rows: Array
    cells: Cells
    counts: Counts | None

    @classmethod
    def of(
        cls, adata: AnnData, space: Space, recipe: Recipe, layer: str | None, context: Context
    ) -> "Setup":
        """Read the embedding, and the counts too where the optimizer needs them."""
        rows, cells = space.cells_to_fit(adata)
        if "counts" not in recipe.optimizer.supports:
            return cls(space, rows, cells, None)
        expression = read_expression(adata, context, layer).subset(rows)
        if not expression.whole:
            layers = ", ".join(map(repr, filter(None, adata.layers))) or "none"
            raise InputError(
                "This optimizer needs raw counts, and the matrix has other values. "
                f"Pass layer= with the layer that holds them (there are: {layers})."
            )
        genes, depth = GeneSpace.of(adata, rows, cells), np.median(expression.depth)

        def embed(programs: Array) -> Array:
            return np.log1p(depth * programs) @ genes.loadings + genes.offset

        return cls(space, rows, cells, Counts(expression, embed))
