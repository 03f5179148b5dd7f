"""Annotations near each archetype."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from math import isqrt
from typing import Annotated

import numpy as np
from pydantic import Field

from paretope.errors import InputError
from paretope.plugins import Block, Characterizer, Context, Findings, Subject
from paretope.toolkit import Array, samples
from paretope.toolkit.profiles import LengthScale, kernel_weights
from paretope.toolkit.sampling import highest
from paretope.toolkit.stats import adjust, skewed_p_value, t_of_correlation, t_p_value

Described = tuple[samples.Covariate, dict[str, Array | float]]

_FEWEST, _USUAL = 10, 30  # cells that describe an archetype; large data sets get √N


@dataclass(frozen=True)
class Covariates(Characterizer):
    """Compare the annotations of each archetype's nearest cells with those of all cells."""

    contract = 1
    doi = "10.1038/s44320-026-00209-6"

    columns: Annotated[
        samples.Columns,
        Field(description="By default, all that are numbers or a few categories."),
    ] = ()
    sample_key: samples.SampleKey = samples.ASK
    length_scale: LengthScale = None
    calibrate: Annotated[
        bool,
        Field(description="False gives the paper's weighted means, and Pearson's test on cells."),
    ] = True

    @classmethod
    def example_parameters(cls, adata: object) -> dict[str, object]:
        """Name the planted data's samples."""
        return {"sample_key": "donor"}

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Score and test each number and category."""
        columns = self.columns or samples.testable_columns(subject)
        if not columns:
            raise InputError("obs has no column that varies between the cells.")
        if self.calibrate:
            codes = samples.sample_codes(subject, self.sample_key, columns, context)
            describe = partial(_by_nearest, subject, _nearest(subject), codes)
        else:
            weights = kernel_weights(subject.cells, subject.positions, self.length_scale)
            describe = partial(_by_kernel, subject, weights)
        found: list[Described] = []
        for name in dict.fromkeys(columns):
            context.check()
            with np.errstate(divide="ignore", invalid="ignore"):
                found += describe(name)
        table = samples.covariates_table(subject, found)
        table.insert(4, "p_adjusted", adjust(table["p_value"].to_numpy()))
        return Findings(table)


def _nearest(subject: Subject) -> list[Array]:
    """Return the rows of the cells that describe each archetype.

    They are counted off, because a kernel about a remote archetype has most of its weight on the
    crowd further in. A rare archetype gets no more cells than it dominates.
    """
    n_cells, k = subject.usage.shape
    if k == 1:
        return [np.arange(n_cells)]
    dominated = np.bincount(subject.usage.argmax(axis=1), minlength=k)
    sizes = dominated.clip(min(_FEWEST, n_cells // 2), max(_USUAL, isqrt(n_cells)))
    return [
        highest(subject.cells, partial(_closeness, position), size)
        for position, size in zip(subject.positions, sizes, strict=True)
    ]


def _closeness(position: Array, block: Block) -> Array:
    return -block.squared_distances(position)


def _by_nearest(
    subject: Subject, nearest: list[Array], codes: Array | None, name: str
) -> Iterator[Described]:
    """Rank the nearest cells among all. With samples' `codes`, their usages must agree."""
    pool, k = samples.pool(subject, name, subject.usage, codes), len(nearest)
    near = subject.column(name).iloc[np.concatenate(nearest)]
    numeric = samples.is_numeric(near)
    labels = near.to_numpy(float, na_value=np.nan) if numeric else np.array([*map(str, near)])
    known = np.isfinite(labels) if numeric else near.notna().to_numpy()
    labels, owners = labels[known], np.repeat(np.arange(k), [*map(len, nearest)])[known]
    n_near, n = np.bincount(owners, minlength=k), len(pool.cells)
    for covariate in pool.covariates:
        overall = _overall(pool, covariate)
        if numeric:
            values, (distinct, counts) = labels, np.unique(covariate.values, return_counts=True)
        else:
            values, distinct = labels == covariate.category, np.array([0, 1])
            counts = np.rint(n * np.array([1 - overall, overall]))
        ranks = (2 * np.cumsum(counts) - counts) / n - 1
        score = np.bincount(owners, ranks[np.searchsorted(distinct, values)], k) / n_near
        mean = np.bincount(owners, values, k) / n_near
        p, agree = _draw_p_value(score, n_near, ranks, counts), score * (mean - overall) > 0
        if codes is not None:
            p = np.maximum(p, pool.between_samples(covariate))
            agree &= score * ((covariate.values - overall) @ _own(pool.sums, covariate)) > 0
        p[~agree & ~np.isnan(p)] = 1
        yield covariate, _figures(covariate, score, p, mean, overall) | {"n_cells": n_near}


def _draw_p_value(mean: Array, drawn: Array, ranks: Array, counts: Array) -> Array:
    """Test the `mean` of `drawn` cells against random draws from centred `ranks`."""
    n, squares = counts.sum(), counts * ranks**2
    variance = squares.sum() / n * (n - drawn) / (n - 1) / drawn
    third = squares @ ranks / n * (n - drawn) * (n - 2 * drawn) / (n - 1) / (n - 2) / drawn**2
    deviation = np.sqrt(np.where(variance > 0, variance, np.nan))
    return skewed_p_value(mean / deviation, third / deviation**3)


def _by_kernel(subject: Subject, weights: Array, name: str) -> Iterator[Described]:
    """Give the paper's weighted z-scores, and test their correlation with the weights."""
    pool = samples.pool(subject, name, weights, None)
    n, own = len(pool.cells), weights[pool.cells]
    # From the first cell, equal weights differ by exactly zero.
    spread = (own - own[:1]).std(axis=0) if n else np.nan
    for covariate in pool.covariates:
        sums, overall = _own(pool.sums, covariate), _overall(pool, covariate)
        centred, totals = covariate.values - overall, sums.sum(axis=0)
        score = p = np.full(weights.shape[1], np.nan)
        if n > 2 and np.ptp(covariate.values) > 0:
            products, squares = centred @ sums, _own(pool.sizes, covariate) @ centred**2
            score = products / totals / np.sqrt(squares / (n - 1))
            r = products / np.sqrt(n * squares) / np.where(spread > 0, spread, np.nan)
            p = t_p_value(t_of_correlation(r, n), n - 2)
        yield covariate, _figures(covariate, score, p, covariate.values @ sums / totals, overall)


def _own(pooled: Array, covariate: samples.Covariate) -> Array:
    """Return the rows for which a covariate has values."""
    return pooled if len(covariate.rows) == len(pooled) else pooled[covariate.rows]


def _overall(pool: samples.Pool, covariate: samples.Covariate) -> float:
    return covariate.values @ _own(pool.sizes, covariate) / len(pool.cells)


def _figures(
    covariate: samples.Covariate, score: Array, p: Array, mean: Array, overall: float
) -> dict[str, Array | float]:
    enrichment = np.nan if covariate.category is None else mean / overall
    return {
        "score": score,
        "p_value": p,
        "mean": mean,
        "mean_all": overall,
        "enrichment": enrichment,
    }
