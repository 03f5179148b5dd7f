"""The fast recipe's start: a network that already imitates linear archetypes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from paretope.plugins import Cells, Context, Optimizer, Problem, create
from paretope.toolkit import Array
from paretope.toolkit.usage import solve_usage
from paretope_plugins.optimizers.scaanet.inputs import encoder_inputs
from paretope_plugins.optimizers.scaanet.network import hidden

_MAX_CELLS = 4000
_N_EM_STEPS = 4


class _Linear(NamedTuple):
    """Usages and gene programs whose product gives each cell's shares."""

    log_likelihood: float
    usage: Array
    programs: Array


def imitate_linear_fit(
    weights: dict[str, Array], state: Mapping[str, Array], problem: Problem, context: Context
) -> None:
    """Set the layers, by least squares, to reproduce a linear fit of a sample."""
    assert problem.counts is not None
    k = problem.n_archetypes
    rows = np.union1d(context.rng.permutation(problem.counts.n_cells)[:_MAX_CELLS], problem.start)
    sample = problem.counts.subset(rows)
    block = sample.stack(lambda block: block.raw)
    inputs, counts = encoder_inputs(state, block), block[:, state["genes"]].astype(np.float32)
    # The logarithm gives shallow data an axis of depth, but cell types differ in depth too. So
    # the start is tried with and without that axis, and the counts' likelihood decides.
    depth = np.vander(np.log(sample.depth / np.median(sample.depth)), 3)
    views = inputs, inputs - depth @ np.linalg.lstsq(depth, inputs)[0]
    fits = (
        _fit_linear(Cells(view), np.searchsorted(rows, problem.start), counts, context)
        for view in views
    )
    _, usage, programs = max(fits, key=lambda fit: fit.log_likelihood)

    # Each hidden unit bends at some level of one usage, so together they can trace its logarithm.
    levels, owners = np.divmod(np.arange(len(weights["encoder_bias"])), k)
    bends = 3 * (usage[:, owners] - (levels / (levels.max() + 1)) ** 2)
    for name, values in (("encoder", inputs), ("decoder", usage @ weights["archetypes"])):
        jitter = 0.1 * weights[name]
        _solve(weights, name, values, bends)
        weights[name] += jitter
    logits = np.log(usage + 0.02)
    _solve(
        weights,
        "usage",
        hidden(weights, "encoder", inputs),
        logits - logits.mean(axis=1, keepdims=True),
    )
    # A sharper copy of the usages picks each archetype's purest cells in a batch.
    weights["support"] = 5 * weights["usage"]
    mixtures = np.vstack([usage[:: len(usage) // 500 + 1], np.eye(k).repeat(10, axis=0)])
    decoded = hidden(weights, "decoder", mixtures @ weights["archetypes"])
    _solve(weights, "shares", decoded, np.log(mixtures @ programs * programs.shape[1]))
    raw = np.log(np.expm1(_theta(counts, usage, programs)))
    weights |= {name: raw for name in ("gene_dispersion", "dispersion_bias") if name in weights}
    if "dropout" in weights:
        weights["dropout_bias"] -= 2  # extra zeros start rare


def _fit_linear(cells: Cells, start: Array, counts: sparse.csr_array, context: Context) -> _Linear:
    """Take usages from linear archetypes, and fit their programs by expectation-maximisation."""
    solution = create(Optimizer, "paretope:active_set").optimize(
        Problem(cells, start, cells.mean), context
    )
    assert solution.positions is not None
    usage = solve_usage(cells, solution.positions).usage + 0.01
    usage = (usage / usage.sum(axis=1, keepdims=True)).astype(np.float32)
    programs, ratios = (counts.T @ usage**3).T + 0.1, counts.copy()
    places = (
        np.repeat(np.arange(len(usage)) * counts.shape[1], np.diff(counts.indptr)) + counts.indices
    )
    for _ in range(_N_EM_STEPS):
        programs /= programs.sum(axis=1, keepdims=True)
        shares = (usage @ programs).take(places)
        ratios.data = counts.data / shares
        programs = programs * (ratios.T @ usage).T + 0.05
    return _Linear(
        float(np.sum(counts.data * np.log(shares))),
        usage,
        programs / programs.sum(axis=1, keepdims=True),
    )


def _theta(counts: sparse.csr_array, usage: Array, programs: Array) -> Array:
    """Return each gene's θ from its variance beyond Poisson's, with equal weight on each cell."""
    library = counts.sum(axis=1).clip(min=1)
    shares = counts.multiply(1 / library[:, None]).tocsr()
    expected_squares = np.sum(programs * (usage.T @ usage @ programs), axis=0)
    squares = shares.power(2).sum(axis=0) - shares.T @ (1 / library)
    return 1 / np.clip(squares / expected_squares - 1, 0.05, 20)


def _solve(weights: dict[str, Array], name: str, inputs: Array, targets: Array) -> None:
    """Set one layer by ridge regression."""
    centred = inputs - inputs.mean(axis=0)
    gram = centred.T @ centred
    ridge = 1e-4 * gram.trace() / max(len(gram), 1) + 1e-9
    weights[name] = np.linalg.solve(gram + ridge * np.eye(len(gram)), centred.T @ targets)
    weights[f"{name}_bias"] = targets.mean(axis=0) - inputs.mean(axis=0) @ weights[name]
