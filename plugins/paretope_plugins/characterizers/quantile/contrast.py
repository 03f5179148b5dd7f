"""The closest bin against other cells, within strata, for all archetypes from one sort."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from paretope.plugins import Cells
from paretope.toolkit import Array
from paretope.toolkit.jit import kernel
from paretope.toolkit.lanes import WIDTH, below, load, padded, repeat, store, where
from paretope.toolkit.stats import skewed_p_value, t_p_value, welch
from paretope.toolkit.usage_kernels import lane_matrix


def distance_bins(cells: Cells, positions: Array, n_bins: int) -> Array:
    """Return cells × K bin numbers; 0 is closest."""
    return np.column_stack([_bins(cells.squared_distances(each), n_bins) for each in positions])


def _bins(distances: Array, n_bins: int) -> Array:
    """Cut at the sorted values, which is much quicker than ranking. Ties go by their order."""
    ordered, bins = np.sort(distances), np.zeros(len(distances), np.uint8)
    for first in -(-np.arange(1, n_bins) * len(distances) // n_bins):
        beyond = distances >= ordered[first]
        if n_tied := first - np.searchsorted(ordered, ordered[first]):
            beyond[np.flatnonzero(distances == ordered[first])[:n_tied]] = False
        bins += beyond
    return bins


class Sums(NamedTuple):
    """All that the tests need of a feature. `stack` adds a last axis of features."""

    moments: Array  # 3 × K: the closest bin's excess score, its null variance and third moment
    binned: Array  # 2 × K × bins: sums of the values and of their squares

    @classmethod
    def stack(cls, sums: list["Sums"]) -> "Sums":
        """Join the sums of many features."""
        return cls(*(np.stack(part, axis=-1) for part in zip(*sums, strict=True)))


class Contrast:
    """One binning of the cells."""

    def __init__(
        self, bins: Array, strata: Array, n_bins: int, furthest: bool, ranked: bool
    ) -> None:
        self._bins, self._strata, self._n_bins, self._ranked = bins, strata, n_bins, ranked
        self._first_other = n_bins - 1 if furthest else 1
        self._sizes = np.array([np.bincount(column, minlength=n_bins) for column in bins.T])
        masks = bins == 0, self.compared(bins)
        self._bits = np.column_stack([mask @ (1 << np.arange(bins.shape[1])) for mask in masks])
        self._counts = [
            padded(np.column_stack([np.bincount(strata, column) for column in mask.T]))
            for mask in masks
        ]

    def compared(self, bins: Array) -> Array:
        """Say which entries of `bins` take part."""
        return (bins == 0) | (bins >= self._first_other)

    def sums(self, rows: Array, values: Array) -> Sums:
        """Return the sums of a feature, given its non-zero entries."""
        strata = self._strata[rows]
        keys = strata * (2 * np.abs(values).max(initial=0) + 1) + values
        arrays = keys.argsort(), rows, values, strata, self._bits, *self._counts
        moments = _moments(self._ranked, *arrays)[:, : self._bins.shape[1]]
        return Sums(moments, _bin_sums(rows, values, self._bins, self._n_bins))

    def statistics(self, sums: Sums, calibrate: bool, inflation: float = 1) -> dict[str, Array]:
        """Return the table's columns, each K × features."""
        excess, variance, third = sums.moments
        sizes, others = self._sizes[:, :, None], slice(self._first_other, None)
        n = np.stack([sizes[:, 0], sizes[:, others].sum(axis=1)])
        totals, squares = np.stack(
            [sums.binned[:, :, 0], sums.binned[:, :, others].sum(axis=2)], axis=1
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            means, curves = totals / n, sums.binned[0] / sizes
            deviation = np.sqrt(np.where(variance > 0, variance, np.nan))
            score = excess / (deviation * inflation)
            if calibrate:
                p = skewed_p_value(score, third / deviation**3)
            elif self._ranked:  # with the continuity correction, on the scale of the weighted ranks
                p = 2 * ndtr(-(np.abs(excess) - 0.5 / (n.sum(axis=0) + 1)).clip(min=0) / deviation)
            else:
                difference, error, df = welch(
                    means, (squares - totals * means).clip(min=0) / (n - 1), n
                )
                score = np.where(np.isnan(score), np.nan, difference / error)
                p = t_p_value(score, df)
        per_bin = {f"bin_{number + 1}": curves[:, number] for number in range(self._n_bins)}
        return {
            "score": score,
            "p_value": p,
            "mean_closest": means[0],
            "mean_other": means[1],
            **per_bin,
        }


@kernel
def _bin_sums(rows: Array, values: Array, bins: Array, n_bins: int) -> Array:
    sums = np.zeros((2, bins.shape[1], n_bins))
    for entry in range(len(rows)):
        for k in range(bins.shape[1]):
            place = bins[rows[entry], k]
            sums[0, k, place] += values[entry]
            sums[1, k, place] += values[entry] ** 2
    return sums


@kernel
def _moments(
    ranked: bool,
    order: Array,
    rows: Array,
    values: Array,
    strata: Array,
    bits: Array,
    n_closest: Array,
    n_compared: Array,
) -> Array:
    """Sum, over the strata, the closest bin's excess score and its moments under shuffling.

    Scores are values or midranks, measured from that of zero so that zeros cost nothing.
    """
    moments = lane_matrix(3, n_closest.shape[1])
    for lane in range(0, n_closest.shape[1], WIDTH):
        excess = variance = third = repeat(0.0)
        end = 0
        while end < len(order):
            start, stratum = end, strata[order[end]]
            n, n_negative = load(n_compared, stratum, lane), repeat(0.0)
            n_zero = n
            while end < len(order) and strata[order[end]] == stratum:
                present = where(bits[rows[order[end]], 1] >> lane, 1.0, 0.0)
                n_zero -= present
                n_negative += present * (1.0 if values[order[end]] < 0 else 0.0)
                end += 1
            n_before = in_closest = first = second = cubes = repeat(0.0)
            while start < end:
                value, n_tied, n_tied_closest = values[order[start]], repeat(0.0), repeat(0.0)
                while start < end and values[order[start]] == value:
                    n_tied_closest += where(bits[rows[order[start]], 0] >> lane, 1.0, 0.0)
                    n_tied += where(bits[rows[order[start]], 1] >> lane, 1.0, 0.0)
                    start += 1
                rank = n_before - n_negative + 0.5 * n_tied + (0.5 if value > 0 else -0.5) * n_zero
                score = rank if ranked else repeat(value)
                n_before += n_tied
                in_closest += n_tied_closest * score
                first += n_tied * score
                second += n_tied * score * score
                cubes += n_tied * score * score * score
            # Van Elteren's weight lets strata of different sizes add up.
            weight = 1.0 / (n + 1.0) if ranked else repeat(1.0)
            share, mean = load(n_closest, stratum, lane) / n, first / n
            squares = second - first * mean
            cubes = cubes - 3.0 * mean * second + 2.0 * first * mean * mean
            spread = n * share * (1.0 - share) / (n - 1.0) * weight * weight
            varies = below(1.0, n) & below(1e-12 * second, squares)
            excess += where(varies, (in_closest - share * first) * weight, 0.0)
            variance += where(varies, spread * squares, 0.0)
            skewness = spread * weight * (1.0 - 2.0 * share) * n / (n - 2.0) * cubes
            third += where(varies & below(2.0, n), skewness, 0.0)
        store(moments, 0, lane, excess)
        store(moments, 1, lane, variance)
        store(moments, 2, lane, third)
    return moments
