"""Mapping by a univariate linear model."""

from dataclasses import dataclass

import numpy as np

from paretope.errors import InputError
from paretope.plugins import Context, Expression, ExpressionBlock, Mapper, Published, Subject
from paretope.toolkit import Array
from paretope.toolkit.genes import MinCounts, match_genes, shared_counts, spellings
from paretope.toolkit.profiles import profile_table
from paretope.toolkit.stats import t_of_correlation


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
        shared = np.flatnonzero(
            (places >= 0) & np.any(target.moments, axis=0)
        )  # like decoupler, skip empty genes
        if len(shared) < 3:
            raise InputError(f"Only {len(shared)} of the shared genes are detected in the target.")
        profiles = table.to_numpy().T[places[shared]]
        profiles = np.ascontiguousarray(profiles - profiles.mean(axis=0))
        lengths, n_genes = np.linalg.norm(profiles, axis=0), len(shared)

        def t_values(block: ExpressionBlock) -> Array:
            log, counts = block.log[:, shared], shared_counts(target, block, shared)
            squares = log.power(2).sum(axis=1)
            spread = squares - log.sum(axis=1) ** 2 / n_genes
            usable = (counts >= min(self.min_counts, n_genes)) & (spread > 1e-12 * squares)
            with np.errstate(divide="ignore", invalid="ignore"):
                r = log @ profiles / np.outer(np.sqrt(np.where(usable, spread, np.nan)), lengths)
                return t_of_correlation(r, n_genes)

        return target.stack(t_values)
