"""scAAnet's test of counts against usage."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import ndtr

from paretope.plugins import Cells, Characterizer, Context, Findings, Layer, Subject
from paretope.toolkit import Array
from paretope.toolkit.cross_fit import cross_fit
from paretope.toolkit.lanes import padded
from paretope.toolkit.profiles import gene_table
from paretope.toolkit.score_test import score_test
from paretope.toolkit.stats import adjust
from paretope_plugins.characterizers.usage_regression.kernels import regress


@dataclass(frozen=True)
class UsageRegression(Characterizer):
    """Regress each gene's counts on each archetype's usage, with depth as the offset."""

    contract = 1
    doi = "10.1371/journal.pcbi.1010025"

    method: Annotated[
        Literal["nb", "nb_naive"],
        Field(description="Estimate each gene's dispersion, or fix it at 1."),
    ] = "nb"
    correction: Annotated[
        Literal["bh", "bh_within", "bonferroni"],
        Field(
            description="Benjamini-Hochberg over all tests, or either correction within "
            "each archetype."
        ),
    ] = "bh"
    layer: Annotated[
        Layer | None, Field(description="The raw counts, if `X` holds other values.")
    ] = None
    calibrate: Annotated[
        bool, Field(description="False gives the paper's test, which finds markers in pure noise.")
    ] = True

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return Wald statistics, and the log fold change from no usage to full usage."""
        usage = Cells(subject.usage)
        folds = cross_fit(subject.counts(self.layer), usage, context, calibrate=self.calibrate)
        counts = folds.expression
        centred = padded((subject.usage - usage.mean).T)
        depth = padded(counts.depth[None] / counts.depth.sum())

        def fit(_: int, rows: Array, values: Array) -> Array:
            return regress(rows, values, depth, centred, self.method == "nb")

        slope, error, dispersion = np.stack(counts.map_genes(fit, raw=True), axis=-1)
        z = slope / error
        p = 2 * ndtr(-np.abs(z))
        if self.calibrate:
            # The Wald test trusts the model's variance and a normal tail, that the offset is all
            # that depth does, and that the gene did not help to place the cells.
            p = np.where(np.isnan(z), np.nan, score_test(folds).p_value_of(z))
        if self.correction == "bonferroni":
            adjusted = np.minimum(p * np.count_nonzero(~np.isnan(p), axis=1, keepdims=True), 1)
        else:
            adjusted = (
                adjust(p) if self.correction == "bh" else np.array([adjust(row) for row in p])
            )
        table = gene_table(
            subject,
            score=z,
            p_value=p,
            p_adjusted=adjusted,
            coefficient=slope,
            standard_error=error,
            dispersion=dispersion,
        )
        return Findings(table)
