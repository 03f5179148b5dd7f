"""The default embedder. `docs/methods.md` describes it."""

import fnmatch
import re
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from paretope.errors import InputError, unknown
from paretope.plugins import Context, Embedding, Expression, ObsColumn
from paretope.toolkit import Array
from paretope.toolkit.counts import Counts, eligible_genes
from paretope.toolkit.genes import find_gene, match_genes
from paretope.toolkit.sampling import bounded_rows
from paretope.toolkit.variable_genes import variable_genes
from paretope_plugins.embedders.pca.axes import Axes, cell_weights, principal_axes, scores_by_rows
from paretope_plugins.embedders.pca.baselines import over_baselines
from paretope_plugins.embedders.pca.batches import harmonize
from paretope_plugins.embedders.pca.design import Design
from paretope_plugins.embedders.pca.dimensions import shuffled_pca
from paretope_plugins.embedders.pca.noise import noise_edges
from paretope_plugins.embedders.pca.plain import Pca

Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else [*given])
]

_N_NAMED = 3  # unknown genes of a list that get their closest names
_EXTRA_DIMS = 3  # noise blurs the K − 1 directions of a simplex over their neighbours


@dataclass(frozen=True)
class DepthFreePca(Pca):
    """Take principal components without the effect of sequencing depth or of technical genes."""

    criteria = None
    doi = ""

    genes: Annotated[
        Names, Field(description="Only these genes are used. By default the most variable are.")
    ] = ()
    mask_var: Annotated[
        str | None,
        Field(description="Only the genes marked in this column of var, such as highly_variable."),
    ] = None
    exclude: Annotated[
        Names, Field(description="These genes are left out. A name may have a star, as in RPL*.")
    ] = ()
    keep_technical: Annotated[
        bool, Field(description="Also use mitochondrial genes and spike-ins.")
    ] = False
    straighten: Annotated[
        bool, Field(description="Correct the usages of each fit by the likelihood of the counts.")
    ] = True
    baseline_key: Annotated[
        ObsColumn | None,
        Field(
            description="Each sample in this column gets a baseline, and all share the programs."
        ),
    ] = None
    condition: Annotated[
        ObsColumn | None,
        Field(description="The baselines keep the effect of this. By default it is looked for."),
    ] = None

    def embed(self, expression: Expression, context: Context) -> Embedding:
        """Return the components, and with `batch_key` also Harmony's correction of them."""
        design, baselines = self._design(expression, context), None
        batches, allowed = self._batches(expression), self._allowed(expression, context)
        own = self._own_genes(expression, context)
        if own is not None and not (own & allowed).any():
            raise InputError("None of the genes that were asked for is left to embed.")
        eligible = allowed if own is None else allowed & own
        if expression.values == "traits":  # they have no depth
            return _spread(
                super().embed(expression.of_genes(np.flatnonzero(eligible)), context), eligible
            )
        with context.progress("Preprocessing", 3) as advance:
            if design is None:
                usable = _normalised(expression, allowed)
            else:
                usable, baselines = over_baselines(expression, allowed, design, context)
            if own is None:
                variable = variable_genes(usable, self.n_top_genes)
            else:
                variable = own[allowed] & (usable.moments.std > 0)
            width = self._width(int(variable.sum()), expression.n_cells)
            chosen, weights = usable.of_genes(np.flatnonzero(variable)), cell_weights(usable.depth)
            advance()
            axes = principal_axes(chosen, weights, width)
            advance()
            scores = axes.place(chosen)
            advance()
        methods = [
            f"Principal components were computed from {variable.sum():,} "
            f"{'variable' if own is None else 'chosen'} genes, with cells weighted by their depth"
            f"{' and the directions of depth projected out' * bool(axes.removed.size)}."
        ]
        if n_left_out := np.count_nonzero(~allowed):
            methods.append(f"{n_left_out:,} technical or excluded genes were left out of them.")
        if design is not None:
            methods.append(design.sentence)
            context.note(design.sentence)
        table, dims = None, list(range(min(self.n_dims or 0, scores.shape[1])))
        if self.n_dims is None:
            table = self._dimensions(axes, chosen, scores, weights, context)
            dims = np.flatnonzero(table["kept"]).tolist()
            context.note(f"{len(dims)} of {len(table)} principal components stand above noise.")
            methods.append(f"{len(dims)} components stood above noise.")
        if batches is not None:
            methods.append(f"Harmony merged the batches in {self.batch_key}.")
        loadings = np.zeros((len(variable), scores.shape[1]))
        loadings[variable] = axes.loadings
        embedding = Embedding(
            scores,
            dims,
            loadings,
            variable=variable,
            corrected=None if batches is None else harmonize(scores, batches, context),
            dimensions=table,
            weights=weights,
            extra_dims=_EXTRA_DIMS if self.n_dims is None else None,
            refiner="paretope:mixture"
            if self.straighten and expression.values == "counts"
            else None,
            methods=" ".join(methods),
        )
        return replace(_spread(embedding, allowed), eligible=eligible, baselines=baselines)

    def relearn(self, expression: Expression, rows: Array, n_dims: int) -> Array | None:
        """Return all cells on axes of the same genes, which only the cells in `rows` decided."""
        if expression.values == "traits" or expression.variable is None:
            return None
        chosen = expression.of_genes(np.flatnonzero(expression.variable))
        return scores_by_rows(chosen, rows, cell_weights(expression.depth)[rows], n_dims)

    def _design(self, expression: Expression, context: Context) -> Design | None:
        if self.baseline_key is None:
            return None
        if expression.values == "traits":
            raise InputError("baseline_key is for the expression of genes, and these are traits.")
        if self.batch_key is not None or self.dimension_rule == "paper":
            other = "batch_key" if self.batch_key else "dimension_rule='paper'"
            raise InputError(f"baseline_key does not go with {other}. Leave out one of them.")
        return Design.of(expression.annotations, self.baseline_key, self.condition, context)

    def _allowed(self, expression: Expression, context: Context) -> Array:
        everything = np.ones(len(expression.genes), bool)
        allowed = everything if self.keep_technical else eligible_genes(expression)
        if not allowed.all():
            names = expression.spellings[-1][~allowed]
            context.note(
                f"{len(names):,} mitochondrial or other technical genes, such as "
                f"{names[0]}, are left out of the embedding. They are still tested."
            )
        if not self.exclude:
            return allowed
        # Plain names are looked up, since a pattern for thousands of them would be slow.
        excluded = everything & False
        for names in expression.spellings:
            excluded |= names.str.upper().isin([name.upper() for name in self.exclude])
        if patterns := [f"^{fnmatch.translate(name)}" for name in self.exclude if "*" in name]:
            excluded |= expression.matching(re.compile("|".join(patterns), re.IGNORECASE))
        if not excluded.any():
            raise unknown("gene in exclude", self.exclude[0], expression.spellings[-1])
        context.note(f"{excluded.sum():,} excluded genes are left out of the embedding.")
        return allowed & ~excluded

    def _own_genes(self, expression: Expression, context: Context) -> Array | None:
        own = None
        if self.mask_var is not None:
            column = expression.annotations.var(self.mask_var)
            if not column.dropna().isin([0, 1]).all():
                raise InputError(f"var[{self.mask_var!r}] must hold only True and False.")
            own = column.isin([1]).to_numpy()
        if self.genes:
            given = [pd.Index(dict.fromkeys(self.genes), dtype=object)]
            for name in given[0] if len(given[0]) <= _N_NAMED else ():
                if find_gene(expression.spellings, name) is None:
                    raise unknown("gene", name, expression.spellings[-1])
            places = match_genes(expression.spellings, given, "the list", context)
            for name in given[0][places < 0][:_N_NAMED]:
                context.note(str(unknown("gene", name, expression.spellings[-1])))
            listed = np.isin(np.arange(len(expression.genes)), places)
            own = listed if own is None else own & listed
        return own

    def _dimensions(
        self, axes: Axes, chosen: Expression, scores: Array, weights: Array, context: Context
    ) -> pd.DataFrame:
        variances, rows = axes.variances, bounded_rows(chosen.n_cells)
        if self.dimension_rule == "paper":
            return shuffled_pca(chosen, np.arange(len(chosen.genes)), variances, "paper", context)
        edges = noise_edges(axes, chosen.subset(rows), scores[rows], weights[rows], len(weights))
        # The first component that fails sets the level for all after it.
        threshold = np.pad(edges, (0, len(variances) - len(edges)), "edge")
        kept = np.logical_and.accumulate(variances > threshold)
        columns = {"variance": variances, "tested_variance": variances, "threshold": threshold}
        return pd.DataFrame({"component": np.arange(1, len(kept) + 1), **columns, "kept": kept})


def _normalised(expression: Expression, genes: Array) -> Expression:
    """Return a mask's genes, normalised among themselves if their counts can be had."""
    if (counts := Counts.of(expression, genes)) is not None:
        return counts.expression
    return expression if genes.all() else expression.of_genes(np.flatnonzero(genes))


def _spread(embedding: Embedding, genes: Array) -> Embedding:
    """Return an embedding of a mask's genes as one of all genes."""
    assert embedding.loadings is not None
    loadings, variable = np.zeros((len(genes), embedding.loadings.shape[1])), genes.copy()
    loadings[genes], variable[genes] = embedding.loadings, embedding.variable
    return replace(embedding, loadings=loadings, variable=variable, eligible=genes)
