"""The inputs that `fit` and `select` share."""

from dataclasses import dataclass, replace

import numpy as np
from anndata import AnnData

from paretope._data.annotations import Annotations
from paretope._data.cells import Cells
from paretope._fitting.recipe import Recipe
from paretope._fitting.solve import Counts
from paretope._store.annotating import annotations_of
from paretope._store.expression import GeneSpace, expression_layer, read_counts
from paretope._store.space import Space
from paretope._types import Array
from paretope.plugins import Context


@dataclass(frozen=True)
class Setup:
    """An AnnData's cells, ready for up to some number of archetypes."""

    space: Space
    rows: Array
    cells: Cells
    annotations: Annotations
    counts: Counts | None = None
    layers: tuple[str | None, ...] = ()  # the one that the counts came from

    @classmethod
    def of(
        cls,
        adata: AnnData,
        space: Space,
        recipe: Recipe,
        layer: str | None,
        context: Context,
        sample_key: str | None,
    ) -> "Setup":
        """Read the embedding, and the counts too where the optimizer needs them."""
        rows, cells = space.cells_to_fit(adata)
        if all("weights" in plugin.supports for plugin in recipe.plugins):
            cells = space.weighted(adata, cells, rows)
        annotations = annotations_of(adata, context, rows, sample_key)
        if "counts" not in recipe.optimizer.supports:
            return cls(space, rows, cells, annotations)
        made = space.made(adata)
        expression = read_counts(adata, context, made, layer).subset(rows)
        genes, depth = GeneSpace.of(made, rows, cells), np.median(expression.depth)

        def embed(programs: Array) -> Array | None:
            if genes is None:
                return None
            return np.log1p(depth * programs) @ genes.loadings + genes.offset

        counts = Counts(replace(expression, annotations=annotations), embed)
        return cls(space, rows, cells, annotations, counts, (expression_layer(adata, made, layer),))
