"""The t-ratio of Pareto task inference."""

import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.spatial import ConvexHull

from paretope.plugins import Cells, Context, Criterion, Sweep, Verdict
from paretope.toolkit import Array

_MAX_ARCHETYPES = 7  # an exact hull in more than six dimensions takes minutes


@dataclass(frozen=True)
class TRatio(Criterion):
    """Rule out each K whose simplex fills the cells' hull no better than in shuffled data."""

    contract = 1
    doi = "10.1038/nmeth.3254"

    n_shuffles: Annotated[
        int,
        Field(
            ge=1,
            description="The data is shuffled this many times. With 99 shuffles, the least "
            "possible p-value is 0.01.",
        ),
    ] = 99
    max_cells: Annotated[
        int,
        Field(ge=20, description="Larger data is tested on a random sample of this many cells."),
    ] = 1000
    alpha: Annotated[
        float,
        Field(
            gt=0,
            lt=1,
            description="A number of archetypes whose p-value is above this is ruled out.",
        ),
    ] = 0.05

    def evaluate(self, sweep: Sweep, context: Context) -> Verdict:
        """Test K from 3 to 7 on the K − 1 leading principal axes; other K get no p-value."""
        size = min(len(sweep.cells), self.max_cells)
        sample = sweep.cells.subset(
            np.sort(context.rng.choice(len(sweep.cells), size, replace=False))
        )
        # On principal axes, a shuffle keeps the covariance and removes only the shape.
        variances, axes = sample.principal_axes
        values = (sample.load() - sample.mean) @ axes[:, variances > 1e-12 * variances[0]]
        table = pd.DataFrame(np.nan, list(sweep.models), ["t_ratio", "t_ratio_p"])
        for k in table.index:
            if not 3 <= k <= min(_MAX_ARCHETYPES, values.shape[1] + 1):
                continue

            def ratio(shuffle: int, context: Context, k: int = k) -> float:
                points = values[:, : k - 1]
                points = context.rng.permuted(points, axis=0) if shuffle else points
                return _t_ratio(points, sweep.refit(Cells(points), k, context).positions)

            observed, *null = context.map(ratio, range(self.n_shuffles + 1), f"t-ratio, K = {k}")
            table.loc[k] = observed, (1 + sum(each >= observed for each in null)) / (1 + len(null))
        if table.index.max() > _MAX_ARCHETYPES:
            context.note(f"The t-ratio is not computed above {_MAX_ARCHETYPES} archetypes.")
        failed = tuple(table.index[table["t_ratio_p"] > self.alpha].tolist())
        reason = f"the t-ratio is not significant at K = {', '.join(map(str, failed))}"
        return Verdict(table, ruled_out=failed, reason=reason if failed else "")


def _t_ratio(points: Array, positions: Array) -> float:
    """Return the simplex's volume over that of the points' hull, in the simplex's own span."""
    edges = positions[1:] - positions[0]
    if np.linalg.matrix_rank(edges) < len(edges):
        return 0.0
    # In barycentric coordinates the simplex has volume 1 / (K - 1)!.
    coordinates = (points - positions[0]) @ np.linalg.pinv(edges)
    return 1 / math.factorial(len(edges)) / ConvexHull(coordinates, qhull_options="QJ").volume
