"""Reasons to doubt a fit or one of its archetypes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from paretope._data.cells import Cells
from paretope._types import Array
from paretope.plugins import Model
from paretope.toolkit.jit import kernel
from paretope.toolkit.usage import isolation

Flag = tuple[int | None, str, str]  # the archetype, the kind of flag, and the message

_MIN_NEAREST = 20
_MAX_RANKED = 20_000


def dimension_flags(n_signal: int | None, n_dims: int, raised: bool) -> Iterator[Flag]:
    """Flag a fit whose dimensions are partly or wholly noise."""
    if n_signal == 0:
        yield None, "noise", "No dimension stands above noise, so the archetypes may mean nothing."
    elif raised:
        message = (
            f"Only {n_signal} of the {n_dims} dimensions that this many archetypes need stand "
            "above noise."
        )
        yield None, "dimensions", message


def geometry_flags(model: Model, cells: Cells) -> Iterator[Flag]:
    """Flag archetypes that no cell needs, and those that only an outlier or two need."""
    positions, usage = model.positions, model.usage
    if len(positions) == 1:
        return
    close = 1e-4 * cells.total / len(cells)  # a hundredth of the cells' radius, squared
    gaps = np.square(positions[:, None] - positions).sum(axis=2)
    np.fill_diagonal(gaps, np.inf)
    parts = np.array(Cells(usage).map(lambda block: _extent(block.values)))
    highest, n_major = parts[:, 0].max(axis=0), parts[:, 1].sum(axis=0)
    for k, distance in enumerate(isolation(positions)):
        if gaps[k].min() < close:
            yield k, "duplicate", "lies on another archetype. Fit fewer."
        elif distance < close or highest[k] < 0.05:
            yield k, "unused", "is not needed by any cell. Fit fewer archetypes."
        elif 1 <= n_major[k] <= 2 and highest[k] > 0.9 and len(cells) >= 20 * len(positions):
            some = "one outlying cell" if n_major[k] == 1 else "two outlying cells"
            yield (
                k,
                "outlier",
                f"rests on {some}. Check for debris or doublets, or fit with robust='bisquare'.",
            )


@kernel
def _extent(usage: Array) -> Array:
    """Return each archetype's highest usage, and how many cells use it by more than half."""
    extent = np.zeros((2, usage.shape[1]))
    for cell in range(len(usage)):
        for k in range(usage.shape[1]):
            extent[0, k] = max(extent[0, k], usage[cell, k])
            extent[1, k] += usage[cell, k] > 0.5
    return extent


def sample_flags(usage: Array, samples: pd.Series) -> Iterator[Flag]:
    """Flag archetypes whose nearest cells come from one sample that is not most of the data."""
    codes, labels = pd.factorize(samples)
    n_nearest = max(_MIN_NEAREST, len(usage) // (10 * usage.shape[1]))
    if len(labels) < 2 or len(usage) < 4 * n_nearest or usage.shape[1] == 1:
        return
    overall = np.bincount(codes + 1, minlength=len(labels) + 1)[1:] / len(codes)
    for k, column in enumerate(usage.T):
        nearest = codes[np.argpartition(-column, n_nearest)[:n_nearest]]
        shares = np.bincount(nearest + 1, minlength=len(labels) + 1)[1:] / n_nearest
        top = shares.argmax()
        if shares[top] >= 0.9 and overall[top] <= 0.7:
            yield (
                k,
                "donor",
                (
                    f"rests on one {samples.name}: {shares[top]:.0%} of its nearest cells are from "
                    f"{labels[top]}, which has {overall[top]:.0%} of all cells."
                ),
            )


def depth_flags(usage: Array, depth: Array) -> Iterator[Flag]:
    """Flag archetypes whose usage follows sequencing depth."""
    step = len(depth) // _MAX_RANKED + 1
    table = pd.DataFrame(np.column_stack([depth[::step], usage[::step]]))
    for k, correlation in enumerate(table.corr("spearman").to_numpy()[0, 1:]):
        if abs(correlation) >= 0.7 and len(depth) >= _MIN_NEAREST:
            yield (
                k,
                "depth",
                (
                    f"follows sequencing depth (Spearman correlation {correlation:.2f}), "
                    "so it may be technical."
                ),
            )


def flag_table(flags: list[Flag], names: tuple[str, ...]) -> pd.DataFrame:
    """Return the flags as `Fit.flags` holds them."""
    rows = [(None if k is None else names[k], kind, message) for k, kind, message in flags]
    return pd.DataFrame(rows, columns=["archetype", "flag", "message"], dtype=object)
