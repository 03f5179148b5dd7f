"""Enrichment in the cells closest to each archetype."""

from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from scipy.stats import hypergeom

from paretope.errors import InputError
from paretope.plugins import Characterizer, Context, Findings, Subject
from paretope.toolkit import Array, samples
from paretope.toolkit.cross_fit import cross_fit
from paretope.toolkit.profiles import gene_table
from paretope.toolkit.stats import adjust
from paretope_plugins.characterizers.quantile.contrast import Contrast, Sums, distance_bins


@dataclass(frozen=True)
class Quantile(Characterizer):
    """Bin the cells by distance from each archetype, and test what is high in the closest bin."""

    contract = 1
    doi = "10.1038/nmeth.3254"

    columns: Annotated[
        samples.Columns, Field(description="Test these `obs` columns instead of the genes.")
    ] = ()
    n_bins: Annotated[int, Field(ge=2, le=100, description="Bins of equal size.")] = 10
    test: Annotated[
        Literal["mann_whitney", "welch"], Field(description="Compare ranks, or means.")
    ] = "mann_whitney"
    against: Annotated[
        Literal["rest", "furthest"],
        Field(description="The cells that the closest bin is compared with."),
    ] = "rest"
    require_peak: Annotated[
        bool,
        Field(description="An enriched feature must have its highest mean in the closest bin."),
    ] = True
    alpha: Annotated[
        float, Field(gt=0, lt=1, description="The false discovery rate for `enriched`.")
    ] = 0.05
    sample_key: samples.SampleKey = samples.ASK
    calibrate: Annotated[
        bool, Field(description="False gives the paper's tests, which find markers in pure noise.")
    ] = True

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return signed statistics, and each feature's mean in each bin as `curves`."""
        if len(subject.cells) < 2 * self.n_bins:
            raise InputError(
                f"{self.n_bins} bins need {2 * self.n_bins} cells; got {len(subject.cells)}. "
                "Lower n_bins."
            )
        codes = None
        if self.calibrate:
            codes = samples.sample_codes(subject, self.sample_key, self.columns, context)
        table = (self._columns if self.columns else self._genes)(subject, codes, context)
        curves = table.filter(regex=r"^bin_\d+$")
        table.insert(4, "p_adjusted", adjust(table["p_value"].to_numpy()))
        peaks = curves["bin_1"] >= curves.max(axis=1)
        significant = (table["p_adjusted"] <= self.alpha) & (table["score"] > 0)
        table.insert(5, "enriched", significant & (peaks | (not self.require_peak)))
        table.insert(6, "peaks_closest", peaks)
        return Findings(
            table.drop(columns=curves.columns), {"curves": table[["archetype", "feature", *curves]]}
        )

    def _contrast(self, bins: Array, strata: Array) -> Contrast:
        return Contrast(
            bins, strata, self.n_bins, self.against == "furthest", self.test == "mann_whitney"
        )

    def _genes(self, subject: Subject, codes: Array | None, context: Context) -> pd.DataFrame:
        folds = cross_fit(
            subject.expression, subject.cells, context, calibrate=self.calibrate, samples=codes
        )
        contrasts = [
            self._contrast(distance_bins(folds.cells(fold), subject.positions, self.n_bins), strata)
            for fold, strata in enumerate(folds.strata)
        ]
        sums = folds.expression.map_genes(
            lambda gene, rows, values: contrasts[folds.of_gene[gene]].sums(rows, values)
        )
        # Bins have the same sizes in every fold, so any contrast can finish the statistics.
        return gene_table(
            subject, **contrasts[0].statistics(Sums.stack(sums), self.calibrate, folds.inflation)
        )

    def _columns(self, subject: Subject, codes: Array | None, context: Context) -> pd.DataFrame:
        bins, found = distance_bins(subject.cells, subject.positions, self.n_bins), []
        closeness = 1.0 * (bins == 0) - (self.against == "furthest") * (bins == self.n_bins - 1)
        for name in dict.fromkeys(self.columns):
            pool = samples.pool(subject, name, closeness, codes)
            own = bins[pool.cells]
            contrast = self._contrast(own, np.zeros(len(own), np.int32))
            n_compared, n_closest = (
                mask.sum(axis=0) for mask in (contrast.compared(own), own == 0)
            )
            for covariate, pooled in zip(
                samples.covariates(subject, [name]), pool.covariates, strict=True
            ):
                context.check()
                nonzero = np.flatnonzero(covariate.values)
                sums = Sums.stack([contrast.sums(nonzero, covariate.values[nonzero])])
                figures = {
                    n: each[:, 0] for n, each in contrast.statistics(sums, self.calibrate).items()
                }
                if codes is not None:
                    figures["p_value"] = pool.between_samples(pooled)
                elif covariate.category is not None:
                    members = own[nonzero]
                    null = n_compared, contrast.compared(members).sum(axis=0), n_closest
                    p = hypergeom.sf((members == 0).sum(axis=0) - 1, *null)
                    figures["p_value"] = np.where(np.isnan(figures["score"]), np.nan, p)
                found.append((pooled, figures))
        return samples.covariates_table(subject, found)
