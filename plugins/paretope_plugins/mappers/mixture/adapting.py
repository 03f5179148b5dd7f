"""Carrying a reference's programs over to the target's platform."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from paretope.plugins import Context
from paretope.toolkit import Array
from paretope.toolkit.mixtures import WeightedCounts, shares_of
from paretope_plugins.mappers.mixture.bulk import Bulk, fit_bulk
from paretope_plugins.mappers.mixture.model import Model

_N_TELLING = 1500
_PRIOR = 0.03  # of a count at the median depth, which each cell lends to each archetype
_FACTOR_ROUNDS, _PROGRAM_ROUNDS = 8, 18
_RICH = 0.5  # the usage from which a cell shows that its archetype is there
_LEASH = 0.35  # of the Hellinger distance to the nearest other archetype
_OTHER_STUDY = 0.3  # a usual variance of genes' log factors between two studies
_HOLD = 0.05  # there, a program's start weighs as much as this share of an archetype's counts


def starting_model(
    programs: Array, weights: Array, n_behind: float, counts: sparse.csr_array
) -> Model:
    """Choose the genes that tell the archetypes apart, in programs of `n_behind` counts."""
    by_chance = (programs.shape[1] - 1) / 2 / n_behind
    evidence = _contrast(programs) * programs.mean(axis=1) * weights - by_chance
    telling, genes = np.zeros(len(weights)), np.argsort(-evidence, kind="stable")[:_N_TELLING]
    telling[genes] = weights[genes] * _specificity(programs[genes], 1.0)
    return Model(programs, weights, telling, _prior(counts @ telling))


def gene_factors(totals: Array, programs: Array, amounts: Array, variance: float = 0.5) -> Array:
    """Return each gene's efficiency in the target as a column, drawn towards the common one."""
    expected = programs @ amounts.sum(axis=0)
    common = (totals.sum() + 1) / expected.sum()
    return (common * (totals + 1 / variance) / (common * expected + 1 / variance))[:, None]


def adapted(
    start: Model,
    corners: Array,
    counts: sparse.csr_array,
    fitting: Array,
    n_behind: float,
    context: Context,
) -> Model:
    """Learn the genes' factors on the `fitting` cells, and then let the programs move."""
    genes = np.flatnonzero(start.telling)
    typical, own = start.programs[genes], counts[:, genes]
    bulk = fit_bulk(own.sum(axis=0), typical, n_behind, _specificity(typical, 1.0))
    apart, own = min(bulk.variance / _OTHER_STUDY, 1.0), own[fitting]
    telling = start.weights[genes] * _specificity(typical, apart / 10)
    cells, totals = WeightedCounts.of(own, telling), own.sum(axis=0)
    factors = gene_factors(totals, typical, bulk.amounts[None], bulk.variance)
    model = Model(typical * factors, telling, telling, _prior(cells.totals), 5e-3)
    amounts = model.amounts(own)
    allowed, most_cost = _allowance(bulk, amounts)
    for number in range(_FACTOR_ROUNDS + _PROGRAM_ROUNDS):
        context.check()
        amounts, accounted = model.step(cells, amounts)
        held = amounts.sum(axis=0)
        seen = accounted / telling[:, None]
        anchors = _anchors(
            typical, corners[genes], seen / (held * factors), telling * factors[:, 0]
        )
        if number < _FACTOR_ROUNDS:
            factors = gene_factors(totals, anchors, amounts, bulk.variance)
            programs = anchors * factors
        else:
            hold = _HOLD / apart * held.mean()
            programs = (seen + hold * anchors * factors) / (held + hold)
            programs = _recognisable(programs, anchors * factors, telling)
            say = held / (held + hold)
            factors = (programs @ say / (anchors @ say))[:, None]
        costs = model.costs * (shares_of(held) / allowed).clip(0.3, 2)
        model = replace(model, programs=programs, costs=costs.clip(1e-3, most_cost))
    programs = start.programs * gene_factors(counts[fitting].sum(axis=0), start.programs, amounts)
    weights = np.zeros(len(programs))
    programs[genes], weights[genes] = model.programs, telling
    return replace(model, programs=programs, weights=start.weights, telling=weights)


def _anchors(typical: Array, corners: Array, seen: Array, weights: Array) -> Array:
    """Move each program from its typical cells towards its corner, as far as the target reaches."""
    way = corners - typical
    scaled = way * weights[:, None] / (typical + corners)
    reach = np.sum(scaled * (seen - typical), axis=0) / (np.sum(scaled * way, axis=0) + 1e-300)
    return typical + way * reach.clip(0, 1)


def _recognisable(programs: Array, anchors: Array, weights: Array) -> Array:
    """Pull each program back until it is much nearer to its anchor than any other anchor is.

    Otherwise one of two similar archetypes would turn into a state that only the target has.
    """
    moved, start = (np.sqrt(shares_of(each * weights[:, None], 0)) for each in (programs, anchors))
    nearest = np.min(cdist(start.T, start.T) + np.diag(np.full(start.shape[1], np.inf)), axis=0)
    kept = _LEASH * nearest / (np.linalg.norm(moved - start, axis=0) + 1e-12)
    return anchors + (programs - anchors) * kept.clip(max=1)


def _allowance(bulk: Bulk, amounts: Array) -> tuple[Array, Array]:
    """Return the share above which an archetype's cost rises, and the highest that cost may be.

    It is held down only if the totals find next to none of it, and no cells are rich in it.
    """
    in_rich_cells = np.sum(amounts * (shares_of(amounts) > _RICH), axis=0) / amounts.sum()
    share = np.maximum(shares_of(bulk.amounts), in_rich_cells)
    return (share + bulk.errors / bulk.amounts.sum()) * (1 + 10 * share), 0.4 / (1 + 20 * share)


def _contrast(programs: Array) -> Array:
    """Return how much one count of each gene says about which archetype it came from."""
    ratios = programs / programs.mean(axis=1, keepdims=True)
    return np.mean(ratios * np.log(ratios), axis=1).clip(min=1e-9)


def _specificity(programs: Array, apart: float) -> Array:
    """Discount slight differences, as in ribosomal genes, the further `apart` two studies are."""
    contrast = _contrast(programs)
    return contrast / (contrast + apart)


def _prior(depths: Array) -> float:
    return _PRIOR / max(float(np.median(depths)), 500)
