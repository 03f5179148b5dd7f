"""Whether seeds group the cells alike."""

from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import pdist

from paretope.plugins import Context, Model
from paretope.toolkit import Array
from paretope_plugins.criteria.stability import Stability

_MAX_SHOWN = 300
_MAX_CELLS = 2000  # the distances grow with the square of this, and no further


@dataclass(frozen=True)
class UsageStability(Stability):
    """Score how tree-like the consensus is of which cells share a dominant archetype."""

    column = "usage_stability"

    def keep(self, model: Model) -> Array:
        """Return the dominant archetypes of a fixed sample of cells."""
        rows = np.random.default_rng(0).permutation(len(model.usage))[:_MAX_CELLS]
        return model.usage[rows].argmax(axis=1)

    def shown(self, runs: Array) -> Array:
        """Return some cells × seeds."""
        return runs.T[:_MAX_SHOWN]

    def score(self, runs: Array, k: int, context: Context) -> float:
        """Return the cophenetic correlation of the consensus under average linkage."""
        distances = pdist(runs.T, "hamming")
        return (
            float(cophenet(linkage(distances, "average"), distances)[0])
            if np.ptp(distances)
            else 1.0
        )
