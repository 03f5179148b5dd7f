"""An example embedder."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from paretope.plugins import Context, Embedder, Embedding, Expression, ExpressionBlock
from paretope.toolkit import Array


@dataclass(frozen=True)
class SquareRoot(Embedder):
    """Take the principal components of the square roots of the 500 most variable genes."""

    contract = 1

    n_dims: Annotated[int, Field(ge=1, description="This many components are kept.")] = 5

    def embed(self, expression: Expression, context: Context) -> Embedding:
        """Learn the axes block by block, and place all cells on them."""
        genes = np.sort(np.argsort(-expression.moments.std)[:500])
        chosen, n_cells = expression.of_genes(genes), expression.n_cells
        mean = chosen.sum(lambda block: block.linear.sqrt().sum(axis=0)) / n_cells
        products = chosen.sum(lambda block: (roots := block.linear.sqrt().toarray()).T @ roots)
        axes = np.linalg.eigh(products / n_cells - np.outer(mean, mean))[1][:, ::-1]
        state = {"genes": genes, "mean": mean, "axes": axes[:, : self.n_dims]}
        return Embedding(expression.stack(lambda block: self.place(state, block)), state=state)

    def place(self, state: Mapping[str, Array], block: ExpressionBlock) -> Array:
        """Return the coordinates of any cells."""
        return (block.linear[:, state["genes"]].sqrt().toarray() - state["mean"]) @ state["axes"]
