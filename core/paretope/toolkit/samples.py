"""Columns of `obs` as covariates, and tests that count samples rather than cells."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated, NamedTuple

import numpy as np
import pandas as pd
from pydantic import BeforeValidator, Field

from paretope._data.samples import sample_columns
from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import Context, ObsColumn, Subject
from paretope.toolkit.jit import kernel
from paretope.toolkit.matching import correlations
from paretope.toolkit.stats import t_of_correlation, t_p_value, welch_of_samples

__all__ = ["ASK", "Columns", "SampleKey", "is_numeric", "sample_codes", "testable_columns"]

_CONDITION = re.compile(
    r"condition|treat|stim|genotype|disease|diagnos|perturb|time|stage|(?<![a-z])(day|age)",
    re.IGNORECASE,
)
ASK = "auto"
"""As a `sample_key`, this asks for an error where a column seems to hold samples."""
Columns = Annotated[
    tuple[ObsColumn, ...],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
]
"""This is the type of a parameter that names one column of `obs`, or several."""
SampleKey = Annotated[
    ObsColumn | None,
    Field(
        description="This column of obs names each cell's donor or sample. None states that "
        "cells are independent; 'auto' assumes so, unless a covariate is constant "
        "within the groups of another column."
    ),
]
"""This is the type of a parameter that names the column of samples."""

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


class Pool(NamedTuple):
    """One column's covariates on groups of cells. The `rows` of each are numbers of groups."""

    cells: Array
    """The rows of the cells that have a value."""
    covariates: list[Covariate]
    sums: Array
    """The closeness of each group's cells, summed, as groups × K."""
    samples: Array
    sizes: Array

    def between_samples(self, covariate: Covariate) -> Array:
        """Return `between_samples` for one of the covariates."""
        return between_samples(self.sums, covariate, self.samples, self.sizes)


def is_numeric(column: pd.Series) -> bool:
    """Say whether a column is a quantity.

    Args:
        column: A column of `obs`.

    Returns:
        True for numbers, and False for booleans, text and categories, even those of integers.

    Example:
        >>> is_numeric(pd.Series([1, 2])), is_numeric(pd.Series([1, 2], dtype="category"))
        (True, False)
    """
    return column.dtype.kind in "iuf"


def condition_columns(obs: pd.DataFrame) -> list[str]:
    """List the columns that are named like conditions, such as `treatment` or `day`."""
    return [name for name in obs if _CONDITION.search(str(name))]


