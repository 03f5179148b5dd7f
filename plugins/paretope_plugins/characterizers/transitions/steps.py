"""The change of usage along a transition matrix or a pseudotime, without mere drift."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from paretope.errors import InputError
from paretope.plugins import Context, Subject
from paretope.toolkit import Array
from paretope.toolkit.neighbours import nearest_others
from paretope_plugins.characterizers.transitions.patches import Changes

_N_STAGES = 128  # of equally many cells, which stand for the pseudotime's ranks
_REACH = 0.25  # a step's usual length along a pseudotime, where archetypes lie √2 apart
# With these factors on the variance, errors that neighbours share are seldom taken for a flow.
_SHARED_TIME, _SHARED_STEPS = 2.5, 1.4
_N_PARTS = 8  # of each patch
_MARGIN = 0.3  # the share by which the drift may be misjudged
_MIN_MUTUAL = 0.05  # with fewer edges that go both ways, they are not those of nearest neighbours
_MAX_SAMPLED, _MAX_DIMS, _MAX_NEAREST = 5000, 8, 200


class Edges(NamedTuple):
    """Some cells' edges, and the chance that a step takes each."""

    starts: Array
    ends: Array
    chances: Array


def along_pseudotime(usage: Array, patches: sparse.csc_array, time: Array) -> Changes:
    """Step from the earlier to the later cell of every pair, weighted by how near they are."""
    known, n_patches = np.flatnonzero(np.isfinite(time)), patches.shape[0]
    bounds = np.quantile(time[known], np.linspace(0, 1, _N_STAGES), method="lower")
    places = patches.indices[known] * _N_STAGES + np.searchsorted(bounds, time[known])
    stages = sparse.coo_array(
        (np.ones(len(known)), (places, known)), (n_patches * _N_STAGES, len(time))
    )
    counts = stages.sum(axis=1).reshape(n_patches, _N_STAGES)
    sums = (stages @ usage).reshape(n_patches, _N_STAGES, -1)
    sizes = counts.sum(axis=1)
    centres = sums.sum(axis=1) / sizes.clip(min=1)[:, None]
    offsets = centres[:, None] - centres
    nearness = np.exp(-0.5 * np.sum(offsets**2, axis=2) / _REACH**2)
    around = (nearness @ sizes).clip(min=1)
    nearness /= np.sqrt(np.outer(around, around))  # so that each cell takes about one step
    # This counts each patch's cells before a stage, less those after it.
    lead = 2 * counts.cumsum(axis=1) - counts - sizes[:, None]
    halves = np.einsum("qs,psk->pqk", lead, sums)
    net = np.einsum("pq,pqk->pk", nearness, halves + halves.transpose(1, 0, 2))
    untied = np.outer(sizes, sizes) - counts @ counts.T
    gross = np.einsum("pq,pqk->pk", nearness * untied, np.abs(offsets))
    # A patch holds half of each of its steps, which hides three quarters of the variance.
    return Changes(net[:, None], gross, inflation=4 * _SHARED_TIME)


