"""In how many samples each program is found. `docs/statistics.md` describes the test."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from paretope.errors import InputError
from paretope.plugins import (
    Basis,
    Characterizer,
    Context,
    Expression,
    ExpressionBlock,
    Findings,
    ObsColumn,
    Projection,
    Subject,
)
from paretope.toolkit import Array
from paretope.toolkit.pca import times
from paretope.toolkit.sampling import bounded_rows
from paretope.toolkit.stats import adjust, t_p_value
from paretope.toolkit.usage import count_purest
from paretope.toolkit.variable_genes import N_TOP_GENES, variable_genes

_N_FOLDS = 5
_SPARE = 5  # axes beyond K
_MIN_CELLS = 3
# Of the way from an archetype's mean usage to that of its purest cells:
_PICKED, _CONFIRMED = 0.5, 0.25


@dataclass(frozen=True)
class Sharing(Characterizer):
    """Count the samples in which half of the genes confirm the cells that the other half picks."""

    contract = 1

    sample_key: Annotated[
        ObsColumn | None,
        Field(description="The samples. By default they are the baselines', or are looked for."),
    ] = None

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return the number of samples for each archetype, and each sample's test as a detail."""
        if len(subject.names) == 1:
            raise InputError("A single archetype is the mean of all cells, and no program.")
        basis = None if isinstance(subject, Projection) else subject.basis
        expression = (basis and basis.expression) or subject.expression
        key = self.sample_key or _usual_key(subject, expression)
        samples, labels = pd.factorize(subject.column(key), sort=True)
        halves, usage = _usages_by_halves(expression, subject.usage, basis), subject.usage
        low = usage.mean(axis=0)
        high = [np.sort(u)[-n:].mean() for u, n in zip(usage.T, count_purest(usage), strict=True)]
        tests = []
        for sample, rows in sorted(pd.Series(samples).groupby(samples).indices.items()):
            context.check()
            if sample >= 0:
                head = {"archetype": subject.names, "sample": str(labels[sample])}
                sizes = {"n_cells": len(rows), "mean_usage": usage[rows].mean(axis=0)}
                tests.append(pd.DataFrame(head | sizes | _test(halves[rows], low, np.array(high))))
        if not tests:
            raise InputError(f"No cell has a {key!r}.")
        by_sample = pd.concat(tests, ignore_index=True)
        by_sample["p_adjusted"] = adjust(by_sample["p_value"].to_numpy())
        by_sample["found"] = by_sample["p_adjusted"] <= 0.05
        n_found = by_sample.groupby("archetype", sort=False)["found"].sum().to_numpy()
        table = {"archetype": subject.names, "feature": key, "score": n_found / len(tests)}
        counted = {"n_found": n_found, "n_samples": len(tests)}
        return Findings(pd.DataFrame(table | counted), {"samples": by_sample})


def _usual_key(subject: Subject, expression: Expression) -> str:
    if expression.baselines is not None and expression.baselines.key in subject.obs:
        return expression.baselines.key
    if subject.annotations.sample_key is None:
        raise InputError("No column of samples was found. Name it as sample_key (--sample-key).")
    return subject.annotations.sample_key


def _usages_by_halves(expression: Expression, usage: Array, basis: Basis | None) -> Array:
    """Return cells × 2 × K: the usages as each half of the genes tells them.

    The genes' slopes come from other cells, so that a cell's noise cannot confirm itself.
    """
    variable = expression.variable
    genes = variable_genes(expression, N_TOP_GENES) if variable is None else variable
    if np.count_nonzero(genes) < 2 * (k := usage.shape[1]):
        raise InputError(f"Each half of the genes must tell {k} archetypes apart; too few vary.")
    expression, rows = expression.of_genes(np.flatnonzero(genes)), bounded_rows(len(usage))
    folds = np.random.default_rng(0).permutation(len(usage)) % _N_FOLDS
    samples, offsets = expression.offsets
    sample = expression.subset(rows).loaded()
    log = sample.stack(lambda block: block.log)
    centred, slopes = usage[rows] - usage[rows].mean(axis=0), []
    for fold in range(_N_FOLDS):
        others = folds[rows] != fold
        predictors = (centred - centred[others].mean(axis=0)) * others[:, None]
        # The usages of the others lie along axes that the held-out cells have helped to choose.
        if basis and (own := basis.relearn(sample, np.flatnonzero(others), k + _SPARE)) is not None:
            own = (own - own[others].mean(axis=0, dtype=np.float64)) * others[:, None]
            predictors = own @ np.linalg.lstsq(own, predictors, 1e-5)[0]
        by_sample = np.zeros((len(offsets), k))
        np.add.at(by_sample, samples[rows], predictors)
        slopes.append(log.T @ predictors - offsets.T @ by_sample)
    slopes = [each @ np.linalg.pinv(centred.T @ centred, 1e-6) for each in slopes]
    # Dealt in the order of their strength, both halves get some of each archetype's markers.
    mean = np.mean(slopes, axis=0)
    second = np.argsort(np.lexsort((mean.max(axis=1), mean.argmax(axis=1))))[:, None] % 2
    maps = np.column_stack([each * side for each in slopes for side in (1 - second, second)])
    origins = offsets @ maps + (log @ maps - (offsets @ maps)[samples[rows]]).mean(axis=0)

    def score(block: ExpressionBlock, sample: Array, fold: Array) -> Array:
        scores = (times(block.log, maps) - origins[sample]).reshape(len(fold), _N_FOLDS, 2 * k)
        return scores[np.arange(len(fold)), fold].astype(np.float32)

    halves = np.array(expression.stack(score, samples, folds)).reshape(-1, 2, k)
    for half in halves.swapaxes(0, 1):  # onto the scale of usages
        response = np.linalg.lstsq(centred, half[rows], 1e-5)[0]
        half[:] = half @ np.linalg.pinv(response, 1e-5) + usage[rows].mean(axis=0)
    return halves


def _test(halves: Array, low: Array, high: Array) -> dict[str, Array]:
    """Test whether the cells that one half of the genes picks are high in the other half too."""
    halfway, top = low + _PICKED * (high - low), np.sort(halves, axis=0)[-_MIN_CELLS:]
    enough = (top.mean(axis=(0, 1)) >= halfway) & (len(top) == _MIN_CELLS)
    picked = halves >= np.where(enough, np.minimum(top[0], halfway), halfway)
    n_picked = picked.sum(axis=(0, 1)) / 2
    level = np.sum(halves[:, ::-1] * picked, axis=(0, 1)) / (2 * n_picked).clip(min=1)
    needed = low + _CONFIRMED * (high - low)
    noise = np.sqrt(np.mean((halves[:, 0] - halves[:, 1]) ** 2, axis=0) / 2) + 1e-9
    t = (level - needed) / noise * np.sqrt(n_picked)
    two_sided = t_p_value(t, len(halves))
    p_value = np.where(t > 0, two_sided / 2, 1 - two_sided / 2)
    return {
        "share": n_picked / len(halves),
        "confirmed_usage": np.where(n_picked > 0, level, np.nan),
        "p_value": np.where(enough, p_value, 1),
    }
