"""Each sample's baseline, from comparing like cells with like. `docs/methods.md` describes it."""

from dataclasses import replace

import numpy as np
from scipy import sparse, special

from paretope.plugins import Baselines, Context, Expression
from paretope.toolkit import Array
from paretope.toolkit.counts import Counts
from paretope.toolkit.mixtures import shares_of
from paretope.toolkit.pca import times
from paretope.toolkit.variable_genes import variable_genes
from paretope_plugins.embedders.pca.axes import axes_in_memory, cell_weights, members_of
from paretope_plugins.embedders.pca.design import Design

_N_CELLS, _CELLS_A_UNIT = 20_000, 100
_N_GENES, _N_AXES = 2000, 16
_MAX_STATES, _CELLS_A_STATE = 32, 30
_N_ROUNDS, _N_STEPS = 3, 25
_FACTOR_VARIANCE = 2.0  # of log factors, before the counts are seen
_IN_CONCERT = 3  # genes that a sample moves together, as against independently
_MIN_FACTOR = 0.05  # a lower one would make too much of a stray count


def over_baselines(
    expression: Expression, genes: Array, design: Design, context: Context
) -> tuple[Expression, Baselines]:
    """Return a mask's genes normalised over the samples' baselines, and the baselines of all."""
    rows = _even_rows(design.units)
    units, columns = design.units[rows], np.flatnonzero(genes)
    shape = design.samples.max() + 1, len(genes)
    ones = np.ones(shape, np.float32)
    found = Baselines(design.samples, ones, 0 * ones, design.key)
    sample = expression.subset(rows).of_genes(columns).loaded()
    with context.progress("Baselines", _N_ROUNDS) as advance:
        factors = np.ones((units.max() + 1, len(columns)))
        for _ in range(_N_ROUNDS if expression.values == "counts" else 1):
            divided = _normalised(
                sample.over(Baselines(units, factors.clip(min=_MIN_FACTOR), 0 * factors))
            )
            states = _states(divided, units)
            if expression.values == "counts":
                factors, errors = _factors(sample, divided.depth, units, states)
            advance()
    if expression.values == "counts":
        logs = design.sample_effects(np.log(factors), errors)
        found.factors[:, columns] = np.exp(logs).clip(min=_MIN_FACTOR)
    usable = _normalised(expression.over(found).of_genes(columns))
    sample = replace(sample, size_factors=usable.size_factors[rows])
    log = sample.over(found.subset(rows).of_genes(columns)).stack(lambda block: block.log)
    found.offsets[:, columns] = design.sample_effects(*_offsets(log, units, states))
    return replace(usable, baselines=found.of_genes(columns)), found


