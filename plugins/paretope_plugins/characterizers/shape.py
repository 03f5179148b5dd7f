"""Whether the polytope is real.

Archetypes can be fitted to anything, and the t-ratio is significant for clusters and curves as
well. The thresholds were set on simulations; `docs/methods.md` has the rule and its accuracy.
"""

import warnings
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.vq import kmeans2
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree
from scipy.spatial.distance import cdist

from paretope.errors import InputError
from paretope.plugins import Cells, Characterizer, Context, Criterion, Findings, Subject, create
from paretope.toolkit import Array

_MIN_CELLS, _MAX_CELLS = 50, 5000
_VERDICTS = {
    "polytope": "The cells fill a polytope, so the archetypes describe a continuum.",
    "clusters": "The cells form separate clusters, so archetypes mark types, not a continuum.",
    "curve": "The cells follow a curve, so archetypes between its ends mark bends, not extremes.",
    "none": "The cells form a cloud without corners, so archetypes of it may mean nothing.",
}
_MEANINGS = {
    "valley": "density between the most separate groups, against that within; low for clusters",
    "side_links": "share of cells between groups that a chain does not link; low for a curve",
    "bend": "share of the variance off a straight line that the chain explains; high for a curve",
    "corners": "mean skew toward each archetype, away from the opposite facet; high for a polytope",
    "tails": "90% range over 50% range of the main axis; 2.44 if normal, low for a segment",
}


@dataclass(frozen=True)
class Shape(Characterizer):
    """Tell a filled polytope from separate clusters, a curve, and no structure."""

    contract = 1

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return one row for each piece of evidence; `shape` holds the verdict."""
        context.check()
        basis = subject.basis
        if len(basis.cells) < _MIN_CELLS or basis.sample.cells.total == 0:
            raise InputError(
                f"shape needs at least {_MIN_CELLS} cells that differ; got {len(basis.cells)}."
            )
        # The cloud is judged by the corners that replicate, and not by those that were asked for.
        judge: Any = create(Criterion, "paretope:replication")
        positions = judge.finest(basis, context)
        k = 1 if positions is None else len(positions)
        rows = np.sort(context.rng.permutation(len(basis.sample.cells))[:_MAX_CELLS])
        sample = Cells(basis.sample.cells.take(rows)[:, basis.dims(3 if k == 1 else k)])
        points = (sample.load() - sample.mean) @ sample.principal_axes[1][:, : max(k - 1, 2)]
        side_links, bend = _chain(points, context.rng)
        low, first, third, high = np.quantile(points[:, 0], [0.05, 0.25, 0.75, 0.95])
        scores = {
            "valley": _valley(points, context.rng),
            "side_links": side_links,
            "bend": bend,
            "corners": 0.0 if k < 3 else _corners(sample.load(), positions),
            "tails": (high - low) / max(third - first, 1e-9 * np.ptp(points[:, 0])),
        }
        error = 1 / np.sqrt(len(points))
        limits = {
            "valley": 0.35 - 2.5 * error,
            # A curve that doubles back has side links, but its cells pile up toward both ends.
            "side_links": 0.25 if scores["tails"] < 1.5 else 0.09,
            "bend": 0.4,
            "corners": max(0.06, 2 * error),
            "tails": 2.3 - 5 * error,
        }
        below = {name: scores[name] < limits[name] for name in scores}
        if below["valley"]:
            shape = "clusters"
        elif below["side_links"] and not below["bend"]:
            shape = "curve"
        elif not below["corners"] or (k == 2 and below["tails"]):
            shape = "polytope"
        else:
            shape = "curve" if below["side_links"] and below["tails"] else "none"
        context.note(_VERDICTS[shape])
        table = pd.DataFrame({"score": scores, "threshold": limits, "meaning": _MEANINGS})
        table = table.rename_axis("feature").reset_index().assign(shape=shape)
        table.insert(0, "archetype", None)
        return Findings(table)


def _prototypes(points: Array, n: int, rng: np.random.Generator) -> Array:
    """Return k-means centres, without those that hold only a few outliers."""
    with warnings.catch_warnings(action="ignore"):  # scipy warns of the empty groups dropped below
        n = min(n, len(np.unique(points, axis=0)))
        runs = [kmeans2(points, n, iter=20, minit="++", rng=rng) for _ in range(5)]
    centres, groups = min(runs, key=lambda run: np.square(points - run[0][run[1]]).sum())
    return centres[np.bincount(groups, minlength=n) >= 0.01 * len(points)]


def _valley(points: Array, rng: np.random.Generator) -> float:
    """Return the density at the best bridge across the widest gap, against that on its banks."""
    centres = _prototypes(points, int(np.clip(len(points) // 50, 4, 12)), rng)
    groups = cdist(points, centres).argmin(axis=1)
    bridges = np.zeros((len(centres), len(centres)))
    for i, j in combinations(range(len(centres)), 2):
        axis = centres[j] - centres[i]
        along = (points[(groups == i) | (groups == j)] - centres[i]) @ axis / (axis @ axis)
        bank, middle, other = (np.count_nonzero(np.abs(along - at) < 1 / 6) for at in (0, 0.5, 1))
        bridges[i, j] = middle / max(np.sqrt(bank * other), 1)
    shares = np.bincount(groups, minlength=len(centres)) / len(points)
    for level in np.unique(bridges):
        parts = connected_components(bridges > level, directed=False)[1]
        if np.bincount(parts, shares).max() < 0.95:
            return float(level)
    return 0.0


def _chain(points: Array, rng: np.random.Generator) -> tuple[float, float]:
    """Link a few centres by their shortest tree, and say how well it stands for the cells."""
    centres = _prototypes(points, 7, rng)
    if len(centres) < 3 or points.shape[1] < 2:
        return 0.0, 0.0
    linked = minimum_spanning_tree(cdist(centres, centres)).toarray() > 0
    nearest, second = cdist(points, centres).argsort(axis=1)[:, :2].T
    side_links = 1 - (linked | linked.T)[nearest, second].mean()
    # Cells are measured across the link between their two centres, so the ends cost nothing.
    start, axis = points - centres[nearest], centres[second] - centres[nearest]
    across = np.sum(start**2, axis=1) - np.sum(start * axis, axis=1) ** 2 / np.sum(axis**2, axis=1)
    off_line = np.sum(points[:, 1:] ** 2)
    return side_links, 1 - across.sum() / off_line if off_line > 1e-9 * np.sum(points**2) else 0.0


def _corners(points: Array, positions: Array) -> float:
    """Return the mean quantile skew of the barycentric coordinates, which are not clipped."""
    centre = positions.mean(axis=0)
    coordinates = (points - centre) @ np.linalg.pinv(positions - centre, rtol=1e-6)
    low, median, high = np.quantile(coordinates, [0.05, 0.5, 0.95], axis=0)
    return float(np.mean((high + low - 2 * median) / np.maximum(high - low, 1e-12)))
