"""Usages that are true mixtures of counts. `docs/methods.md` describes them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse

from paretope.plugins import Context, Optimizer, Problem, Solution, create
from paretope.toolkit import Array
from paretope.toolkit.counts import Counts, eligible_genes, pure_profiles, stack_counts
from paretope.toolkit.sampling import bounded_rows
from paretope.toolkit.usage import solve_usage
from paretope_plugins.optimizers.mixture.programs import Programs, learn_programs


@dataclass(frozen=True)
class Mixture(Optimizer):
    """Take the polytope's usages on to those under which each cell's counts are likeliest."""

    contract = 1
    supports = ("counts", "weights", "delta")

    max_rounds: Annotated[
        int, Field(ge=1, description="The gene programs are improved at most this many times.")
    ] = 8

    def optimize(self, problem: Problem, context: Context) -> Solution:
        """Learn programs on a sample, then give each cell its usages from its own counts."""
        expression, positions = problem.counts, problem.initial
        assert expression is not None
        solution = Solution(positions)
        if positions is None:
            solution = create(Optimizer, "paretope:active_set").optimize(problem, context)
            positions = solution.positions
        assert positions is not None
        rows, eligible = bounded_rows(expression.n_cells), eligible_genes(expression)
        sample = Counts.of(expression.subset(rows).loaded(), np.ones(len(eligible), bool))
        if sample is None or len(positions) == 1:
            return solution
        counts, start = sample.load(), solve_usage(problem.cells.take(rows), positions).usage
        own = counts if eligible.all() else counts[:, eligible]
        learned = learn_programs(own, start, self.max_rounds, context)
        # Genes that are left out still get their place in the programs, but have no say.
        shares, weights = pure_profiles(counts, start), np.zeros(len(eligible))
        shares[eligible], weights[eligible] = learned.shares, learned.gene_weights
        others = shares[~eligible].sum(axis=0)
        shares[~eligible] /= 1 - others
        programs = learned._replace(shares=shares, gene_weights=weights)
        if (usage := stack_counts(expression, programs.usage)) is None:
            return solution
        state = {**programs._asdict(), "positions": positions}
        return replace(
            solution,
            usage=usage,
            programs=self.decode(state, np.eye(len(positions))),
            state=state,
        )

    def place(self, state: Mapping[str, Array], coordinates: Array) -> Array:
        """Return the polytope's usages, which are the closest that coordinates alone can give."""
        return solve_usage(coordinates, state["positions"]).usage

    def encode(self, state: Mapping[str, Array], counts: sparse.csr_array) -> Array:
        """Return the usages of any cells."""
        return Programs(*(state[name] for name in Programs._fields)).usage(counts)

    def restrict(self, state: Mapping[str, Array], measured: Array) -> Mapping[str, Array] | None:
        """Give the other genes no weight, provided that enough are left to tell the usages."""
        weights = state["gene_weights"] * measured
        enough = np.count_nonzero(weights) >= len(state["sizes"])
        return {**state, "gene_weights": weights} if enough else None

    def decode(self, state: Mapping[str, Array], usage: Array) -> Array:
        """Return each gene's expected share of the cells' counts."""
        expected = (usage * state["sizes"]) @ state["shares"].T
        return expected / expected.sum(axis=1, keepdims=True)
