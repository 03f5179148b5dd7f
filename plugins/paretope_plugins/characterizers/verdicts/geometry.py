"""Archetypes that no cell needs, or that rest on an outlier or on one sample."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from paretope.plugins import Cells, Subject
from paretope.toolkit import Array
from paretope.toolkit.jit import kernel
from paretope.toolkit.usage import count_purest, isolation

Flag = tuple[int | None, str, str]  # the archetype, the kind of flag, and the message

_MIN_CELLS = 80  # to tell that an archetype rests on one sample


def dimension_flags(n_signal: int | None, k: int) -> Iterator[Flag]:
    """Flag a fit whose dimensions are partly or wholly noise."""
    if n_signal == 0 and k > 1:
        yield None, "noise", "No dimension stands above noise, so the archetypes may mean nothing."
    elif n_signal and n_signal < k - 1:
        message = (
            f"Only {n_signal} of the {k - 1} dimensions that this many archetypes need stand "
            "above noise."
        )
        yield None, "dimensions", message


def geometry_flags(subject: Subject) -> Iterator[Flag]:
    """Flag archetypes that no cell needs, and those that only an outlier or two need."""
    positions, cells = subject.positions, subject.sample.cells
    close = 1e-4 * cells.total / len(cells)  # a hundredth of the cells' radius, squared
    gaps = np.square(positions[:, None] - positions).sum(axis=2)
    np.fill_diagonal(gaps, np.inf)
    parts = np.array(Cells(subject.usage).map(lambda block: _extent(block.values)))
    highest, n_major = parts[:, 0].max(axis=0), parts[:, 1].sum(axis=0)
    many = len(subject.usage) >= 20 * len(positions)
    for k, distance in enumerate(isolation(positions)):
        if gaps[k].min() < close:
            yield k, "duplicate", "lies on another archetype. Fit fewer."
        elif distance < close or highest[k] < 0.05:
            yield k, "unused", "is not needed by any cell. Fit fewer archetypes."
        elif 1 <= n_major[k] <= 2 and highest[k] > 0.9 and many:
            some = "one outlying cell" if n_major[k] == 1 else "two outlying cells"
            advice = "Check for debris or doublets, or fit with robust='bisquare'."
            yield k, "outlier", f"rests on {some}. {advice}"


@kernel
def _extent(usage: Array) -> Array:
    """Return each archetype's highest usage, and how many cells use it by more than half."""
    extent = np.zeros((2, usage.shape[1]))
    for cell in range(len(usage)):
        for k in range(usage.shape[1]):
            extent[0, k] = max(extent[0, k], usage[cell, k])
            extent[1, k] += usage[cell, k] > 0.5
    return extent


def nearest_cells(usage: Array) -> list[Array]:
    """Return the rows of each archetype's purest cells: a few, and none that it does not lead."""
    sizes = count_purest(usage)
    return [
        np.argsort(-column, kind="stable")[:n] for column, n in zip(usage.T, sizes, strict=True)
    ]


def sample_flags(nearest: list[Array], samples: pd.Series) -> Iterator[Flag]:
    """Flag archetypes whose nearest cells come from one sample that is not most of the data."""
    codes, labels = pd.factorize(samples)
    if len(labels) < 2 or len(codes) < _MIN_CELLS:
        return
    overall = np.bincount(codes + 1, minlength=len(labels) + 1)[1:] / len(codes)
    for k, rows in enumerate(nearest):
        shares = np.bincount(codes[rows] + 1, minlength=len(labels) + 1)[1:] / len(rows)
        top = shares.argmax()
        if shares[top] >= 0.9 and overall[top] <= 0.7 and overall[top] ** len(rows) < 1e-3:
            message = (
                f"rests on one {samples.name}: {shares[top]:.0%} of its nearest cells are from "
                f"{labels[top]}, which has {overall[top]:.0%} of all cells."
            )
            yield k, "donor", message
