"""AA++."""

from dataclasses import dataclass

import numpy as np

from paretope.plugins import Cells, Context, Initializer
from paretope.toolkit import Array
from paretope.toolkit.sampling import draw
from paretope.toolkit.usage import solve_usage

_N_PROPOSALS = 128


@dataclass(frozen=True)
class AAPlusPlus(Initializer):
    """Draw each archetype by the cells' squared distance from the hull of those drawn before."""

    contract = 1
    supports = ("weights",)
    doi = "10.48550/arXiv.2301.13748"

    def initialize(self, cells: Cells, n_archetypes: int, context: Context) -> Array:
        """Draw by rejection, which needs one pass over the cells instead of one an archetype."""
        rng = context.rng
        chosen = draw(np.cumsum(cells.weights), rng.random(1))
        # No cell is further from the hull than from its first vertex.
        bounds = cells.squared_distances(cells.take(chosen)[0])
        cumulative = np.cumsum(bounds * cells.weights)
        while len(chosen) < n_archetypes:
            context.check()
            vertices = cells.take(chosen)
            proposals = draw(cumulative, rng.random(_N_PROPOSALS))
            distances = solve_usage(cells.take(proposals), vertices).residuals
            accepted = proposals[rng.random(_N_PROPOSALS) * bounds[proposals] < distances]
            if len(accepted) == 0:
                masses = solve_usage(cells, vertices).residuals * cells.weights
                masses += np.finfo(float).tiny  # lets a cell be drawn when all are in the hull
                masses[chosen] = 0
                accepted = draw(np.cumsum(masses), rng.random(1))
            chosen = np.append(chosen, accepted[0])
        return chosen
