"""Placing more of the reference's own cells just as the fit placed them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from paretope.plugins import Expression, Network, Subject
from paretope.toolkit import Array
from paretope.toolkit.mixtures import shares_of
from paretope.toolkit.pca import regressed_map, times
from paretope.toolkit.usage import usage_solver
from paretope_plugins.mappers.mixture.pair import Pair

_ALIKE = 0.002  # a divergence of the gene totals, or a mean square of differences in z-scores
_ENOUGH_GENES = 0.95


def learn(subject: Subject, sample: Expression, rows: Array) -> dict[str, Array]:
    """Return the linear map from log values to the coordinates of a fit that is only geometry."""
    genes, mapping, offset = regressed_map(
        sample, np.arange(len(sample.genes)), subject.cells.take(rows)
    )
    own = {"own_genes": genes, "own_map": mapping, "own_offset": offset}
    return own | {"positions": subject.positions, "scale": np.array([_scale(sample)])}


def usage(pair: Pair, network: Callable[[], Network | None]) -> Array | None:
    """Return the fit's own usages, if the target could be more of the cells that were fitted."""
    if not _has_own_levels(pair) or (some := _usage(pair, network(), pair.sample)) is None:
        return None
    if "totals" in pair.state and not _has_own_composition(pair, some):
        return None
    return some if len(some) == pair.target.n_cells else _usage(pair, network(), pair.target)


def _has_own_levels(pair: Pair) -> bool:
    """Say whether the target has the reference's genes, and their levels too."""
    state, sample = pair.state, pair.sample.of_genes(pair.theirs)
    chance = min(5 / sample.n_cells, 0.01)
    if "totals" not in state:
        (mean, std), (own_mean, own_std) = sample.moments, pair.shared("moments").T
        apart = np.mean((mean - own_mean) ** 2 + (std - own_std) ** 2) / np.mean(own_std**2)
        same_units = state["traits"][0] or (state["scaled"][0] and sample.values == "scaled")
        return bool(same_units or apart < _ALIKE + chance)
    own, weights = pair.shared("totals"), pair.shared("gene_weights")
    if own.sum() < _ENOUGH_GENES * (state["totals"] @ state["eligible"]):
        return False
    if sample.values not in ("counts", "log"):
        return False
    counted = sample.values == "counts"
    totals = sample.sum(lambda block: (block.raw if counted else block.linear).sum(axis=0))
    shares = [shares_of((each + 0.5) * weights) for each in (totals, own)]
    return bool(special.rel_entr(*shares).sum() < _ALIKE + chance)


def _has_own_composition(pair: Pair, usage: Array) -> bool:
    """Say whether usages have the reference's means. Otherwise an archetype may be missing."""
    own, spread = pair.state["composition"]
    noise = 3 * spread / np.sqrt(len(usage))
    return bool((np.abs(usage.mean(axis=0) - own) <= 0.1 * own + noise).all())


def _usage(pair: Pair, network: Network | None, target: Expression) -> Array | None:
    """Return the fit's own usages, or None if it cannot read the target."""
    theirs = np.flatnonzero(pair.places >= 0)
    if network is not None:
        return network.usage(target.of_genes(theirs), pair.genes[pair.places[theirs]])
    state = pair.state
    columns = np.full(len(pair.genes), -1)
    columns[pair.places[theirs]] = theirs
    if (columns := columns[state["own_genes"]]).min() < 0:
        return None
    if target.values == "counts":
        factors = target.size_factors * _scale(pair.sample) / state["scale"][0]
        target = replace(target, size_factors=factors)
    solve = usage_solver(state["positions"], state["positions"].shape[1])
    mapping, offset = state["own_map"], state["own_offset"]
    return target.of_genes(columns).stack(lambda b: solve(times(b.log, mapping) + offset).usage)


def _scale(sample: Expression) -> float:
    """Return the total that counts are scaled to before their logarithm is taken."""
    if sample.values != "counts":
        return 1.0
    return float(np.median(sample.stack(lambda block: block.linear.sum(axis=1))))