def testable_columns(subject: Subject) -> list[str]:
    """List the columns of `obs` that are worth testing.

    Args:
        subject: What the characterizer was given.

    Returns:
        The columns that vary, less those with too many categories, such as barcodes.

    Example:
        >>> testable_columns(subject)
        ['program0', 'program1', 'program2', 'condition', 'donor']
    """
    limit = min(_MAX_LEVELS, len(subject.obs) // 3)
    return [
        name
        for name, column in subject.obs.items()
        if 1 < column.nunique() <= (np.inf if is_numeric(column) else limit)
    ]


def covariates(subject: Subject, columns: Sequence[str]) -> Iterator[Covariate]:
    """Yield each numeric column, and each category that has cells."""
    for name in dict.fromkeys(columns):
        yield from _covariates(name, *_coded(subject, name))


def pool(subject: Subject, name: str, closeness: Array, samples: Array | None) -> Pool:
    """Merge the cells that share a sample and a category, so that a column costs one pass."""
    rows, values, levels = _coded(subject, name)
    owners = np.zeros(len(closeness), np.int64) if samples is None else samples
    if levels is None:
        only = Covariate(name, None, rows, values)
        return Pool(rows, [only], closeness, owners, np.ones(len(closeness)))
    groups = (owners[rows] + 1) * len(levels) + values
    present = np.flatnonzero(sizes := np.bincount(groups))
    sums = _by_group(closeness, rows, (np.cumsum(sizes > 0) - 1)[groups], len(present))
    owners, values = np.divmod(present, max(len(levels), 1))
    each = list(_covariates(name, np.arange(len(present)), values, levels))
    return Pool(rows, each, sums, owners - 1, sizes[present].astype(np.float64))


def _coded(subject: Subject, name: str) -> tuple[Array, Array, pd.Index | None]:
    """Return the rows that have a value, and their numbers, or their codes and the categories."""
    column = subject.column(name)
    if is_numeric(column):
        values = column.to_numpy(np.float64, na_value=np.nan)
        rows = np.flatnonzero(np.isfinite(values))
        return rows, values[rows], None
    codes, levels = pd.factorize(column, sort=True)
    if len(levels) > _MAX_LEVELS:
        raise InputError(f"{name!r} has {len(levels):,} categories; the limit is {_MAX_LEVELS}.")
    rows = np.flatnonzero(codes >= 0)
    return rows, codes[rows], levels


def _covariates(
    name: str, rows: Array, values: Array, levels: pd.Index | None
) -> Iterator[Covariate]:
    if levels is None:
        yield Covariate(name, None, rows, values)
        return
    for code, level in enumerate(levels):
        yield Covariate(name, str(level), rows, (values == code).astype(np.float64))


def sample_codes(
    subject: Subject, sample_key: str | None, columns: Sequence[str], context: Context
) -> Array | None:
    """Number the cells' samples, for a test that counts samples rather than cells.

    Args:
        subject: What the characterizer was given.
        sample_key: The column of samples. None states that cells are independent. `ASK` assumes so,
            but raises an `InputError` if a tested column is constant within another's groups.
        columns: The columns that are to be tested.
        context: A column that looks like samples, but was not named, is noted here.

    Returns:
        Each cell's sample, with -1 where it is missing, or None if cells count as independent.

    Example:
        >>> np.unique(sample_codes(subject, "donor", ["condition"], context))
        array([0, 1, 2, 3, 4, 5, 6, 7])
    """
    if sample_key is None:
        return None
    if sample_key != ASK:
        return pd.factorize(subject.column(sample_key))[0]
    named_first = sorted(subject.obs, key=lambda name: not sample_columns([name]))
    coded = {
        name: pd.factorize(subject.obs[name])
        for name in named_first
        if _may_be_labels(subject.obs[name])
    }
    groupings = {
        name: each for name, each in coded.items() if 2 < len(each[1]) <= len(subject.obs) / 3
    }
    for name in columns if groupings else ():
        column = subject.column(name)
        values, levels = coded.get(name) or pd.factorize(column)
        for other, (groups, labels) in groupings.items():
            finer = len(labels) > len(levels) - is_numeric(column)
            if other != name and len(levels) > 1 and finer and _nested(values, groups):
                raise InputError(
                    f"{name!r} is constant within each {other!r}, and cells of one sample are not "
                    f"replicates. Pass sample_key={other!r}, or sample_key=None if they are "
                    "independent."
                )
    for other in sample_columns(groupings):
        context.note(
            f"Cells were tested as independent. If {other!r} holds samples, pass it as sample_key."
        )
    return None


def _may_be_labels(column: pd.Series) -> bool:
    """Tell ids that became floats, as one missing value makes them, from measurements."""
    if column.dtype.kind != "f" or sample_columns([column.name]):
        return True
    return all(part.nunique() <= _MAX_LEVELS for part in (column.iloc[: 10 * _MAX_LEVELS], column))


def _nested(codes: Array, groups: Array) -> bool:
    """Say whether each group has one code. Missing ones, which are -1, do not count."""
    known = (codes >= 0) & (groups >= 0)
    codes, groups, any_one = codes[known], groups[known], np.zeros(groups.max() + 1, np.int64)
    any_one[groups] = codes
    return bool(known.any() and np.array_equal(any_one[groups], codes))


def between_samples(
    closeness: Array, covariate: Covariate, samples: Array, sizes: Array | None = None
) -> Array:
    """Return a p-value for each archetype's column of `closeness`, with samples as the units.

    A covariate that is constant within most samples is compared between their means. One that
    varies within them gets a slope in each, and the slopes are tested against zero. With
    `sizes`, each row is the sum over that many cells.
    """
    sizes = np.ones(len(samples)) if sizes is None else sizes
    sums = _by_sample(
        closeness, sizes, covariate.rows, covariate.values, samples, samples.max() + 1
    )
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
    levels, counts = np.unique(x, return_counts=True)
    if len(levels) > 2:
        return t_p_value(t_of_correlation(correlations(x[:, None], y)[0], len(x)), len(x) - 2)
    if len(levels) < 2 or counts.min() < 2:
        return untested
    difference, error, df = welch_of_samples(y[x == levels[1]], y[x == levels[0]])
    return t_p_value(difference / error, df)


@kernel
def _by_group(closeness: Array, rows: Array, groups: Array, n_groups: int) -> Array:
    sums = np.zeros((n_groups, closeness.shape[1]))
    for place in range(len(rows)):
        for k in range(closeness.shape[1]):
            sums[groups[place], k] += closeness[rows[place], k]
    return sums


@kernel
def _by_sample(
    closeness: Array, sizes: Array, rows: Array, values: Array, samples: Array, n_samples: int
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
        offset, size = values[place] - first[sample], sizes[rows[place]]
        n[sample] += size
        offsets[sample] += size * offset
        squares[sample] += size * offset**2
        for k in range(closeness.shape[1]):
            totals[sample, k] += closeness[rows[place], k]
            products[sample, k] += closeness[rows[place], k] * offset
    return n, first, offsets, squares, totals, products


def covariates_table(
    subject: Subject, found: Sequence[tuple[Covariate, Mapping[str, Array | float]]]
) -> pd.DataFrame:
    """Return the rows of many covariates, which all have the same figures."""
    if not found:
        raise InputError("The columns have no values.")
    k, (each, figures) = len(subject.names), zip(*found, strict=True)

    def text(labels: Iterable[str]) -> Array:
        return np.repeat(np.array(list(labels), dtype=object), k)

    return pd.DataFrame(
        {
            "archetype": np.tile(np.array(subject.names, dtype=object), len(each)),
            "feature": text(one.feature for one in each),
            **{
                name: np.concatenate([np.full(k, own[name]) for own in figures])
                for name in figures[0]
            },
            "column": text(one.column for one in each),
            "category": text(one.category or "" for one in each),
        }
    )
