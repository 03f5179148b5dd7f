"""Annotations near each archetype."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

from paretope.errors import InputError
from paretope.plugins import Characterizer, Context, Findings, Subject
from paretope.toolkit import Array, samples
from paretope.toolkit.profiles import LengthScale, kernel_weights
from paretope.toolkit.stats import adjust, skewed_p_value, t_of_correlation, t_p_value


@dataclass(frozen=True)
class Covariates(Characterizer):
    """Average annotations over the cells, weighted by their closeness to each archetype."""

    contract = 1
    doi = "10.1038/s44320-026-00209-6"

    columns: Annotated[
        samples.Columns,
        Field(description="By default, all that are numbers or a few categories."),
    ] = ()
    sample_key: samples.SampleKey = samples.ASK
    length_scale: LengthScale = None
    calibrate: Annotated[
        bool, Field(description="False gives Pearson's test on cells, whatever the samples.")
    ] = True

    @classmethod
    def example_parameters(cls, adata: object) -> dict[str, object]:
        """Name the planted data's samples."""
        return {"sample_key": "donor"}

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Score each number and category by its weighted z-score, and test it."""
        columns = self.columns or samples.testable_columns(subject)
        if not columns:
            raise InputError("obs has no column that varies between the cells.")
        codes = (
            samples.sample_codes(subject, self.sample_key, columns, context)
            if self.calibrate
            else None
        )
        weights = kernel_weights(subject.cells, subject.positions, self.length_scale)
        found, everyone = [], None if codes is not None else _Spread.of(weights)
        for name in dict.fromkeys(columns):
            context.check()
            pool, spread = samples.pool(subject, name, weights, codes), everyone
            if spread is not None and 2 < len(pool.cells) < len(weights):
                spread = _Spread.of(weights[pool.cells])
            found += [(each, self._figures(pool, each, spread)) for each in pool.covariates]
        table = samples.covariates_table(subject, found)
        table.insert(4, "p_adjusted", adjust(table["p_value"].to_numpy()))
        return Findings(table)

    def _figures(
        self, pool: samples.Pool, covariate: samples.Covariate, spread: "_Spread | None"
    ) -> dict[str, Array]:
        """Test between cells, whose weights have this `spread`, or without it between samples."""
        n, rows, values = len(pool.cells), covariate.rows, covariate.values
        sums, sizes = (
            each if len(rows) == len(each) else each[rows] for each in (pool.sums, pool.sizes)
        )
        mean = score = p = enrichment = np.full(sums.shape[1], np.nan)
        if n:
            totals, overall = np.einsum("ik->k", sums), values @ sizes / n
            centred = values - overall
            mean = values @ sums / totals
            enrichment = enrichment if covariate.category is None else mean / overall
        if n > 2 and np.ptp(values) > 0:
            squares, products = sizes * centred**2, centred @ sums
            variance = squares.sum() / n
            score = products / totals / np.sqrt(variance * n / (n - 1))
            if spread is None:
                p = pool.between_samples(covariate)
            else:
                r = products / n / np.sqrt(variance) / spread.deviation
                p = self._test(r, n, spread.skewness * (squares @ centred) / n / variance**1.5)
        return {"score": score, "p_value": p, "mean": mean, "enrichment": enrichment}

    def _test(self, r: Array, n: int, skews: Array) -> Array:
        """Test correlations. `skews` is the product of the two variables' skewnesses."""
        if not self.calibrate:
            return t_p_value(t_of_correlation(r, n), n - 2)
        # Shuffling the cells gives r a mean of 0, a variance of 1 / (n - 1), and this skewness.
        return skewed_p_value(r * np.sqrt(n - 1), skews * np.sqrt(n - 1) / (n - 2))


class _Spread(NamedTuple):
    """Of each archetype's weights; NaN where they are all equal."""

    deviation: Array
    skewness: Array

    @classmethod
    def of(cls, weights: Array) -> "_Spread":
        # From the first cell, equal weights differ by exactly zero.
        centred = weights - weights[0]
        centred -= np.einsum("ik->k", centred) / len(weights)
        variance = np.einsum("ik,ik->k", centred, centred) / len(weights)
        deviation = np.sqrt(np.where(variance > 0, variance, np.nan))
        centred /= deviation
        return cls(deviation, np.einsum("ik,ik,ik->k", centred, centred, centred) / len(weights))
