"""Cutler and Breiman's original algorithm."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.optimize import nnls

from paretope.toolkit import Array
from paretope_plugins.optimizers.alternating import Alternating


@dataclass(frozen=True)
class Rnnls(Alternating):
    """Alternate non-negative least squares, with a penalty row for the unit sum. Slow."""

    doi = "10.1080/00401706.1994.10485840"

    penalty: Annotated[
        float,
        Field(
            gt=0,
            description="This weight, in units of the cells' radius, makes each mixture sum to "
            "one.",
        ),
    ] = 200.0

    def improve(self, vertices: Array, targets: Array, shares: Array, n_steps: int) -> None:
        """Solve each row anew; `n_steps` is not needed."""
        # The QR factors shrink each cell's system to one row a vertex.
        basis, system = np.linalg.qr(np.vstack([vertices.T, np.full(len(vertices), self.penalty)]))
        for row, side in enumerate(targets @ basis[:-1] + self.penalty * basis[-1]):
            shares[row] = nnls(system, side, maxiter=100 * len(vertices))[0]
        shares /= shares.sum(axis=1, keepdims=True)
