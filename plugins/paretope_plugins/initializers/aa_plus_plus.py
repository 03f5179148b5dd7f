"""AA++."""

from dataclasses import dataclass

import numpy as np

from paretope.plugins import Block, Cells, Context, Initializer
from paretope.toolkit import Array
from paretope.toolkit.sampling import Score, block_sums, draw_cells
from paretope.toolkit.usage import solve_usage, usage_solver

_N_PROPOSALS = 128


@dataclass(frozen=True)
class AAPlusPlus(Initializer):
    """Draw each archetype by the cells' squared distance from the hull of those drawn before."""

    contract = 1
    supports = ("weights",)
    doi = "10.48550/arXiv.2301.13748"

    def initialize(self, cells: Cells, n_archetypes: int, context: Context) -> Array:
        """Draw by rejection, which needs two passes over the cells instead of two an archetype."""
        rng, weights = context.rng, cells.block_totals[:, 0]
        chosen, _ = draw_cells(cells, lambda b: np.ones(len(b.values)), weights, rng.random(1))
        vertices = first = cells.take(chosen)
        # No cell is further from the hull than from its first vertex.
        shape = n_archetypes - 1, _N_PROPOSALS
        rows, bounds = _drawn(cells, lambda b: b.squared_distances(first[0]), rng.random(shape))
        points = cells.take(rows).reshape(*shape, cells.n_dims)
        for proposals, bound, own in zip(
            rows.reshape(shape), bounds.reshape(shape), points, strict=True
        ):
            context.check()
            accepted = rng.random(_N_PROPOSALS) * bound < solve_usage(own, vertices).residuals
            accepted &= ~np.isin(proposals, chosen)
            if accepted.any():
                row, vertex = proposals[accepted][:1], own[accepted][:1]
            else:
                row, _ = _drawn(cells, _distance_from_hull(vertices, chosen), rng.random(1))
                vertex = cells.take(row)
            chosen, vertices = np.append(chosen, row), np.vstack([vertices, vertex])
        return chosen


def _drawn(cells: Cells, score: Score, quantiles: Array) -> tuple[Array, Array]:
    return draw_cells(cells, score, block_sums(cells, score), quantiles.ravel())


def _distance_from_hull(vertices: Array, chosen: Array) -> Score:
    solve = usage_solver(vertices, vertices.shape[1])

    def score(block: Block) -> Array:
        distances = solve(block.values).residuals + 1e-200  # for when all cells are in the hull
        distances[np.isin(np.arange(block.rows.start, block.rows.stop), chosen)] = 0
        return distances

    return score
