"""Placing values that are not counts, such as a stain's, by least squares on z-scores."""

import numpy as np
from scipy import sparse

from paretope.plugins import Context, Expression, ExpressionBlock
from paretope.toolkit import Array
from paretope.toolkit.mixtures import shares_of
from paretope.toolkit.usage import solve_usage, usage_solver
from paretope_plugins.mappers.mixture.pair import Pair, Placed

_N_GENES, _N_COMPARED = 1000, 2000
_CLIP = 10  # standard deviations
_ASSUMPTION = (
    "These values are not counts, so each gene was standardised within its own data set. That "
    "assumes that the target holds the archetypes in about the reference's shares."
)


def learn(sample: Expression, usage: Array, eligible: Array) -> dict[str, Array]:
    """Return the genes' moments, and their z-scores in the archetypes' typical cells."""
    mean, std = sample.moments
    sums = sample.sum(lambda block, own: block.log.T @ own, shares_of(usage**2 + 1e-12, 0))
    centres = (sums - mean[:, None]) / np.where(std > 0, std, np.inf)[:, None]
    genes = _telling(centres * eligible[:, None])
    scores = _scores(mean[genes], std[genes], sample.of_genes(genes).stack(lambda b: b.log))
    misfits = np.quantile(solve_usage(scores, centres[genes].T).residuals, [0.5, 0.99])
    return {
        "moments": np.column_stack([mean, std]).astype(np.float32),
        "centres": centres.astype(np.float32),
        "tail": np.array([misfits[1] / (misfits[0] or 1)]),
        "traits": np.array([sample.values == "traits"]),
        "scaled": np.array([sample.values == "scaled"]),
    }


def place(pair: Pair, context: Context) -> Placed:
    """Return the nearest mixtures. The misfit is the mean square of what they leave."""
    traits = bool(pair.state["traits"][0])
    genes = _telling(pair.shared("centres"))
    columns, centres = pair.theirs[genes], pair.shared("centres")[genes].T
    mean, std = pair.shared("moments")[genes].T if traits else pair.sample.of_genes(columns).moments
    solve = usage_solver(centres, len(genes))

    def visit(block: ExpressionBlock) -> Array:
        usage, residuals = solve(_scores(mean, std, block.log))
        return np.column_stack([usage, residuals / len(genes)])

    usage, misfit = np.hsplit(pair.target.of_genes(columns).stack(visit), [-1])
    limit = np.median(misfit[pair.target.size_factors > 0]) * pair.state["tail"][0]
    notes = () if traits else (_ASSUMPTION,)
    found = np.where(pair.target.size_factors > 0, np.inf, 0)
    return Placed(usage.copy(), misfit[:, 0].copy(), limit, found, not traits, notes)


def agreement(pair: Pair) -> float:
    """Return how far the target's genes rise and fall together as the reference's do, up to 1.

    Half of the genes place the cells. The other genes' slopes on those usages are then correlated
    with the slopes that the archetypes predict.
    """
    genes = _telling(pair.shared("centres"))
    sample = pair.sample.subset(
        np.arange(0, pair.sample.n_cells, -(-pair.sample.n_cells // _N_COMPARED))
    )
    sample, centres = sample.of_genes(pair.theirs[genes]), pair.shared("centres")[genes].T
    scores = _scores(*sample.moments, sample.stack(lambda block: block.log))
    seen, predicted = [], []
    for placing, tested in (
        (slice(0, None, 2), slice(1, None, 2)),
        (slice(1, None, 2), slice(0, None, 2)),
    ):
        usage = solve_usage(np.ascontiguousarray(scores[:, placing]), centres[:, placing]).usage
        usage -= usage.mean(axis=0)
        seen.append(usage.T @ scores[:, tested])
        predicted.append(usage.T @ usage @ centres[:, tested])
    # What all genes share, such as depth, is no agreement.
    left, right = (
        each - each.mean(axis=1, keepdims=True) for each in map(np.hstack, (seen, predicted))
    )
    return float(np.sum(left * right) / (np.linalg.norm(left) * np.linalg.norm(right) or 1))


def _telling(centres: Array) -> Array:
    return np.sort(np.argsort(-np.ptp(centres, axis=1), kind="stable")[:_N_GENES])


def _scores(mean: Array, std: Array, logs: sparse.csr_array) -> Array:
    return ((logs.toarray() - mean) / np.where(std > 0, std, np.inf)).clip(-_CLIP, _CLIP)
