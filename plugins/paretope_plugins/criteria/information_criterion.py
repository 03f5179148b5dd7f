"""Suleman's information criterion."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from paretope.plugins import Cells, Context, Criterion, Sweep, Verdict


@dataclass(frozen=True)
class InformationCriterion(Criterion):
    """Prefer the K with the lowest log residual variance plus a penalty on parameters."""

    contract = 1
    doi = "10.1038/s44320-026-00209-6"

    def evaluate(self, sweep: Sweep, context: Context) -> Verdict:
        """Apply the ParTIpy paper's formula, which has N in the penalty's denominator."""
        cells = sweep.cells
        n, precision = len(cells), np.linalg.pinv(cells.covariance, hermitian=True)
        values = {}
        for k, model in sweep.models.items():
            context.check()
            fitted = model.positions.T @ Cells(model.usage).covariance @ model.positions
            n_parameters = n * (k - 1) + k * (n - 1) + 1
            variance = max(model.rss, 1e-12 * cells.total) / (n * cells.n_dims)
            explained = np.trace(fitted @ precision)
            values[k] = np.log(variance) + 2 * n_parameters / (n * explained) if k > 1 else np.inf
        column = pd.Series(values, name="information_criterion")
        best = int(column.idxmin())
        return Verdict(
            column.to_frame(), best, reason=f"the information criterion is lowest at {best}"
        )