def along_matrix(
    subject: Subject,
    patches: sparse.csc_array,
    blocks: Callable[[], Iterator[Edges]],
    whole_neighbourhoods: bool,
    context: Context,
) -> Changes:
    """Take one step from every cell, and subtract the drift of a plain walk on the same edges.

    With `whole_neighbourhoods`, it is known that direction had no say in which edges there are.
    """
    usage, (n_patches, n) = subject.usage, patches.shape
    parts = patches.indices * _N_PARTS + context.rng.integers(_N_PARTS, size=n)
    leaving, arriving, mutual = _degrees(blocks(), n)
    whole_neighbourhoods |= np.ptp(leaving) == 0 and mutual > _MIN_MUTUAL
    net, drift, gross = np.zeros((3, n_patches * _N_PARTS, usage.shape[1]))
    surplus, between = np.zeros((2, n)), np.zeros(n_patches**2)
    for starts, ends, chances in blocks():
        if whole_neighbourhoods:
            plain = 1 / leaving[starts]
        else:  # each edge may be taken either way
            plain = 1 / (leaving[starts] + arriving[starts]) - 1 / (leaving[ends] + arriving[ends])
        steps = usage.take(ends, axis=0) - usage.take(starts, axis=0)
        both = np.column_stack([parts[starts], parts[ends]])
        taken = _by_part(both, chances, len(net))
        net += taken @ steps
        drift += _by_part(both, plain, len(net)) @ steps
        gross += taken @ np.abs(steps)
        for own, weights in zip(surplus, (chances, plain), strict=True):
            np.add.at(own, ends, weights)
            np.add.at(own, starts, -weights)
        pairs = both // _N_PARTS @ [n_patches, 1]
        between += np.bincount(pairs, chances * (starts != ends), len(between))
    if not between.any():
        raise InputError("The matrix has no transition from one of these cells to another.")
    between = between.reshape(n_patches, -1) / between.sum()
    if np.trace(between) < 1.5 * between.sum(axis=0) @ between.sum(axis=1):
        context.note(
            "The transitions join cells that are hardly more alike than any two. If the cells were "
            "reordered after the matrix was made, make it anew."
        )
    # Tools differ in how far they favour hubs, which shows in what single cells gain and lose.
    strength = surplus[0] @ surplus[1] / (surplus[1] @ surplus[1] + 1e-12)
    margin, drift = _MARGIN * max(strength, 1) * drift, strength * drift
    doubts = [margin, -margin]
    if not whole_neighbourhoods and mutual < 1:
        # One-way edges are direction, but nearest neighbours have them too, towards dense regions.
        degree = np.mean(leaving + arriving) / (1 + mutual)
        inward = _drift_of_nearest(subject, parts, len(net), degree, context.rng)
        doubts.append(min(1, 2 * (1 - mutual)) * ((1 + 2 * _MARGIN) * inward - drift))
    shape = n_patches, _N_PARTS, usage.shape[1]
    net, gross, *doubts = np.reshape([net - drift, gross, *doubts], (-1, *shape))
    return Changes(net, gross.sum(axis=1), _SHARED_STEPS / _cohesion(between), tuple(doubts))


def _cohesion(between: Array) -> float:
    """Return the chance that two cells with a neighbour in common lie in the same patch."""
    between = (between + between.T) / 2
    return np.sum(between**2 / between.sum(axis=0).clip(min=1e-300))


def _by_part(both: Array, weights: Array, n_parts: int) -> sparse.csc_array:
    """Return parts × steps, with half of each step's weight in the part at either end."""
    arrays = np.repeat(weights / 2, 2), both.ravel(), np.arange(0, both.size + 1, 2)
    return sparse.csc_array(arrays, (n_parts, len(both)))


def _degrees(blocks: Iterator[Edges], n: int) -> tuple[Array, Array, float]:
    """Count the edges that leave and reach each cell, and the share that also go the other way."""
    (leaving, arriving), sampled = np.zeros((2, n)), []
    for starts, ends, _ in blocks:
        np.add.at(leaving, starts, 1.0)
        np.add.at(arriving, ends, 1.0)
        lower, upper = np.minimum(starts, ends), np.maximum(starts, ends)
        chosen = (lower % (n // _MAX_SAMPLED + 1) == 0) & (lower < upper)
        sampled.append(lower[chosen].astype(np.int64) * n + upper[chosen])
    pairs = np.concatenate(sampled)
    return leaving, arriving, 2 * (len(pairs) - len(np.unique(pairs))) / max(len(pairs), 1)


def _drift_of_nearest(
    subject: Subject, parts: Array, n_parts: int, degree: float, rng: np.random.Generator
) -> Array:
    """Estimate the change in a step to any of the nearest cells in the leading dimensions."""
    points = subject.cells.stack(lambda block: block.values[:, :_MAX_DIMS])
    n, k = len(points), int(np.clip(degree, 1, min(_MAX_NEAREST, len(points) - 1)))
    rows = rng.choice(n, min(n, _MAX_SAMPLED), replace=False)
    starts, ends = np.repeat(rows, k), nearest_others(points, rows, k)[1].ravel()
    both = np.column_stack([parts[starts], parts[ends]])
    shares = _by_part(both, np.full(len(ends), n / len(ends)), n_parts)
    return shares @ (subject.usage[ends] - subject.usage[starts])
