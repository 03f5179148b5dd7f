"""Principal convex hull analysis."""

from dataclasses import dataclass

import numpy as np

from paretope.toolkit import Array
from paretope.toolkit.jit import kernel
from paretope_plugins.optimizers.alternating import Alternating


@dataclass(frozen=True)
class Pcha(Alternating):
    """Alternate projected gradient steps with adaptive step sizes."""

    doi = "10.1016/j.neucom.2011.06.033"

    def improve(self, vertices: Array, targets: Array, shares: Array, n_steps: int) -> None:
        """Step against the gradient, clip at zero and rescale to a unit sum."""
        _descend(vertices @ vertices.T, targets @ vertices.T, shares, 2 * n_steps)


@kernel
def _descend(gram: Array, products: Array, shares: Array, n_steps: int) -> None:
    size = len(gram)
    gradient, trial, trial_gradient = np.empty(size), np.empty(size), np.empty(size)
    first_rate = 1e-300
    for i in range(size):
        first_rate += gram[i, i] / size
    first_rate = 1 / first_rate
    for row in range(len(shares)):
        for i in range(size):
            trial[i] = shares[row, i]
        loss, rate, level = np.inf, first_rate / 1.2, 0.0
        for _ in range(n_steps + 1):
            trial_loss = trial_level = 0.0
            for i in range(size):
                value = -products[row, i]
                for j in range(size):
                    value += gram[i, j] * trial[j]
                trial_gradient[i] = value
                trial_level += value * trial[i]
                trial_loss += (value - products[row, i]) * trial[i]
            if trial_loss <= loss:
                loss, level, rate = trial_loss, trial_level, 1.2 * rate
                for i in range(size):
                    shares[row, i], gradient[i] = trial[i], trial_gradient[i]
            else:
                rate /= 2
            # Less its mean, the gradient is that of the loss of the rescaled shares.
            mass = 0.0
            for i in range(size):
                trial[i] = max(shares[row, i] - rate * (gradient[i] - level), 0.0)
                mass += trial[i]
            for i in range(size):
                trial[i] /= mass
