"""Stability under resampling."""

from dataclasses import dataclass
from itertools import product
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.spatial.distance import cdist

from paretope.plugins import Context, Criterion, Sweep, Verdict
from paretope.toolkit import Array
from paretope.toolkit.matching import archetype_names, pair_up


@dataclass(frozen=True)
class Bootstrap(Criterion):
    """Refit resampled cells, and rule out each K whose archetypes wander."""

    contract = 1
    doi = "10.1038/s44320-026-00209-6"

    n_replicates: Annotated[
        int,
        Field(
            ge=2,
            description="The cells are resampled this many times for each number of archetypes.",
        ),
    ] = 50
    max_instability: Annotated[
        float,
        Field(
            gt=0,
            description="An archetype may move between resamples by this share of the distance to "
            "the nearest other archetype.",
        ),
    ] = 0.25

    def evaluate(self, sweep: Sweep, context: Context) -> Verdict:
        """Give each replicate the reference's search, and match it by the Hungarian method."""
        cells = sweep.cells

        def replicate(k: int, context: Context) -> Array:
            copies = np.bincount(
                context.rng.integers(len(cells), size=len(cells)), minlength=len(cells)
            )
            positions = sweep.refit(cells.reweighted(copies * cells.weights), k, context).positions
            return positions[pair_up(cdist(sweep.models[k].positions, positions))]

        found = context.map(
            replicate, np.repeat(list(sweep.models), self.n_replicates).tolist(), "Bootstrap"
        )
        spreads, ellipsoids = [], []
        for place, (k, model) in enumerate(sweep.models.items()):
            replicates = np.stack(
                found[place * self.n_replicates : (place + 1) * self.n_replicates]
            )
            centres = replicates.mean(axis=0)
            covariances = np.einsum("tki,tkj->kij", *[replicates - centres] * 2) / self.n_replicates
            wander = np.trace(covariances, axis1=1, axis2=2)
            gaps = cdist(model.positions, model.positions) + np.diag(np.full(k, np.inf))
            instability = np.sqrt(wander) / np.maximum(gaps.min(axis=1), np.finfo(float).eps)
            names = archetype_names(k)
            spreads.append(
                pd.DataFrame(
                    {
                        "n_archetypes": k,
                        "archetype": names,
                        "variance": wander / cells.n_dims,
                        "instability": instability,
                    }
                )
            )
            index = pd.DataFrame(
                product([k], names, range(cells.n_dims)),
                columns=["n_archetypes", "archetype", "dim"],
            )
            rows = pd.DataFrame(covariances.reshape(-1, cells.n_dims)).add_prefix("covariance_")
            ellipsoids.append(index.assign(centre=centres.ravel()).join(rows))
        per_archetype = pd.concat(spreads, ignore_index=True)
        table = per_archetype.groupby("n_archetypes").agg(
            bootstrap_variance=("variance", "mean"), bootstrap_instability=("instability", "max")
        )
        unstable = tuple(
            table.index[table["bootstrap_instability"] > self.max_instability].tolist()
        )
        return Verdict(
            table,
            ruled_out=unstable,
            reason=f"resampling moves the archetypes at K = {', '.join(map(str, unstable))}"
            if unstable
            else "",
            details={
                "bootstrap": per_archetype,
                "ellipsoids": pd.concat(ellipsoids, ignore_index=True),
            },
        )
