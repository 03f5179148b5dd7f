"""Variable genes, PCA and the number of dimensions, from sums over blocks.

The results equal scanpy's, which the tests check. scanpy itself would need a normalised copy
of the matrix, and one covariance matrix here also serves the shuffles and the gene folds.
"""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from paretope.errors import InputError
from paretope.plugins import Context, Embedder, Embedding, Expression, ObsColumn
from paretope.toolkit import Array
from paretope.toolkit.pca import gene_components, project_genes
from paretope.toolkit.variable_genes import N_TOP_GENES, variable_genes
from paretope_plugins.embedders.pca.batches import batch_codes, harmonize
from paretope_plugins.embedders.pca.dimensions import Rule, shuffled_pca

N_COMPONENTS = 50
_MAX_GENES = 10_000  # their covariance matrix takes 800 MB


@dataclass(frozen=True)
class Pca(Embedder):
    """Follow the ParTIpy paper: 50 principal components of the variable genes, and shuffles."""

    contract = 1
    obsm_key = "X_pca"
    criteria: ClassVar[tuple[str, ...] | None] = ("paretope:variance_explained",)
    doi = "10.1038/s44320-026-00209-6"

    n_top_genes: Annotated[
        int, Field(ge=1, le=_MAX_GENES, description="This many variable genes go into the PCA.")
    ] = N_TOP_GENES
    n_dims: Annotated[
        int | None,
        Field(
            ge=1,
            description="Record this number of dimensions, and do not test them against noise.",
        ),
    ] = None
    dimension_rule: Annotated[
        Rule,
        Field(
            description="'leading' keeps the first components above the null. 'paper' keeps any "
            "that exceeds the null's mean by one standard deviation, as ParTIpy does."
        ),
    ] = "leading"
    batch_key: Annotated[
        ObsColumn | None, Field(description="Harmony merges the batches in this column.")
    ] = None

    def embed(self, expression: Expression, context: Context) -> Embedding:
        """Return the components, and with `batch_key` also Harmony's correction of them."""
        batches = self._batches(expression)
        with context.progress("Preprocessing", 3) as advance:
            variable = variable_genes(expression, self.n_top_genes)
            genes = np.flatnonzero(variable)
            width = self._width(len(genes), expression.n_cells)
            advance()
            variances, loadings = gene_components(expression, genes, width)
            advance()
            scores = project_genes(expression, loadings)
            advance()
        what = "traits" if expression.values == "traits" else "variable genes"
        methods = [f"Principal components were computed from {len(genes):,} {what}."]
        table, dims = None, list(range(self.n_dims or 0))
        if self.n_dims is None:
            table = shuffled_pca(expression, genes, variances, self.dimension_rule, context)
            dims = np.flatnonzero(table["kept"]).tolist()
            context.note(f"{len(dims)} of {width} principal components stand above noise.")
            methods.append(f"{len(dims)} stood above those of shuffled data.")
        if batches is not None:
            methods.append(f"Harmony merged the batches in {self.batch_key}.")
        return Embedding(
            scores,
            dims,
            loadings,
            variable=variable,
            corrected=None if batches is None else harmonize(scores, batches, context),
            dimensions=table,
            methods=" ".join(methods),
        )

    def _batches(self, expression: Expression) -> Array | None:
        if self.batch_key is None:
            return None
        return batch_codes(expression.annotations.column(self.batch_key))

    def _width(self, n_genes: int, n_cells: int) -> int:
        if not 0 < n_genes <= _MAX_GENES:
            raise InputError(f"PCA needs 1 to {_MAX_GENES:,} columns that vary; got {n_genes:,}.")
        width = min(N_COMPONENTS, n_genes, n_cells - 1)
        if (self.n_dims or 0) > width:
            raise InputError(f"n_dims must be a whole number from 1 to {width}; got {self.n_dims}.")
        return width
