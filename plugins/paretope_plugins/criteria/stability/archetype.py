"""Whether seeds find the same archetypes."""

from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from paretope.plugins import Context, Model
from paretope.toolkit import Array
from paretope_plugins.criteria.stability import Stability


@dataclass(frozen=True)
class ArchetypeStability(Stability):
    """Score how cleanly the archetypes of all seeds fall into K groups."""

    column = "archetype_stability"

    def keep(self, model: Model) -> Array:
        """Return the gene programs, or the positions of a fit that has none."""
        return model.positions if model.programs is None else model.programs

    def shown(self, runs: Array) -> Array:
        """Return all seeds' archetypes on their leading axes, of which there are few."""
        pooled = runs.reshape(-1, runs.shape[2])
        left, lengths, _ = np.linalg.svd(pooled - pooled.mean(axis=0), full_matrices=False)
        return (left * lengths)[:, : 3 * runs.shape[1]]

    def score(self, runs: Array, k: int, context: Context) -> float:
        """Return the mean silhouette after k-means."""
        pooled = runs.reshape(-1, runs.shape[2])
        groups = KMeans(k, n_init=10, random_state=int(context.rng.integers(2**31))).fit_predict(
            pooled
        )
        return float(silhouette_score(pooled, groups))
