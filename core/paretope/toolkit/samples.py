"""Columns of `obs` as covariates, and tests that count samples rather than cells."""

from collections.abc import Iterator, Sequence
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from paretope._fitting.flags import SAMPLE_COLUMN
from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import Context, ObsColumn, Subject
from paretope.toolkit.jit import kernel
from paretope.toolkit.matching import correlations
from paretope.toolkit.stats import t_of_correlation, t_p_value, welch_of_samples

ASK = "auto"
Columns = Annotated[
    tuple[ObsColumn, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]
SampleKey = Annotated[
    ObsColumn | None,
    Field(
        description="The column of donors or samples. None states that cells are independent; "
        "'auto' assumes so, unless a covariate is constant within the groups of another column."
    ),
]

_MAX_LEVELS = 200


class Covariate(NamedTuple):
    """A numeric column, or one category of a column as 0 and 1, on the cells that have a value."""

    column: str
    category: str | None
    rows: Array
    values: Array

    @property
    def feature(self) -> str:
        """The name in a findings table."""
        return self.column if self.category is None else f"{self.column}={self.category}"


def is_numeric(column: pd.Series) -> bool:
    """Say whether a column is a quantity. Booleans and integer categories are not."""
    return column.dtype.kind in "iuf"


def testable_columns(subject: Subject) -> list[str]:
    """List the columns that vary, leaving out those with too many categories, such as barcodes."""
    limit = min(_MAX_LEVELS, len(subject.obs) // 3)
    return [
        name
        for name, column in subject.obs.items()
        if 1 < column.nunique() <= (np.inf if is_numeric(column) else limit)
    ]


def covariates(subject: Subject, columns: Sequence[str]) -> Iterator[Covariate]:
    """Yield each numeric column, and each category that has cells."""
    for name in dict.fromkeys(columns):
        column = subject.column(name)
        if is_numeric(column):
            values = column.to_numpy(np.float64, na_value=np.nan)
            rows = np.flatnonzero(np.isfinite(values))
            yield Covariate(name, None, rows, values[rows])
            continue
        codes, levels = pd.factorize(column, sort=True)
        if len(levels) > _MAX_LEVELS:
            raise InputError(
                f"{name!r} has {len(levels):,} categories; the limit is {_MAX_LEVELS}."
            )
        rows = np.flatnonzero(codes >= 0)
        codes = codes[rows]
        for code, level in enumerate(levels):
            yield Covariate(name, str(level), rows, (codes == code).astype(np.float64))


def sample_codes(
    subject: Subject, sample_key: str | None, columns: Sequence[str], context: Context
) -> Array | None:
    """Return each cell's sample (-1 if missing), or None where cells count as independent."""
    if sample_key is None:
        return None
    if sample_key != ASK:
        return pd.factorize(subject.column(sample_key))[0]
    groupings = {
        name: column
        for name, column in subject.obs.items()
        if column.dtype.kind != "f" and 2 < column.nunique() <= len(column) / 3
    }
    for name in columns:
        column = subject.column(name)
        n_levels = column.nunique()
        for other, groups in groupings.items():
            finer = groups.nunique() > n_levels - is_numeric(column)
            if (
                other != name
                and n_levels > 1
                and finer
                and column.groupby(groups.to_numpy(), observed=True).nunique().max() == 1
            ):
                raise InputError(
                    f"{name!r} is constant within each {other!r}, and cells of one sample are not "
                    f"replicates. Pass sample_key={other!r}, or sample_key=None if they are "
                    "independent."
                )
    for other in filter(SAMPLE_COLUMN.search, map(str, groupings)):
        context.note(
            f"Cells were tested as independent. If {other!r} holds samples, pass it as sample_key."
        )
    return None


def between_samples(closeness: Array, covariate: Covariate, samples: Array) -> Array:
    """Return a p-value for each archetype's column of `closeness`, with samples as the units.

    A covariate that is constant within most samples is compared between their means. One that
    varies within them gets a slope in each, and the slopes are tested against zero.
    """
    sums = _by_sample(closeness, covariate.rows, covariate.values, samples, samples.max() + 1)
    n, first, offsets, squares, totals, products = (part[sums[0] > 0] for part in sums)
    varies, untested = squares > 0, np.full(closeness.shape[1], np.nan)
    if varies.sum() >= max(2, len(varies) / 2):
        shifts = offsets / n
        slopes = (products - shifts[:, None] * totals)[varies] / (squares - shifts * offsets)[
            varies, None
        ]
        error = slopes.std(axis=0, ddof=1) / np.sqrt(len(slopes))
        return t_p_value(slopes.mean(axis=0) / np.where(error > 0, error, np.nan), len(slopes) - 1)
    x, y = first + offsets / n, totals / n[:, None]
    levels, sizes = np.unique(x, return_counts=True)
    if len(levels) > 2:
        return t_p_value(t_of_correlation(correlations(x[:, None], y)[0], len(x)), len(x) - 2)
    if len(levels) < 2 or sizes.min() < 2:
        return untested
    difference, error, df = welch_of_samples(y[x == levels[1]], y[x == levels[0]])
    return t_p_value(difference / error, df)


@kernel
def _by_sample(
    closeness: Array, rows: Array, values: Array, samples: Array, n_samples: int
) -> tuple[Array, Array, Array, Array, Array, Array]:
    """Sum within each sample. Values count from its first, so a constant gives exact zeros."""
    n, first, offsets, squares = (
        np.zeros(n_samples),
        np.zeros(n_samples),
        np.zeros(n_samples),
        np.zeros(n_samples),
    )
    totals, products = (
        np.zeros((n_samples, closeness.shape[1])),
        np.zeros((n_samples, closeness.shape[1])),
    )
    for place in range(len(rows)):
        sample = samples[rows[place]]
        if sample < 0:
            continue
        if n[sample] == 0:
            first[sample] = values[place]
        offset = values[place] - first[sample]
        n[sample] += 1
        offsets[sample] += offset
        squares[sample] += offset**2
        for k in range(closeness.shape[1]):
            totals[sample, k] += closeness[rows[place], k]
            products[sample, k] += closeness[rows[place], k] * offset
    return n, first, offsets, squares, totals, products


def covariate_table(
    subject: Subject, covariate: Covariate, **figures: Array | float
) -> pd.DataFrame:
    """Return a covariate's rows of a findings table, from one value for each archetype."""
    labels = {"archetype": subject.names, "feature": covariate.feature}
    return pd.DataFrame(
        {**labels, **figures, "column": covariate.column, "category": covariate.category or ""}
    )
