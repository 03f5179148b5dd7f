"""Frank-Wolfe."""

from dataclasses import dataclass

import numpy as np

from paretope.toolkit import Array
from paretope.toolkit.jit import kernel
from paretope_plugins.optimizers.alternating import Alternating


@dataclass(frozen=True)
class FrankWolfe(Alternating):
    """Alternate steps toward the vertex that the gradient favours."""

    doi = "10.1038/s44320-026-00209-6"

    def improve(self, vertices: Array, targets: Array, shares: Array, n_steps: int) -> None:
        """Take pairwise steps: from the worst vertex in use, with an exact line search."""
        _step_to_vertices(vertices @ vertices.T, targets @ vertices.T, shares, n_steps)


@kernel
def _step_to_vertices(gram: Array, products: Array, shares: Array, n_steps: int) -> None:
    size = len(gram)
    gradient = np.empty(size)
    for row in range(len(shares)):
        for i in range(size):
            value = -products[row, i]
            for j in range(size):
                value += gram[i, j] * shares[row, j]
            gradient[i] = value
        for _ in range(n_steps):
            best, worst, lowest, highest = 0, 0, np.inf, -np.inf
            for i in range(size):
                if gradient[i] < lowest:
                    best, lowest = i, gradient[i]
                in_use = gradient[i] if shares[row, i] > 0 else -np.inf
                if in_use > highest:
                    worst, highest = i, in_use
            curvature = gram[best, best] + gram[worst, worst] - 2 * gram[best, worst]
            if highest - lowest < 1e-12 or curvature <= 0:
                break
            step = min((highest - lowest) / curvature, shares[row, worst])
            shares[row, best] += step
            shares[row, worst] -= step
            for i in range(size):
                gradient[i] += step * (gram[best, i] - gram[worst, i])
