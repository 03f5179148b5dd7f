"""The smallest simplex around the cells."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field
from scipy.optimize import minimize

from paretope.errors import InputError
from paretope.plugins import Block, Cells, Context, Optimizer, Problem, Solution, create
from paretope.toolkit import Array

_SMOOTHING = (1e-1, 1e-2, 1e-3, 1e-4)  # widths of the hinge's rounded corner, in usage


@dataclass(frozen=True)
class MinVolume(Optimizer):
    """Shrink a simplex around the cells, with a hinge penalty on those outside (SISAL's loss)."""

    contract = 1
    supports = ("weights",)
    doi = "10.1109/WHISPERS.2009.5289072"

    outside: Annotated[
        float,
        Field(gt=0, le=0.2, description="About this share of the cells may lie beyond each facet."),
    ] = 0.01

    def optimize(self, problem: Problem, context: Context) -> Solution:
        """Work in the K − 1 leading principal axes. The archetypes may lie outside the data."""
        cells, k = problem.cells, problem.n_archetypes
        if k == 1:
            return Solution(cells.mean[None])
        variances, axes = cells.principal_axes
        if (rank := np.count_nonzero(variances > 1e-12 * variances[0])) < k - 1:
            raise InputError(
                f"min_volume needs {k - 1} dimensions for {k} archetypes; the cells span {rank}."
            )
        scale, axes = np.sqrt(variances[: k - 1]), axes[:, : k - 1]
        white = Cells((cells.load() - cells.mean) @ axes / scale, cells.weights)
        inner = create(Optimizer, "paretope:active_set").optimize(
            replace(problem, cells=white, centre=white.mean), context
        )
        assert inner.positions is not None
        # Cells that miss the corners also fit the simplex's mirror image, so both are tried.
        found = [self._shrink(white, sign * inner.positions, context) for sign in (1, -1)]
        vertices = min(found, key=lambda result: result[0])[1]
        return Solution(cells.mean + vertices * scale @ axes.T)

    def _shrink(self, cells: Cells, start: Array, context: Context) -> tuple[float, Array]:
        """Return the loss and vertices, by fitting the affine map from cells to usages."""
        k = len(start)
        # Moving a facet in gains K - 1 in log volume, and costs the hinge of the cells beyond it.
        hinge = (k - 1) / (self.outside * cells.weights.sum())

        def loss(flat: Array, width: float) -> tuple[float, Array]:
            context.check()
            mapping = flat.reshape(k, k - 1)

            def penalty(block: Block) -> Array:
                usage = mapping[:-1].T @ block.values.T + mapping[-1, :, None]
                depth = np.maximum(-np.vstack([usage, 1 - usage.sum(axis=0)]), 0)
                slope = np.minimum(depth / width, 1)
                value = np.einsum("ki,ki,i", slope, depth - slope * (width / 2), block.weights)
                pull = (slope[-1] - slope[:-1]) * block.weights
                return np.append(np.vstack([(pull @ block.values).T, pull.sum(axis=1)]), value)

            sums = hinge * np.sum(cells.map(penalty), axis=0)
            gradient = sums[:-1].reshape(k, k - 1)
            gradient[:-1] -= np.linalg.inv(mapping[:-1]).T
            return sums[-1] - np.linalg.slogdet(mapping[:-1])[1], gradient.ravel()

        flat = np.linalg.inv(np.column_stack([start, np.ones(k)]))[:, :-1].ravel()
        for width in _SMOOTHING:
            result = minimize(loss, flat, (width,), "L-BFGS-B", jac=True, options={"maxiter": 300})
            flat = result.x
        mapping = flat.reshape(k, k - 1)
        return result.fun, (np.eye(k, k - 1) - mapping[-1]) @ np.linalg.inv(mapping[:-1])
