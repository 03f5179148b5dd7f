"""The rows below a table's header, read in blocks into numbers and text."""

import unicodedata
from collections.abc import Iterable, Iterator
from itertools import dropwhile, islice

import numpy as np
import pandas as pd

from paretope.errors import InputError
from paretope.toolkit import Array
from paretope.toolkit.text import Delimited, read_lines
from paretope_plugins.readers.table.header import Header, extent
from paretope_plugins.readers.table.names import SUMMARY
from paretope_plugins.readers.table.numerals import (
    NUMBER_LIKE,
    decimal_mark,
    have_marks,
    to_numbers,
)
from paretope_plugins.readers.table.packed import Packed

MAX_TRAITS = 100  # a wider table is taken for expression, which single precision holds
_BLOCK_CHARACTERS = 2**18
_SWAPPED_MARKS = str.maketrans(".,", ",.")
_GAPS = {"": "+NaN", "NA": "-NaN"}

Rows = Iterable[tuple[int, list[str]]]


class Grid:
    """Reads the columns that are `numeric` as `numbers`, and the others as `text`.

    The columns of `text` are labelled by their places. `remarks` has the first words of each row
    that was left out because it is no data.
    """

    def __init__(
        self, source: Delimited, header: Header, numeric: Array, decimal: str | None
    ) -> None:
        self._source, self._header, self._mark = source, header, decimal
        self.numeric, self.remarks, self._has_gaps = numeric, list[str](), False
        self._numbers_at, self._text_at = np.flatnonzero(numeric), np.flatnonzero(~numeric)
        n_columns = len(self._numbers_at)
        self.numbers = Packed(n_columns, np.float32 if n_columns > MAX_TRAITS else np.float64)
        texts = [np.empty((0, len(self._text_at)), object)]
        for numbers, text in self._blocks():
            self.numbers.append(numbers)
            texts.append(text)
        columns = zip(self._text_at, np.concatenate(texts).T, strict=True)
        self.text = pd.DataFrame(
            {place: list(map(tidy, column)) for place, column in columns},
            range(sum(map(len, texts))),
            dtype=object,
        )

    def _blocks(self) -> Iterator[tuple[Array, Array]]:
        source, n_before = self._source, self._header.n_lines
        if source.sheet is not None:
            yield self._by_field(self._rows())
            return
        layout = self._layout()
        for lines in _in_blocks(islice(read_lines(source.path, source.encoding), n_before, None)):
            yield self._at_once(lines, layout) or self._by_field(source.split(lines, n_before))
            n_before += len(lines)

    def _rows(self) -> Rows:
        return dropwhile(lambda each: each[0] <= self._header.n_lines, self._source.rows())

    def _decimal_mark(self) -> str:
        """Look ahead for the mark, once a number needs it. Whole counts never do."""
        if self._mark is None:
            places = self._numbers_at.tolist()
            rows = ((n, [row[p] for p in places if p < len(row)]) for n, row in self._rows())
            self._mark = decimal_mark(self._source, rows)
        return self._mark

    def _layout(self) -> np.dtype:
        """Describe a usual row for numpy, with one field for each run of numbers or of text."""
        numeric = np.append(self.numeric, [False] * (self._header.n_fields - len(self.numeric)))
        runs = np.split(numeric, np.flatnonzero(np.diff(numeric)) + 1)
        return np.dtype([("", float if run[0] else object, run.shape) for run in runs])

    def _at_once(self, lines: list[str], layout: np.dtype) -> tuple[Array, Array] | None:
        """Read a block of plain numbers with numpy's parser. Return None for any other."""
        delimiter, whole, swap = self._source.delimiter, "".join(lines), self._mark == ","
        if whole.isspace() or (delimiter != " " and f'{delimiter} "' in whole):
            return None
        # numpy knows neither gaps nor decimal commas. What is changed for it is changed back.
        fill = self._has_gaps and delimiter != " " and not any(n in whole for n in _GAPS.values())
        if fill:
            whole = _with_nan(whole, delimiter)
        if swap:
            whole, delimiter = whole.translate(_SWAPPED_MARKS), delimiter.translate(_SWAPPED_MARKS)
        try:
            changed = whole.split("\n") if fill or swap else lines
            rows = np.loadtxt(changed, layout, None, delimiter, quotechar='"', ndmin=1)
        except ValueError:
            return None
        runs = [rows[name] for name in layout.names or ()]
        numbers = np.hstack([run for run in runs if run.dtype != object])
        text = np.hstack(
            [np.empty((len(rows), 0), object), *(r for r in runs if r.dtype == object)]
        )
        if swap:
            text.flat[:] = [each.translate(_SWAPPED_MARKS) for each in text.flat]
        for gap, nan in _GAPS.items() if fill else ():
            text.flat[:] = [each.replace(nan, gap) for each in text.flat]
        text, surplus = np.hsplit(text, [len(self._text_at)])
        if len(rows) != len(lines) - lines.count("\n") or any(surplus.flat):
            return None
        if fill and np.isnan(numbers).all(axis=1).any():  # perhaps a remark
            return None
        if self._mark is None and whole.count(".") > "".join(text.flat).count("."):
            return (numbers, text) if self._decimal_mark() == "." else None
        return numbers, text

    def _by_field(self, rows: Rows) -> tuple[Array, Array]:
        """Read numbers in any spelling, leave out remarks, and say exactly what is wrong."""
        names, path = self._header.names, self._source.path
        rows = [(line, row) for line, row in rows if self._is_data(line, row)]
        cells = padded([row for _, row in rows], len(names))
        typed = cells[:, self._numbers_at]
        mark = self._mark or (self._decimal_mark() if have_marks(typed) else ".")
        numbers, wrong = to_numbers(typed, mark)
        if wrong.any():
            row, column = np.argwhere(wrong)[0]
            found = typed[row, column]
            remedy = "Correct that, or leave it empty."
            if wrong[row].sum() > max(len(self._numbers_at) / 2, 1):
                remedy = "Remove that line if it holds units or more names."
            if NUMBER_LIKE.fullmatch(found):
                remedy = f"That does not fit the decimal mark {mark!r} (decimal=). Correct it."
            raise InputError(
                f"The column {names[self._numbers_at[column]]!r} of {path} holds numbers, but "
                f"line {rows[row][0]:,} has {found!r}. {remedy}"
            )
        self._has_gaps |= bool(np.isnan(numbers).any())
        return numbers, cells[:, self._text_at]

    def _is_data(self, line: int, row: list[str]) -> bool:
        names, n_filled = self._header.names, len(row) - row.count("")
        if not n_filled:
            return False
        label = next(filter(None, row))
        place = row.index(label)
        remark = n_filled == 1 and len(names) > 2 and not NUMBER_LIKE.fullmatch(label)
        if remark or (place < len(names) and self.numeric[place] and SUMMARY.fullmatch(label)):
            self.remarks.append(label)
            return False
        if len(row) > min(len(names), self._header.n_fields) and any(row[extent(names) :]):
            raise InputError(
                f"Line {line:,} of {self._source.path} has more fields than the header has names. "
                f"Put quotes around any field that contains {self._source.delimiter!r}, such as a "
                "name or a number with thousands."
            )
        return True


