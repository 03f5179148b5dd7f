"""Numbers as locales write them."""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from paretope.errors import InputError
from paretope.toolkit import Array
from paretope.toolkit.text import Delimited, Number

NUMBER_LIKE = re.compile(r"(?!\d\d?\.\d\d?\.\d{2,4}$)[+\-−]?[.,]?\d[\d.,'’\s]*([eE][+-]?\d+)?\s*%?")
MISSING = re.compile(
    r"|-+|[–?.]|n\.?/?[ad]\.?|nan|null|none|[+-]?inf(inity)?|#[\w/]+[!?]?", re.IGNORECASE
)
_MARKED = r"\d[.,]|[.,]\d"
_ENOUGH_EVIDENCE, _ENOUGH_DOUBT = 20, 20_000
_WITH_MARK = {
    mark: re.compile(
        rf"(?=.*\d)[+\-−]?(?:[1-9]\d?\d?(?:[{other}'’\s]\d{{3}})+(?:[{mark}]\d*)?"
        rf"|(?=[{mark}]?\d)\d*(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?)\s*%?"
    )
    for mark, other in (".,", ",.")
}


def hold_numbers(cells: Array) -> Array:
    """Tell for each column of text whether it holds numbers, but for a few stray words."""
    codes, texts = pd.factorize(cells.ravel())
    kinds = [0 if NUMBER_LIKE.fullmatch(t) else 1 if MISSING.fullmatch(t) else 2 for t in texts]
    found = np.array(kinds, np.int8)[codes].reshape(cells.shape)
    numbers, words = (found == 0).sum(axis=0), (found == 2).sum(axis=0)
    return (numbers > words) & (words <= np.maximum(numbers // 9, 1))


def have_marks(cells: Array) -> bool:
    """Tell whether any of the numbers depends on the decimal mark."""
    typed = cells.ravel()[~_stored(cells)]
    return bool(pc.any(pc.match_substring_regex(pa.array(typed, pa.string()), _MARKED)).as_py())


def to_numbers(cells: Array, mark: str) -> tuple[Array, Array]:
    """Return the numbers, with NaN where one is missing, and where there is something else."""
    flat, stored = cells.ravel(), _stored(cells)
    text = pa.array(flat, pa.string())
    plain = pc.match_substring_regex(text, rf"^-?\d+([{mark}]\d+)?([eE][+-]?\d+)?$")
    plain = plain.to_numpy(zero_copy_only=False) | stored
    values, wrong = np.empty(len(flat)), np.zeros(len(flat), bool)
    values[plain] = pc.replace_substring(text.filter(plain), mark, ".").cast(pa.float64())
    codes, others = pd.factorize(flat[~plain])
    numbers = [_number(other, mark) for other in others]
    values[~plain] = np.array(numbers, float)[codes]
    wrong[~plain] = np.array([number is None for number in numbers], bool)[codes]
    return values.reshape(cells.shape), wrong.reshape(cells.shape)


def _stored(cells: Array) -> Array:
    return np.fromiter(map(Number.__instancecheck__, cells.flat), bool, cells.size)


def _number(text: str, mark: str) -> float | None:
    if _WITH_MARK[mark].fullmatch(text):
        return float(re.sub(rf"[^\deE+\-{mark}]", "", text.replace("−", "-")).replace(mark, "."))
    return np.nan if MISSING.fullmatch(text) else None


def decimal_mark(source: Delimited, rows: Iterable[tuple[int, list[str]]]) -> str:
    """Find the mark from numbers such as 0,5 or 1.234,5 that can be read in only one way."""
    evidence: Counter[str] = Counter()
    doubts: list[tuple[int, int, str]] = []
    with_whole_numbers: set[int] = set()
    for line, row in rows:
        for place, text in enumerate(row):
            if text.isdecimal():
                with_whole_numbers.add(place)
            elif not isinstance(text, Number) and re.search(_MARKED, text):
                fitting = [mark for mark in ".," if _WITH_MARK[mark].fullmatch(text)]
                if len(fitting) == 2:
                    doubts.append((line, place, text))
                else:
                    evidence.update(fitting)
            if evidence.total() >= _ENOUGH_EVIDENCE:
                return evidence.most_common(1)[0][0]
        if len(doubts) > _ENOUGH_DOUBT:
            break
    if evidence:
        return evidence.most_common(1)[0][0]
    # Commas between fields go with decimal points, as in 1.234 and 12.000, or "1,234" and 12. But
    # a column that has 1.234 and 12 came from elsewhere.
    by_commas = source.sheet is None and source.delimiter == ","
    beside_whole_numbers = any(place in with_whole_numbers for _, place, _ in doubts)
    for line, _, text in doubts:
        if not by_commas or ("." in text) == beside_whole_numbers:
            raise InputError(
                f"In line {line:,} of {source.path}, {text} may have decimals or thousands, and no "
                "other number tells which. Pass the decimal mark as decimal='.' or decimal=',' "
                "(--decimal)."
            )
    return "."
