"""The one place that decides what a matrix's values are, and how to get counts out of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy import sparse

from paretope._data.decoding import Decoding
from paretope._data.matrix import Matrix
from paretope._data.unit import common_units
from paretope._types import Array
from paretope.errors import InputError

Values = Literal["counts", "log", "scaled", "traits"]

_MAX_LOG = 25.0  # log2 of 30 million; no logarithm of expression is larger
_BASES = (np.e, 2.0, 10.0)
_PRECISIONS = (1e-6, 6e-4, 5e-3)  # single precision, half precision or four digits, three digits
_N_RUNS, _SAMPLE_ENTRIES = 8, 1 << 21
_MIN_ENTRIES = 4  # of a cell, for them to be multiples of one value other than by chance

_AS_COUNTS = "which are normalised and logged as they are read"
_AS_THEY_ARE = "which are used as they are"
# Each kind's `values`, its rank where several matrices are on offer, and its words.
_KINDS: dict[str, tuple[Values, int, str]] = {
    "whole": ("counts", 0, f"counts, {_AS_COUNTS}"),
    "fractional": ("counts", 0, f"fractional counts, {_AS_COUNTS}"),
    "divided": ("counts", 1, "normalised counts, from which the counts are recovered"),
    "linear": ("counts", 2, f"unlogged values, {_AS_COUNTS}"),
    "logged": ("log", 1, "logarithms{base}, from which the counts are recovered"),
    "log": ("log", 2, "log values{base}, {treatment}"),
    "quantile": ("log", 3, f"quantile-normalised values, {_AS_THEY_ARE}"),
    "scaled": ("scaled", 3, f"scaled values, {_AS_THEY_ARE}"),
    "mixed": ("counts", 4, "counts in some cells and logarithms in others"),
    "traits": ("traits", 0, "traits, which are standardised"),
}


@dataclass(frozen=True)
class Reading:
    """What a matrix holds."""

    kind: str
    base: float | None = None
    """The base of its logarithms, where that is known."""
    floor: float = 0.0
    """The value of no counts. It is 0 unless logarithms were taken of x plus other than 1."""
    divisor: float = 1.0
    """Values whose counts are gone are divided by this, to be of the size of counts."""
    step: float = 0.0
    """The last decimal place that rounding has left."""
    precision: float = _PRECISIONS[0]
    least_unit: float | None = None
    """What a count is worth in the deepest cells, or None if it is 1 in all cells."""

    @classmethod
    def of(
        cls, matrix: Matrix, declared: Values | None = None, base: float | None = None
    ) -> "Reading":
        """Judge from some of the rows, within what was `declared`. `base` is a mere hint."""
        if declared in ("scaled", "traits"):
            return cls(declared)
        if declared != "log" and _are_counts(_sample(matrix, 2).data):  # the usual case, quickly
            return cls("whole")
        return _judged(_sample(matrix, _N_RUNS), declared, base)

    @property
    def values(self) -> Values:
        """What the matrix holds, in the words of `values=`."""
        return _KINDS[self.kind][0]

    @property
    def rank(self) -> int:
        """The lower this is, the nearer the values are to counts."""
        return _KINDS[self.kind][1]

    @property
    def recovers(self) -> bool:
        """Whether counts are recovered from other values."""
        return self.kind in ("divided", "logged")

    @property
    def gives(self) -> Values:
        """What plugins get."""
        return "counts" if self.recovers else self.values

    @property
    def words(self) -> str:
        """What the values are, and what is done with them."""
        other = self.base not in (None, np.e)
        words = _KINDS[self.kind][2].format(
            base=f" to base {self.base:g}" if other else "",
            treatment="which are brought to the natural base" if other else _AS_THEY_ARE,
        )
        return words + f", after division by {self.divisor:,g}" * (self.divisor != 1)

    def units(self, matrix: Matrix, check: Callable[[], None]) -> Array | None:
        """Return what one count is worth in each row, if counts are recovered."""
        if (least := self.least_unit) is None:
            return np.ones(matrix.n_rows) if self.recovers else None

        def visit(_: slice, block: sparse.csr_array) -> Array:
            units, lowest = self._units(block)
            return np.where(units > 0, units, lowest.clip(max=least))

        matrix = replace(matrix, decoding=Decoding(self.floor))
        return np.concatenate(list(matrix.blocks.anywhere(matrix.visiting(visit), check=check)))

    def decoding(self, units: Array | None, *, signed: bool) -> Decoding | None:
        """Return the way to what plugins get, or None if they get the stored values."""
        factor = float(np.log(self.base or np.e)) / self.divisor
        clip = self.recovers or (signed and self.values == "counts")
        if factor == 1 and not clip:
            return None
        return Decoding(self.floor, factor, self.kind == "logged", units, clip)

    def _units(self, block: sparse.csr_array) -> tuple[Array, Array]:
        """Return `common_units` of a block whose floor has been subtracted."""
        data = block.data
        errors = self.precision * (np.abs(data) + 2 * abs(self.floor))
        errors += self.step if self.floor else self.step / 2
        if self.base is not None:
            factor = np.log(self.base)
            data = np.expm1(factor * data.clip(max=_MAX_LOG))
            errors = (1 + data) * (1.1 * factor * errors + 2e-7)
        return common_units(data, errors, block.indptr)


def _sample(matrix: Matrix, n_runs: int) -> sparse.csr_array:
    """Return the rows with values, among a few runs. A store is slow to pick single rows."""
    length = int(np.clip(_SAMPLE_ENTRIES // len(matrix.places), 128, 1024)) // _N_RUNS
    starts = np.linspace(0, max(matrix.n_rows - length, 0), n_runs).astype(int)
    runs = [slice(start, start + length) for start in starts]
    parts = map(matrix.subset, runs) if matrix.n_rows > n_runs * length else [matrix]
    sample = sparse.vstack(
        [block for part in parts for block in part.blocks.here(part.visiting(lambda _, b: b))],
        "csr",
    )
    sample.data[~np.isfinite(sample.data)] = 0
    sample.eliminate_zeros()
    return sample[np.diff(sample.indptr) > 0]


def _judged(sample: sparse.csr_array, declared: Values | None, hint: float | None) -> Reading:
    data = sample.data
    whole = bool((data == np.rint(data)).all())
    if not len(data) or (whole and declared == "log"):
        return Reading("log" if declared == "log" else "whole")
    bases = [] if whole or declared == "counts" else [*dict.fromkeys([hint or np.e, *_BASES])]
    if (negative := data < 0).any():
        few = negative.mean() < 0.1 and -data[negative].sum() < 0.05 * data.sum()
        if few and declared != "log":
            rest = _judged(sample.maximum(0), declared, hint)
            # Intensities above a background have no zeros, and more negative values.
            plausible = sample.nnz < 0.7 * np.prod(sample.shape) or negative.mean() < 0.01
            if rest.values == "counts" and (declared or rest.rank < 2 or plausible):
                return rest
        if declared == "counts":
            raise InputError("The matrix has many negative values, so it cannot be read as counts.")
        return _above_floor(sample, bases) or Reading(declared or "scaled")
    if _are_counts(data):
        return Reading("whole")
    if declared is None and _are_partly_logged(sample, hint):
        return Reading("mixed")
    small = bool(data.max() <= _MAX_LOG)
    ways = [Reading("divided")] * (declared != "log") + [
        Reading("logged", b) for b in bases * small
    ]
    if found := _recovered(sample, ways) or _above_floor(sample, bases * small):
        return found
    if whole:
        return Reading("whole")
    if declared is None and _have_one_distribution(sample):
        return Reading("quantile" if small else "scaled")
    if declared is None and _have_one_variance(sample):
        return Reading("scaled")
    base = _base_of_equal_totals(sample, bases * small)
    if declared == "log" or base or (declared is None and small and not _look_unlogged(sample)):
        return Reading("log", base or hint)
    if _lie_near_counts(data):
        return Reading("fractional")
    totals = sample.sum(axis=1)
    if _spread(totals) > 0.05 and totals.max() > 1.01:
        return Reading("linear")
    # Shares and TPM have no natural size, but log(1 + x) needs one. Most low values are one count.
    depth = np.clip(np.median(totals) / np.quantile(data, 0.25), 100, 1e5)
    return Reading("linear", divisor=float(10 ** np.rint(np.log10(np.median(totals) / depth))))


def _are_counts(data: Array) -> bool:
    """Say whether values are whole, and are not counts per million that were rounded."""
    whole = ((data == np.rint(data)) & (data >= 0)).all()
    return bool(whole and np.count_nonzero(data == 1) > 0.01 * len(data))


def _are_partly_logged(sample: sparse.csr_array, hint: float | None) -> bool:
    """Say whether some cells hold counts and the others the logarithms of counts."""
    fractional = np.logical_or.reduceat(sample.data != np.rint(sample.data), sample.indptr[:-1])
    counted = ~fractional & (np.diff(sample.indptr) >= 5 * _MIN_ENTRIES)
    if counted.mean() < 0.05 or not fractional.any():
        return False
    return _judged(sample[fractional], None, hint).kind == "logged"


def _recovered(sample: sparse.csr_array, ways: list[Reading]) -> Reading | None:
    """Return the way in which nearly every cell's values are multiples of one value, if any is."""
    telling = sample[np.diff(sample.indptr) >= _MIN_ENTRIES]
    if not ways or 2 * telling.nnz <= sample.nnz:
        return None
    telling = telling[:: -(-telling.nnz // 100_000)]
    step = _last_place(telling.data[:: -(-telling.nnz // 5000)] + ways[0].floor)
    n_distinct = [len(set(row)) for row in np.split(telling.data, telling.indptr[1:-1])[:9]]
    sharp = step < 1e-5 or np.median(n_distinct) > 30
    for precision in _PRECISIONS:
        # Few or vague values fit a small unit by chance, so most cells must have a count of 1.
        best, found = 0.0 if sharp and precision == _PRECISIONS[0] else 0.5, None
        for way in (replace(each, step=step, precision=precision) for each in ways):
            units, lowest = way._units(telling)
            known = units > 0
            score = np.sum(1 / np.rint(lowest[known] / units[known])) / len(units)
            if known.mean() >= 0.8 and score > best:
                undivided = np.mean(np.abs(units[known] - 1) < max(step, 10 * precision)) > 0.9
                least = None if undivided else float(np.quantile(units[known], 0.05))
                best, found = score, replace(way, least_unit=least)
        if found:
            return found
    return None


def _above_floor(sample: sparse.csr_array, bases: list[float]) -> Reading | None:
    """Recover counts from log(x + c), where every gene without counts has the value log(c)."""
    floor = float(sample.data.min())
    if np.count_nonzero(sample.data == floor) < 0.01 * np.prod(sample.shape):
        return None
    if (above := sample.toarray() - floor).min() < 0 or above.max() > 2 * _MAX_LOG:
        return None
    return _recovered(sparse.csr_array(above), [Reading("logged", base, floor) for base in bases])


def _last_place(data: Array) -> float:
    """Return 0.01 for values with two decimals, and so on, or 0 if they were not rounded."""
    for decimals in range(9):
        if (np.abs(data - data.round(decimals)) <= 2e-7 * np.abs(data)).all():
            return 10.0**-decimals
    return 0.0


def _have_one_distribution(sample: sparse.csr_array) -> bool:
    """Say whether most cells have the same highest values, as quantile normalisation makes them."""
    top = np.sort(sample[:: -(-sample.shape[0] // 64)].toarray(), axis=1)[:, -5:]
    usual = np.median(top, axis=0)
    return len(top) > 2 and usual[0] < usual[-1] and np.isclose(top, usual, 1e-4, 0).mean() > 0.6


def _have_one_variance(sample: sparse.csr_array) -> bool:
    """Say whether each gene was divided by its deviation, which raises the rare ones' values."""
    n_cells, seen = sample.shape[0], np.bincount(sample.indices, minlength=sample.shape[1])
    genes = seen >= 5
    if not genes.any():
        return False
    sums, squares = (each.sum(axis=0)[genes] for each in (sample, sample.power(2)))
    deviations = np.sqrt(np.maximum(squares / n_cells - (sums / n_cells) ** 2, 0))
    if np.quantile(np.abs(deviations - 1), 0.75) < 0.05:
        return True
    if sample.max() > _MAX_LOG and 0.5 < np.median(deviations) <= deviations.max() < 2.5:
        return True
    if genes.sum() < 20 or np.ptp(seen[genes]) < n_cells / 10:
        return False
    with np.errstate(invalid="ignore", divide="ignore"):
        return bool(np.corrcoef(np.log(seen[genes]), np.log(sums / seen[genes]))[0, 1] < -0.5)


def _base_of_equal_totals(sample: sparse.csr_array, bases: list[float]) -> float | None:
    """Return the base whose powers give all cells the same total, or nearly so."""
    if not bases or sample.shape[0] < 3:
        return None
    spreads = [_spread((sample * np.log(base)).expm1().sum(axis=1)) for base in bases]
    best, second = sorted([*spreads, _spread(sample.sum(axis=1))])[:2]
    return bases[spreads.index(best)] if best in spreads and best < min(0.05, second / 3) else None


def _look_unlogged(sample: sparse.csr_array) -> bool:
    """Tell unlogged values from logarithms, where none is too large for a logarithm."""
    data, totals = sample.data, sample.sum(axis=1)
    normalised = len(totals) > 2 and _spread(totals) < 1e-3
    means = totals / np.diff(sample.indptr)
    long_tail = np.median(sample.max(axis=1).toarray().ravel() / means) > 8
    return totals.max() <= 1.01 or (normalised and long_tail) or _lie_near_counts(data)


def _lie_near_counts(data: Array) -> bool:
    """Say whether values gather at whole numbers, or just below them as corrected counts do."""
    nearness = np.cos(2 * np.pi * (data + 0.05))
    parts = [nearness[(low < data) & (data <= low + 1)] for low in (0.5, 1.5, 2.5)]
    gather = all(len(part) and part.mean() > 0.3 for part in parts)
    return gather or np.mean(data == np.rint(data)) > 0.3


def _spread(totals: Array) -> float:
    low, middle, high = np.quantile(totals, [0.1, 0.5, 0.9])
    return float((high - low) / middle)
