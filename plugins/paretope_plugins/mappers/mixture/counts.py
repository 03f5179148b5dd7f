"""Placing counts: the reference's programs are adapted to the target, then each cell is solved."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from paretope.plugins import Context, Expression, ExpressionBlock
from paretope.toolkit import Array
from paretope.toolkit.mixtures import gene_weights, shares_of
from paretope.toolkit.pca import times
from paretope.toolkit.profiles import regressed_programs
from paretope_plugins.mappers.mixture.adapting import adapted, gene_factors, starting_model
from paretope_plugins.mappers.mixture.model import Model
from paretope_plugins.mappers.mixture.pair import Fitted, Pair, Placed

_SCREENINGS, _N_SCREENED = 3, 1500
_DISTANT = 0.7  # the misfit of the best cells before any factor; platforms alone rarely reach it
_MAX_PANEL = 1000


def can_read(sample: Expression) -> bool:
    """Say whether values are like counts. Those of a stain are not: its background has no zeros."""
    if sample.values not in ("counts", "log"):
        return False
    if sample.whole or len(sample.genes) > _MAX_PANEL:
        return True
    return bool(sample.stack(lambda block: (block.raw > 0).mean(axis=1)).mean() < 0.8)


def learn(fitted: Fitted, sample: Expression, rows: Array, eligible: Array) -> dict[str, Array]:
    """Return the programs of the archetypes' typical cells, and the misfits of their own cells.

    The fit's own programs lie beyond its cells. That reach does not carry over to other data.
    """
    read = partial(_counts, _unit(sample))

    def sums(block: ExpressionBlock, usage: Array) -> Array:
        return read(block).T @ np.column_stack([np.ones(len(usage)), usage**2])

    totals, typical = np.hsplit(fitted.expression.sum(sums, fitted.usage), [1])
    counts, k = sample.stack(read), typical.shape[1]
    typical = shares_of(typical + 1e-9, 0) + 0.5 * k / totals.sum()  # no gene is impossible
    weights = gene_weights(counts, fitted.usage[rows], typical)
    counts = counts[:, eligible]
    model = starting_model(typical[eligible], weights[eligible], totals.sum(), counts)
    corners = fitted.programs
    if corners is None:
        corners = regressed_programs(sample, fitted.usage[rows])
    return {
        "corners": (corners.T + 0.5 * k / totals.sum()).astype(np.float32),
        "composition": np.array([fitted.usage[rows].mean(axis=0), fitted.usage[rows].std(axis=0)]),
        "totals": totals[:, 0],
        "typical": typical.astype(np.float32),
        "gene_weights": weights.astype(np.float32),
        "misfits": np.quantile(model.misfit(counts, model.amounts(counts)), [0.5, 0.99]),
        "depth": np.median(counts @ model.weights, keepdims=True),
    }


def place(pair: Pair, context: Context) -> Placed:
    """Return the usages as shares of the counts that the reference's platform would have seen."""
    state, sample = pair.state, pair.sample.of_genes(pair.theirs)
    read, n_behind = partial(_counts, _unit(sample)), state["totals"].sum()
    counts = sample.stack(read)
    start = starting_model(pair.shared("typical"), pair.shared("gene_weights"), n_behind, counts)
    model, limit, distance = _screened(start, counts, _Limit(*state["misfits"], *state["depth"]))
    fitting = model.misfit(counts, model.amounts(counts)) <= limit.at(counts @ model.weights)
    if fitting.any():
        model = adapted(start, pair.shared("corners"), counts, fitting, n_behind, context)
    counted, summing = sample.values == "counts", np.c_[model.weights, np.ones(len(pair.ours))]

    def visit(block: ExpressionBlock) -> Array:
        counts = read(block)
        amounts, (depth, found) = model.amounts(counts), times(counts, summing).T
        found = found if counted else np.diff(counts.indptr)
        return np.c_[shares_of(amounts), model.misfit(counts, amounts), limit.at(depth), found]

    columns = pair.target.of_genes(pair.theirs).stack(visit)
    misfit, limits, found = columns[:, -3:].T
    return Placed(columns[:, :-3].copy(), misfit.copy(), limits, found, distance > _DISTANT)


def _unit(sample: Expression) -> float | None:
    """Return about what one count has become among log values. Most low values were one."""
    if sample.values == "counts":
        return None
    values = sample.stack(lambda block: block.linear).data
    return float(np.quantile(values, 0.25)) if len(values) else 1.0


def _counts(unit: float | None, block: ExpressionBlock) -> sparse.csr_array:
    return block.raw if unit is None else block.linear / unit


@dataclass(frozen=True)
class _Limit:
    """The misfit that a cell may have, from that of the reference's own cells."""

    median: float
    highest: float
    depth: float
    excess: float = 0.0
    """By this much even the target's best cells exceed the reference's typical one."""

    def at(self, depth: Array) -> Array:
        noise = (depth.clip(min=1) ** -0.5 - max(self.depth, 1) ** -0.5).clip(min=0)
        return self.highest + 2 * self.excess + 3 * noise


def _screened(start: Model, counts: sparse.csr_array, limit: _Limit) -> tuple[Model, _Limit, float]:
    """Take factors from the best cells, then from all that fit. Foreign ones would hide in them.

    Also return the limit on this platform, and the misfit of the best cells before any factor.
    """
    counts = counts[:: -(-counts.shape[0] // _N_SCREENED)]
    model, amounts = start, start.amounts(counts)
    misfit = model.misfit(counts, amounts)
    distance, chosen = np.quantile(misfit, 0.1), misfit <= np.quantile(misfit, 0.2)
    for _ in range(_SCREENINGS):
        factors = gene_factors(counts[chosen].sum(axis=0), start.programs, amounts[chosen])
        model = replace(start, programs=start.programs * factors)
        misfit = model.misfit(counts, amounts := model.amounts(counts))
        limit = replace(limit, excess=max(np.quantile(misfit, 0.1) - limit.median, 0.0))
        chosen = misfit <= limit.at(counts @ model.weights)
    return model, limit, float(distance)
