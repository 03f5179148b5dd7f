"""Mapping by a univariate linear model."""

from dataclasses import dataclass

import numpy as np

from paretope.errors import InputError
from paretope.plugins import Context, Expression, ExpressionBlock, Mapper, Published, Subject
from paretope.toolkit import Array
from paretope.toolkit.genes import MinCounts, match_genes, spellings
from paretope.toolkit.jit import kernel
from paretope.toolkit.lanes import WIDTH, load, padded, repeat, store
from paretope.toolkit.profiles import profile_table
from paretope.toolkit.stats import t_of_correlation
from paretope.toolkit.usage_kernels import lane_matrix


@dataclass(frozen=True)
class UlmMapper(Mapper):
    """Score each cell by the t value of regressing its log expression on an archetype's profile."""

    contract = 1
    supports = ("profiles",)
    returns = "scores"
    doi = "10.1093/bioadv/vbac016"

    min_counts: MinCounts = 5

    def map(self, reference: Subject | Published, target: Expression, context: Context) -> Array:
        """Return decoupler's t values, from one sparse product."""
        table = profile_table(reference, context)
        places = match_genes(
            spellings(reference, table.columns), target.spellings, "the target", context
        )
        # Like decoupler, skip the genes that the target never has.
        n_entries = target.sum(lambda block: np.bincount(_genes_of(block), minlength=len(places)))
        shared = np.flatnonzero((places >= 0) & (n_entries > 0))
        if (n_genes := len(shared)) < 3:
            raise InputError(f"Only {n_genes} of the shared genes are detected in the target.")
        profiles = table.to_numpy().T[places[shared]]
        profiles = profiles - profiles.mean(axis=0)
        lengths, lanes = np.linalg.norm(profiles, axis=0), padded(profiles)
        whole, enough = target.whole, min(self.min_counts, n_genes)

        def t_values(block: ExpressionBlock) -> Array:
            raw = block.raw
            products, sums = _products(block.log.data, raw.data, raw.indices, raw.indptr, lanes)
            total, squares, counts, detected = sums.T
            spread = squares - total**2 / n_genes
            usable = ((counts if whole else detected) >= enough) & (spread > 1e-12 * squares)
            with np.errstate(divide="ignore", invalid="ignore"):
                scale = np.outer(np.sqrt(np.where(usable, spread, np.nan)), lengths)
                return t_of_correlation(products[:, : len(lengths)] / scale, n_genes)

        return target.of_genes(shared).stack(t_values)


def _genes_of(block: ExpressionBlock) -> Array:
    raw = block.raw
    return raw.indices if raw.data.all() else raw.indices[raw.data != 0]


@kernel
def _products(
    log: Array, raw: Array, genes: Array, starts: Array, profiles: Array
) -> tuple[Array, Array]:
    """Return cells × profiles products, and each cell's sum, squares, counts and detected genes."""
    products, sums = lane_matrix(len(starts) - 1, profiles.shape[1]), np.empty((len(starts) - 1, 4))
    for cell in range(len(sums)):
        for lane in range(0, profiles.shape[1], WIDTH):
            product, total, squares, counts, detected = repeat(0.0), 0.0, 0.0, 0.0, 0
            for entry in range(starts[cell], starts[cell + 1]):
                value = log[entry]
                product += load(profiles, genes[entry], lane) * value
                total, squares = total + value, squares + value * value
                counts, detected = counts + raw[entry], detected + (value != 0)
            store(products, cell, lane, product)
            sums[cell, 0], sums[cell, 1], sums[cell, 2] = total, squares, counts
            sums[cell, 3] = detected
    return products, sums
