"""Annotations near each archetype."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from paretope.errors import InputError
from paretope.plugins import Characterizer, Context, Findings, Subject
from paretope.toolkit import Array, samples
from paretope.toolkit.matching import correlations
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
        all_weights = kernel_weights(subject.cells, subject.positions, self.length_scale)
        tables, column = [], None
        for covariate in samples.covariates(subject, columns):
            context.check()
            if covariate.column != column:  # a column's categories share their cells
                column, weights = covariate.column, all_weights[covariate.rows]
                totals = np.einsum("ik->k", weights)
            values = covariate.values
            mean = score = p = np.full(len(subject.names), np.nan)
            if len(values):
                mean = values @ weights / totals
            if len(values) > 2 and np.ptp(values) > 0:
                score = (mean - values.mean()) / values.std(ddof=1)
                p = (
                    self._test(weights, values)
                    if codes is None
                    else samples.between_samples(all_weights, covariate, codes)
                )
            enrichment = np.nan if covariate.category is None else mean / values.mean()
            figures = {"score": score, "p_value": p, "mean": mean, "enrichment": enrichment}
            tables.append(samples.covariate_table(subject, covariate, **figures))
        table = pd.concat(tables, ignore_index=True)
        table.insert(4, "p_adjusted", adjust(table["p_value"].to_numpy()))
        return Findings(table)

    def _test(self, weights: Array, values: Array) -> Array:
        n, r = len(values), correlations(values[:, None], weights)[0]
        r[np.ptp(weights, axis=0) == 0] = np.nan
        if not self.calibrate:
            return t_p_value(t_of_correlation(r, n), n - 2)
        # Shuffling the cells gives r a mean of 0, a variance of 1 / (n - 1), and this skewness.
        skew = _skewness(weights) * _skewness(values) * np.sqrt(n - 1) / (n - 2)
        return skewed_p_value(r * np.sqrt(n - 1), skew)


def _skewness(values: Array) -> Array:
    centred = values - values.mean(axis=0)
    return np.mean(centred**3, axis=0) / np.maximum(np.mean(centred**2, axis=0) ** 1.5, 1e-300)
