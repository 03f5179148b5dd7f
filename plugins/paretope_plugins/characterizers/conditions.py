"""Shifts between conditions, with samples as the units."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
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
from paretope.toolkit.strata import stratum_means

Estimates = tuple[Array, Array, Array]  # differences, standard errors and df: contrasts × K
Comparison = Callable[[Array], Estimates]  # of samples × K values

_ALPHA = 0.05
_LEAK = 0.02  # of a shift, seen in the other archetypes of simulated counts


@dataclass(frozen=True)
class Conditions(Characterizer):
    """Test whether samples of one condition use each archetype more than those of another."""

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
        Literal["usage", "distance"],
        Field(description="A sample's mean usage, or the paper's distance of its mean cell."),
    ] = "usage"
    min_cells: Annotated[int, Field(ge=1, description="Smaller samples are left out.")] = 10

    @classmethod
    def example_parameters(cls, adata: Any) -> dict[str, Any]:
        """Name the planted design."""
        return {"condition": "condition", "sample_key": "donor"}

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return t statistics, positive where a condition has more of an archetype."""
        context.check()
        units, of_cell = self._units(subject, context)
        levels = self._levels(subject, units)
        test, compare = self._design(subject, units, of_cell, levels)
        context.note(f"Compared {len(units)} samples by a {test} test.")
        means, usage = (_means(each, of_cell) for each in (subject.cells.load(), subject.usage))
        measures = {"distance": cdist(means, subject.positions), "usage": usage}
        if self.measure == "usage":
            values = 100 * usage
            plain, freed = compare(values), compare(values @ _without_spill(subject.usage))
            figures = _figures(plain, _less_leak(plain), _less_leak(freed))
            leaders = _leaders(values, compare, figures["p_adjusted"] <= _ALPHA)
        else:
            values = measures["distance"]
            figures = _figures(compare(values))
            figures["score"] *= -1
            leaders = np.full(figures["score"].shape, -1)
        table = tidy(
            subject.names,
            pd.Index([f"{level} vs {levels[0]}" for level in levels[1:]]),
            **{name: each.T for name, each in figures.items()},
            reference_mean=values[units["condition"] == levels[0]].mean(axis=0)[:, None],
            follows=np.array([*subject.names, ""], object)[leaders].T,
        ).assign(measure=self.measure, test=test)
        nearest = squared_distances(subject.cells, subject.positions).argmin(axis=1)
        n_nearest = np.bincount(
            (of_cell + 1) * len(subject.names) + nearest, minlength=usage.size + len(subject.names)
        )
        per_unit = {name: column.to_numpy() for name, column in units.items() if name != "sample"}
        samples = tidy(
            subject.names,
            pd.Index(units["sample"]),
            **per_unit,
            **{n: v.T for n, v in measures.items()},
            n_nearest=n_nearest.reshape(len(units) + 1, -1)[1:].T,
        )
        centres = units.join(pd.DataFrame(means).add_prefix("dim_"))
        return Findings(
            table,
            {"samples": samples.rename(columns={"feature": "sample"}), "sample_means": centres},
        )

    def _design(
        self, subject: Subject, units: pd.DataFrame, of_cell: Array, levels: list[str]
    ) -> tuple[str, Comparison]:
        """Return the test that the design calls for: its name, and its function."""
        labels = units["condition"].to_numpy()
        paired = units.groupby("sample")["condition"].size().gt(1).mean() >= 0.5
        plain = len(levels) == 2 and not self.covariates
        if plain and not paired:
            return "Welch", partial(_welch, labels == levels[1])
        contrasts = 1.0 * (labels[:, None] == np.array(levels[1:]))
        nuisance = self._nuisance(subject, units, of_cell, paired)
        name = "paired t" if plain else "paired linear model" if paired else "linear model"
        return name, partial(_linear_model, contrasts, nuisance)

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


def _means(values: Array, groups: Array) -> Array:
    """Return the mean row of each group. Group -1 is left out."""
    return stratum_means(values, groups + 1)[1:]


def _without_spill(usage: Array) -> Array:
    """Return the map that frees a sample's mean usages of what other archetypes' cells bring along.

    The cells that one archetype dominates use the others a little, and each kind in its own way.
    So when a sample swaps one kind for another, every mean usage moves. The map reads the means as
    shares of the kinds, and then lets all other kinds use an archetype equally.
    """
    k, dominant = usage.shape[1], usage.argmax(axis=1)
    sizes = np.bincount(dominant, minlength=k)
    kinds, present = np.eye(k), np.flatnonzero(sizes)
    kinds[present] = _means(usage, dominant)[present]
    others = sizes[:, None] * (1 - np.eye(k))
    usual = (others * kinds).sum(axis=0) / others.sum(axis=0).clip(min=1)
    return np.linalg.pinv(kinds) @ np.where(np.eye(k), kinds, usual)


def _less_leak(estimates: Estimates) -> Estimates:
    """Take from each effect what the largest may have leaked into it, since no fit is exact."""
    effect, error, df = estimates
    return effect - np.sign(effect) * _LEAK * np.abs(effect).max(axis=1, keepdims=True), error, df


def _figures(*estimates: Estimates) -> dict[str, Array]:
    """Return the first estimate's effect, with the test and interval that all of them allow."""
    effect, error, df = (np.array(each) for each in zip(*estimates, strict=True))
    t, margin = effect / error, special.stdtrit(df, 1 - _ALPHA / 2) * error
    agree = np.all(t * t[0] > 0, axis=0)
    p = t_p_value(t * agree, df).max(axis=0)
    return {
        "score": np.sign(t[0]) * np.abs(t).min(axis=0) * agree,
        "p_value": p,
        "p_adjusted": adjust(p),
        "effect": effect[0],
        "ci_low": (effect - margin).min(axis=0),
        "ci_high": (effect + margin).max(axis=0),
        "df": df[0],
    }


def _leaders(usage: Array, compare: Comparison, called: Array) -> Array:
    """Return, for each contrast and archetype, the archetype whose shift explains its own, or -1.

    Where one archetype grows and all others shrink in proportion, they keep their shares of what it
    leaves. Two archetypes cannot show that, since either may be the one that moved.
    """
    effects, leaders = compare(usage)[0], np.full(called.shape, -1)
    for contrast, leader in enumerate(np.abs(effects).argmax(axis=1)):
        others = np.arange(usage.shape[1]) != leader
        if others.sum() < 2 or not called[contrast, leader]:
            continue
        left = usage[:, others].sum(axis=1, keepdims=True).clip(min=1e-12)
        unexplained = np.abs(compare(usage[:, others] / left * left.mean())[0][contrast])
        shifts = np.abs(effects[contrast, others])
        in_step = unexplained.sum() < shifts.sum() / 3
        follows = called[contrast, others] & (unexplained < shifts / 2) & in_step
        leaders[contrast, others] = np.where(follows, leader, -1)
    return leaders


def _welch(chosen: Array, values: Array) -> Estimates:
    """Return Welch's estimates for the `chosen` samples against the rest."""
    effect, error, df = welch_of_samples(values[chosen], values[~chosen])
    return effect[None], error[None], df[None]


def _linear_model(contrasts: Array, nuisance: Array, values: Array) -> Estimates:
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