def padded(rows: list[list[str]], width: int) -> Array:
    """Return the rows as an array of text that is `width` wide."""
    even = [row if len(row) == width else (row + [""] * width)[:width] for row in rows]
    return np.array(even, object).reshape(len(rows), width)


def tidy(text: str) -> str:
    """Strip the text, and write its accents in one way, as macOS does not."""
    return unicodedata.normalize("NFC", text).strip("\0").strip()


def _with_nan(lines: str, delimiter: str) -> str:
    for gap, nan in _GAPS.items():
        for before, after in ((delimiter, delimiter),) * 2 + ((delimiter, "\n"), ("\n", delimiter)):
            lines = lines.replace(before + gap + after, before + nan + after)
    return lines


def _in_blocks(lines: Iterable[str]) -> Iterator[list[str]]:
    """Gather lines, and end no block inside a quoted field."""
    block: list[str] = []
    size = n_quotes = 0
    for line in lines:
        block.append(line)
        size += len(line)
        if '"' in line:
            n_quotes += line.count('"')
        # A lone quote, as in 5" or 3", opens no field, and must not make one block of the rest.
        if size >= _BLOCK_CHARACTERS * (2 if n_quotes % 2 else 1):
            yield block
            block, size, n_quotes = [], 0, 0
    if block:
        yield block