def _even_rows(units: Array) -> Array:
    """Choose a bounded number of cells from each unit."""
    sizes, order = np.bincount(units), np.random.default_rng(0).permutation(len(units))
    if len(units) <= _N_CELLS:
        return np.arange(len(units))
    order = order[np.argsort(units[order], kind="stable")]
    ranks = np.arange(len(units)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(order[ranks < max(_N_CELLS // len(sizes), _CELLS_A_UNIT)])


def _normalised(expression: Expression) -> Expression:
    counts = Counts.of(expression, np.ones(len(expression.genes), bool))
    return expression if counts is None else counts.expression


def _states(expression: Expression, units: Array) -> Array:
    """Return cells × states: how far each cell is in each of many states that units share.

    The axes are those along which cells differ within units. A baseline is spread over all genes,
    and hardly shows on them, whereas a unit's composition shows in full.
    """
    chosen = expression.of_genes(np.flatnonzero(variable_genes(expression, _N_GENES)))
    log, weights = chosen.stack(lambda block: block.log), cell_weights(expression.depth)
    members = members_of(units, units.max() + 1)
    totals = members @ weights
    means = (members.multiply(weights) @ log).toarray() / totals[:, None]
    scaled = expression.values == "scaled"
    axes = axes_in_memory(log, weights / weights.sum(), _N_AXES, scaled, means, units)
    apart = means - totals @ means / totals.sum()
    shifts = apart @ axes
    # By chance a baseline has about this much variance along each axis.
    chance = ((apart - shifts @ axes.T) ** 2 @ axes**2).mean(axis=0)
    by_chance = (_IN_CONCERT * chance / np.mean(shifts**2, axis=0).clip(min=1e-12)).clip(max=1)
    return _aligned_states(times(log, axes), units, shifts * by_chance)


def _aligned_states(points: Array, units: Array, shifts: Array) -> Array:
    """Fit a mixture of round Gaussians, in which each unit has a shift and shares of its own."""
    members, rng = members_of(units, units.max() + 1), np.random.default_rng(0)
    n_states = int(np.clip(len(points) // _CELLS_A_STATE, 2, _MAX_STATES))
    sizes, moved = members.sum(axis=1)[:, None], points - shifts[units]
    centres = moved[rng.choice(len(points), n_states, replace=False)]
    shares = np.ones((len(sizes), n_states))
    variance = moved.var(axis=0).mean() + 1e-12
    for _ in range(_N_STEPS):
        nearness = (moved @ centres.T - np.sum(centres**2, axis=1) / 2) / variance
        states = special.softmax(nearness + np.log(shares)[units], axis=1)
        held = states.sum(axis=0)
        centres = states.T @ moved / (held[:, None] + 1e-12)
        variance = (np.sum(moved**2) - held @ np.sum(centres**2, axis=1)) / moved.size + 1e-12
        shares = members @ states + n_states * shares_of(held) + 1e-12
        shifts = shifts + members @ (moved - states @ centres) / sizes
        moved = points - shifts[units]
    return states


def _factors(sample: Expression, depth: Array, units: Array, states: Array) -> tuple[Array, Array]:
    """Fit counts as depth × a unit's factor × a state's profile.

    Return the units × genes factors, and the variances of their logarithms.
    """
    counts, members = sample.stack(lambda block: block.raw), members_of(units, units.max() + 1)
    by_unit, by_state = (members @ counts).toarray(), (counts.T @ states).T
    exposure = members @ (states * depth[:, None])
    # A gene that comes in bursts, or in reads and not molecules, needs more counts to be believed.
    burst = (members @ counts.power(2)).toarray() / by_unit.clip(min=1e-300)
    burst -= by_unit * (members @ depth**2 / (members @ depth).clip(min=1e-300) ** 2)[:, None]
    least = np.median(burst[burst > 0]) / 2 if (burst > 0).any() else 1
    # Equal profiles are the start, so what no shared state decides goes to the baseline.
    profiles = np.tile(by_unit.sum(axis=0) / depth.sum(), (len(by_state), 1))
    factors = np.ones_like(by_unit)
    for _ in range(_N_STEPS):
        prior = (burst / factors.clip(min=1)).clip(min=least) / _FACTOR_VARIANCE
        factors = (by_unit + prior) / (exposure @ profiles + prior)
        profiles = by_state / (exposure.T @ factors + 1e-300)
    factors /= np.exp(np.log(factors).mean(axis=0))
    return factors, burst.clip(min=least) / (by_unit + prior)


def _offsets(log: sparse.csr_array, units: Array, states: Array) -> tuple[Array, Array]:
    """Fit log values as a unit's offset + a state's level. Return the offsets and variances."""
    members = members_of(units, units.max() + 1)
    sizes = members.sum(axis=1)[:, None]
    means, shares = (members @ log).toarray() / sizes, members @ states / sizes
    centred = states - shares[units]
    # The ridge, too, leaves to the baseline what no shared state decides.
    products = centred.T @ centred + np.eye(states.shape[1])
    levels = np.linalg.solve(products, (log.T @ centred).T)
    spread = (log.power(2).sum(axis=0) - sizes[:, 0] @ means**2) / len(units)
    return means - shares @ levels, spread.clip(min=1e-12) / sizes
