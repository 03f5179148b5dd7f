"""Which row of a table names its columns."""

import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from paretope.errors import InputError
from paretope.toolkit import Array
from paretope.toolkit.text import Delimited
from paretope_plugins.readers.table.names import HEADING, IDENTIFIER
from paretope_plugins.readers.table.numerals import MISSING, NUMBER_LIKE, to_numbers

_FIRST_ROWS, _FIRST_FIELDS = range(10, 5_000), 100_000
_COMPARED_ROWS, _COMPARED_COLUMNS = 60, 200
_REMARK = re.compile(r"#[# ]|#1\.\d$|!\w+_")  # a comment, GCT's version, GEO's descriptions


@dataclass(frozen=True)
class Header:
    """The top of a table."""

    names: list[str]
    """Each field of the header. Where one is empty, so is the name."""
    n_lines: int
    """This many lines precede the data."""
    n_fields: int
    """Most rows have this many fields, counting empty ones at the end."""
    above: list[list[str]]
    """These are the titles and remarks."""
    first_rows: list[list[str]]
    """These are the first rows of the data."""


def find_header(source: Delimited, named: bool | None, note: Callable[[str], None]) -> Header:
    """Skip the titles. If the next row holds numbers, `named` may say whether they are names."""
    path, (n_remarks, lines, rows) = source.path, _top(source)
    compared = rows[n_remarks : n_remarks + _COMPARED_ROWS]
    body = compared[len(compared) // 2 :]
    if len(compared) < 3 or not (numeric := _numeric_places(body)):
        raise InputError(f"{path} has no columns of numbers, or fewer than three rows.")
    body = [row for row in body if sum(map(bool, row)) > 1] or body  # not the remarks below
    n_fields, n_filled = statistics.mode(map(len, body)), statistics.mode(map(extent, body))
    too_short = None
    # The last comment may be the header.
    start = n_remarks - (n_remarks > 0 and rows[n_remarks - 1][0].startswith("# "))
    for number in range(start, len(rows) - 1):
        row, below = rows[number], rows[number + 1 :]
        if len(row) < n_fields and extent(row) == n_filled - 1 and _start_with_names(body):
            row = ["", *row]  # R gives the rows' names no heading
        fields = [row[place] for place in numeric if place < len(row) and row[place]]
        if len(fields) <= len(numeric) / 2 or len(row) < n_filled:
            title = number < n_remarks or extent(rows[number]) < max(n_filled / 2, 2)
            too_short = None if title else number
            continue
        in_words = not _is_data(row, numeric)
        if number < n_remarks and not _is_data(below[0], numeric):
            continue
        if named is None:
            named = in_words or _numbers_are_names(source, lines[number], row, below, numeric)
        if named:
            _refuse_shifted(source, lines[number], row, numeric)
            if not in_words:
                note(f"Took the numbers in line {lines[number]} for the columns' names.")
            bare = set(numeric[1:])  # only the first column of numbers may be the rows' own numbers
            names = [n or (f"column {p + 1}" if p in bare else "") for p, n in enumerate(row)]
            if _is_blank(below[0], numeric):  # a row of units, where there are none
                note(f"Left out line {lines[number + 1]}, which has no numbers.")
                return Header(names, lines[number + 1], n_fields, rows[:number], below[1:])
            return Header(names, lines[number], n_fields, rows[:number], below)
        if too_short is not None:
            raise InputError(
                f"Line {lines[too_short]} of {path} names too few of the {n_filled:,} columns "
                "below it. Name every column, or remove that line."
            )
        note(
            "The table has no header, so its columns are numbered. If its first row is one, pass "
            "header=True (--set table.header=true)."
        )
        names = [f"column {place + 1}" for place in range(max(map(extent, body)))]
        before = lines[number - 1] if number else 0
        return Header(names, before, n_fields, rows[:number], rows[number:])
    raise InputError(f"{path} has no row that names its columns.")


def _top(source: Delimited) -> tuple[int, list[int], list[list[str]]]:
    """Return how many remarks come first, and the first rows with their line numbers."""
    n_remarks, n_fields, lines, rows = 0, 0, list[int](), list[list[str]]()
    for line, row in source.rows():
        if len(rows) == n_remarks and _REMARK.match(row[0]):
            n_remarks += 1
        else:
            n_fields += len(row)
        lines.append(line)
        rows.append(row)
        n_rows = len(rows) - n_remarks
        if n_rows == _FIRST_ROWS.stop or (n_rows in _FIRST_ROWS and n_fields > _FIRST_FIELDS):
            break
    return n_remarks, lines, rows


def extent(row: list[str]) -> int:
    """Count the fields up to the last one that is filled."""
    return next((place + 1 for place in reversed(range(len(row))) if row[place]), 0)


def _numeric_places(rows: list[list[str]]) -> list[int]:
    found = [
        [p for p, f in enumerate(r[:_COMPARED_COLUMNS]) if NUMBER_LIKE.fullmatch(f)] for r in rows
    ]
    return np.flatnonzero(np.bincount(np.fromiter(chain(*found), int)) * 3 > len(rows)).tolist()


def _is_data(row: list[str], numeric: list[int]) -> bool:
    """Tell whether the row has numbers where the others do, or says that they are missing."""
    fields = [row[p] for p in numeric if p < len(row) and not MISSING.fullmatch(row[p])]
    return bool(fields) and all(map(NUMBER_LIKE.fullmatch, fields))


def _is_blank(row: list[str], numeric: list[int]) -> bool:
    return len(row) > numeric[-1] and all(MISSING.fullmatch(row[place]) for place in numeric)


def _start_with_names(rows: list[list[str]]) -> bool:
    first = {row[0] for row in rows}
    fractions = all(NUMBER_LIKE.fullmatch(name) and not name.isdecimal() for name in first)
    return len(first) >= 0.9 * len(rows) and not fractions


def _refuse_shifted(source: Delimited, line: int, row: list[str], numeric: list[int]) -> None:
    """A spreadsheet that has opened a table of R's has every name one column too far left."""
    last = numeric[-1]
    if last == extent(row) < len(row) and all(row[:last]) and numeric[0] > 0:
        raise InputError(
            f"Line {line} of {source.path} has no name for the last column of numbers. If "
            f"{row[0]!r} belongs to the second column, move the names one to the right. Otherwise "
            "name the last column."
        )


def _numbers_are_names(
    source: Delimited, line: int, row: list[str], below: list[list[str]], numeric: list[int]
) -> bool:
    """Tell years, doses or the numbers of cells from a first row of data, or ask."""
    below = [each for each in below[:_COMPARED_ROWS] if len(each) > numeric[-1]]
    labels = {
        place: [each[place] for each in below if place < len(each)]
        for place in range(min(len(row), _COMPARED_COLUMNS))
        if place not in numeric
    }
    labels = {place: column for place, column in labels.items() if column and all(column)}
    if any(row[place] in column for place, column in labels.items()):
        return False
    if not row[0] and all(each[0] for each in below) and _start_with_names(below):
        return True
    if any(row[p] and (HEADING.fullmatch(row[p]) or IDENTIFIER.fullmatch(row[p])) for p in labels):
        return True
    values = _roughly([[each[place] for place in numeric] for each in (row, *below)])
    first, rest = values[0], values[1:]
    low, high = np.fmin.reduce(rest), np.fmax.reduce(rest)
    far = (first < 2 * low - high) | (first > 2 * high - low)
    stands_out = (far | (first % 1 == 0) & ((rest % 1 > 0).mean(axis=0) > 0.7)).mean() >= 0.5
    steps = np.diff(values)
    ordered = np.abs(np.sign(steps).sum(axis=1)) == len(first) - 1
    in_order = len(first) > 2 and ordered[0] and ordered[1:].mean() < 0.5
    unlike = any(
        row[place].isalpha() and all(re.search(r"\d", label) for label in column)
        for place, column in labels.items()
    )
    even = len(first) > 2 and ordered[0] and np.allclose(steps[0], steps[0, 0])
    signs = sum(map(bool, (stands_out, unlike, in_order, even or (in_order and len(first) > 6))))
    if signs == 1 and not (in_order and (first % 1 > 0).any()):
        raise InputError(
            f"Line {line} of {source.path} ({', '.join(row[:5])}) may name the columns or be a "
            "row of data. Pass header=True or header=False (--set table.header=true)."
        )
    return signs > 1


def _roughly(rows: list[list[str]]) -> Array:
    """Read the numbers with the decimal mark that more of them fit."""
    readings = [to_numbers(np.array(rows, object), mark) for mark in ".,"]
    return min(readings, key=lambda reading: reading[1].sum())[0]
