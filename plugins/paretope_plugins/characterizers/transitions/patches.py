"""Patches of cells with similar usages, which are the units that a flow is tested on."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans, vq

from paretope.toolkit import Array
from paretope.toolkit.stats import t_p_value

_PATCHES_PER_ARCHETYPE, _CELLS_PER_PATCH, _MAX_CLUSTERED = 12, 15, 5000
_MIN_PATCHES = 2  # effective ones, for a test


@dataclass(frozen=True)
class Changes:
    """How the usages change in one step, summed over each random part of each patch."""

    net: Array
    """This is the change that is put down to direction, as patches × parts × K."""
    gross: Array
    """This is the sum of the absolute changes, as patches × K."""
    inflation: float
    """Steps that depend on each other vary together this many times as much as a patch shows."""
    doubts: tuple[Array | float, ...] = (0.0,)
    """Each of these is a share of `net` that a walk without direction might still explain."""


def patches_of(usage: Array, rng: np.random.Generator) -> sparse.csc_array:
    """Return a patches × cells matrix of ones."""
    n = min(_PATCHES_PER_ARCHETYPE * usage.shape[1], len(usage) // _CELLS_PER_PATCH)
    some = rng.choice(len(usage), min(len(usage), _MAX_CLUSTERED), replace=False)
    centres = kmeans(usage[some], n, iter=3, rng=rng)[0]
    labels = [vq(part, centres)[0] for part in np.array_split(usage, len(usage) // 50_000 + 1)]
    return sparse.csc_array(
        (np.ones(len(usage)), np.concatenate(labels), np.arange(len(usage) + 1))
    )


def p_values(changes: Changes, archetypes: Array, weights: Array) -> Array:
    """Test weighted sums of the changes against zero, and against each of the doubts.

    `archetypes` is terms × tests, and `weights` is patches × terms × tests.
    """
    gross = np.sum(np.abs(weights) * changes.gross[:, archetypes], axis=1)
    n_parts, t_values = changes.net.shape[1], []
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = gross / gross.sum(axis=0)
        n = 1 / np.sum(shares**2, axis=0)
        df = np.where(n >= _MIN_PATCHES, n - 1, np.nan)
        for doubt in changes.doubts:
            parts = np.einsum("pat,psat->pst", weights, (changes.net - doubt)[..., archetypes])
            total = parts.sum(axis=(0, 1))
            variance = np.sum((parts.sum(axis=1) - shares * total) ** 2, axis=0) * n / df
            # Within patches, parts differ only by what the cells do not have in common.
            independent = parts.var(axis=1).sum(axis=0) * n_parts**2 / max(n_parts - 1, 1)
            variance += (changes.inflation - 1) * np.maximum(variance - independent, 0)
            # Without the floor, the rounding errors of a balanced matrix would be tested.
            t_values.append(total / (np.sqrt(variance) + 1e-6 * gross.sum(axis=0)))
    return t_p_value(np.clip(0, np.min(t_values, axis=0), np.max(t_values, axis=0)), df)
