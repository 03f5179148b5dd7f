"""Shifts between conditions, with samples as the units."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import special
from scipy.spatial.distance import cdist

from paretope.errors import InputError, unknown
from paretope.plugins import Characterizer, Context, Findings, ObsColumn, Subject
from paretope.toolkit import Array
from paretope.toolkit.profiles import squared_distances, tidy
from paretope.toolkit.samples import Columns, is_numeric
from paretope.toolkit.stats import adjust, t_p_value, welch_of_samples
from paretope.toolkit.usage import solve_usage

Estimates = tuple[Array, Array, Array]  # differences, standard errors and df: contrasts × K


@dataclass(frozen=True)
class Conditions(Characterizer):
    """Test whether samples of one condition lie closer to each archetype."""

    contract = 1
    doi = "10.1038/s44320-026-00209-6"

    condition: Annotated[ObsColumn, Field(description="The column of conditions.")]
    sample_key: Annotated[
        ObsColumn,
        Field(description="The column of donors; one in several conditions is paired with itself."),
    ]
    reference: Annotated[
        str | int | bool | None,
        Field(description="The condition to compare with; by default the first."),
    ] = None
    covariates: Annotated[Columns, Field(description="Sample-level columns to adjust for.")] = ()
    measure: Annotated[
        Literal["distance", "usage"],
        Field(description="What to compare, of each sample's mean cell."),
    ] = "distance"
    min_cells: Annotated[int, Field(ge=1, description="Smaller samples are left out.")] = 10

    @classmethod
    def example_parameters(cls, adata: Any) -> dict[str, Any]:
        """Name the planted design."""
        return {"condition": "condition", "sample_key": "donor"}

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return t statistics that are positive where a condition is closer than the reference."""
        context.check()
        units, of_cell = self._units(subject, context)
        levels = self._levels(subject, units)
        kept = of_cell >= 0
        means = (
            pd.DataFrame(subject.cells.load()[kept], dtype=float)
            .groupby(of_cell[kept])
            .mean()
            .to_numpy()
        )
        measures = {
            "distance": cdist(means, subject.positions),
            "usage": solve_usage(means, subject.positions).usage,
        }
        values, labels = measures[self.measure], units["condition"].to_numpy()
        paired = units.groupby("sample")["condition"].size().gt(1).mean() >= 0.5
        if len(levels) == 2 and not paired and not self.covariates:
            test = "Welch"
            effect, error, df = (
                part[None]
                for part in welch_of_samples(
                    values[labels == levels[1]], values[labels == levels[0]]
                )
            )
        else:
            test = (
                "paired t"
                if len(levels) == 2 and not self.covariates
                else "paired linear model"
                if paired
                else "linear model"
            )
            nuisance = self._nuisance(subject, units, of_cell, paired)
            effect, error, df = _linear_model(
                values, 1.0 * (labels[:, None] == np.array(levels[1:])), nuisance
            )
        context.note(f"Compared {len(units)} samples by a {test} test.")
        t, margin = effect / error, special.stdtrit(df, 0.975) * error
        p = t_p_value(t, df)
        table = tidy(
            subject.names,
            pd.Index([f"{level} vs {levels[0]}" for level in levels[1:]]),
            score=(t if self.measure == "usage" else -t).T,
            p_value=p.T,
            p_adjusted=adjust(p).T,
            effect=effect.T,
            ci_low=(effect - margin).T,
            ci_high=(effect + margin).T,
            df=df.T,
        ).assign(measure=self.measure, test=test)
        nearest = squared_distances(subject.cells, subject.positions).argmin(axis=1)
        n_nearest = np.zeros(values.shape, int)
        np.add.at(n_nearest, (of_cell[kept], nearest[kept]), 1)
        per_unit = {name: column.to_numpy() for name, column in units.items() if name != "sample"}
        samples = tidy(
            subject.names,
            pd.Index(units["sample"]),
            **per_unit,
            **{n: v.T for n, v in measures.items()},
            n_nearest=n_nearest.T,
        )
        centres = units.join(pd.DataFrame(means).add_prefix("dim_"))
        return Findings(
            table,
            {"samples": samples.rename(columns={"feature": "sample"}), "sample_means": centres},
        )

    def _units(self, subject: Subject, context: Context) -> tuple[pd.DataFrame, Array]:
        """Return one row for each sample in each condition, and each cell's row or -1."""
        pairs = pd.DataFrame(
            {
                name: subject.column(key).astype("string").array
                for name, key in (("sample", self.sample_key), ("condition", self.condition))
            }
        )
        groups = pairs.groupby(["sample", "condition"])
        units = (
            groups.size()
            .reset_index(name="n_cells")
            .astype({"sample": object, "condition": object, "n_cells": int})
        )
        large = (units["n_cells"] >= self.min_cells).to_numpy()
        if not large.all():
            context.note(
                f"{np.count_nonzero(~large)} samples with fewer than {self.min_cells} cells "
                "were left out."
            )
        numbers = np.append(np.where(large, np.cumsum(large) - 1, -1), -1)
        return units[large].reset_index(drop=True), numbers[
            groups.ngroup().fillna(-1).to_numpy(int)
        ]

    def _levels(self, subject: Subject, units: pd.DataFrame) -> list[str]:
        """Return the conditions that have samples, the reference first."""
        sizes = units["condition"].value_counts()
        ordered = pd.factorize(subject.column(self.condition), sort=True)[1]
        levels = [level for level in pd.Series(ordered).astype("string") if level in sizes]
        if len(levels) < 2 or sizes.min() < 2:
            found = ", ".join(f"{level}: {sizes[level]}" for level in levels[:10]) or "none"
            raise InputError(
                f"Comparing {self.condition!r} needs at least 2 conditions, each with at least 2 "
                f"samples of {self.min_cells} cells. The samples in each are {found}."
            )
        reference = levels[0] if self.reference is None else str(self.reference)
        if reference not in levels:
            raise unknown("reference condition", reference, levels)
        return [reference, *(level for level in levels if level != reference)]

    def _nuisance(
        self, subject: Subject, units: pd.DataFrame, of_cell: Array, paired: bool
    ) -> Array:
        """Return the design's other columns: the intercept or the donors, and the covariates."""
        parts = [pd.get_dummies(units["sample"]) if paired else np.ones(len(units))]
        for name in self.covariates:
            column = subject.column(name)[of_cell >= 0]
            by_unit = column.groupby(of_cell[of_cell >= 0])
            if (by_unit.count() == 0).any():
                raise InputError(
                    f"The covariate {name!r} is missing for "
                    f"{units['sample'][by_unit.count().idxmin()]!r}."
                )
            if is_numeric(column):
                values = by_unit.mean().astype(float)
                parts.append((values - values.mean()) / (values.std() or 1))
            elif by_unit.nunique().max() > 1:
                raise InputError(f"The covariate {name!r} varies within a sample.")
            else:
                parts.append(pd.get_dummies(by_unit.first()))
        return np.column_stack(parts).astype(float)


def _linear_model(values: Array, contrasts: Array, nuisance: Array) -> Estimates:
    """Return ordinary least squares estimates for the columns of `contrasts`."""
    design, n_contrasts = np.column_stack([contrasts, nuisance]), contrasts.shape[1]
    rank = np.linalg.matrix_rank(design)
    if rank < np.linalg.matrix_rank(nuisance) + n_contrasts:
        raise InputError(
            "The conditions cannot be told apart from the samples or covariates, which are "
            "confounded with them."
        )
    if (df := len(design) - rank) < 1:
        raise InputError(f"{len(design)} samples are too few for a model with {rank} terms.")
    inverse = np.linalg.pinv(design, rtol=1e-10)
    variance = np.square(values - design @ (inverse @ values)).sum(axis=0) / df
    errors = np.sqrt(
        np.outer(
            np.square(inverse[:n_contrasts]).sum(axis=1),
            np.where(variance > 1e-24, variance, np.nan),
        )
    )
    return inverse[:n_contrasts] @ values, errors, np.full(errors.shape, float(df))
