"""Which rows of a delimited file are the data, and which of its columns are numbers."""

import io
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from paretope.errors import InputError
from paretope.toolkit.text import Delimited

_PROBED_ROWS = 60
_NUMBER_LIKE = re.compile(r"[+\-−]?[.,]?\d[\d.,'’\s]*([eE][+-]?\d+)?\s*%?")
_MISSING = re.compile(r"|-+|[–?.]|n\.?/?[ad]\.?|nan|null|none|[+-]?inf|#[\w/]+[!?]?", re.IGNORECASE)
_IDENTIFIER = re.compile(
    r"|id|index|row|nr|no\.?|#|.+[ _.]id|.+(?-i:[a-z]I[Dd])|unnamed: 0", re.IGNORECASE
)
_SUMMARY = re.compile(r"(grand )?total|sum|mean|average", re.IGNORECASE)


def read_grid(source: Delimited, decimal: str | None, note: Callable[[str], None]) -> pd.DataFrame:
    """Return the table under its header, with columns of floats and columns of text."""
    path, (names, n_skipped) = source.path, _header(source, note)
    identifiers = {place: str for place, name in enumerate(names) if _IDENTIFIER.fullmatch(name)}

    def parse(mark: str) -> pd.DataFrame:
        # The lines are skipped here, since pandas counts a quoted line break in its own way.
        lines = io.StringIO(source.text, newline=None)
        for _ in range(n_skipped):
            lines.readline()
        table = pd.read_csv(
            lines,
            sep=source.delimiter,
            names=range(len(names)),
            index_col=False,
            dtype=identifiers,
            decimal=mark,
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
            float_precision="round_trip",
        )
        return table.dropna(how="all").dropna(axis=1, how="all")

    mark = decimal or ("," if source.delimiter == ";" else ".")
    table = parse(mark)
    if decimal is None and (other := _other_mark(path, table, mark, source.delimiter, identifiers)):
        table = parse(mark := other)
    table = _without_footer(table, note)
    for place, cells in _numbers_as_text(table, identifiers).items():
        table[place] = _numbers(path, cells, mark, names[place])
    return table.set_axis([names[place] for place in table.columns], axis=1).reset_index(drop=True)


def _header(source: Delimited, note: Callable[[str], None]) -> tuple[list[str], int]:
    """Return the columns' names, and how many lines precede the data."""
    path = source.path
    lines, rows = zip(*source.rows(_PROBED_ROWS), strict=True)
    body = rows[len(rows) // 2 :]
    width = max(map(len, body))
    numeric = [
        place
        for place in range(min(width, 200))
        if sum(_is_number(row, place) for row in body) * 3 > len(body)
    ]
    if not numeric or len(rows) < 3:
        raise InputError(f"{path} has no columns of numbers, or fewer than three rows.")
    for number, row in enumerate(rows[:-1]):
        row = [""] * (len(row) == width - 1) + row  # R gives the row names no header
        if len(row) < width or sum(bool(row[place]) for place in numeric) <= len(numeric) / 2:
            continue  # a title
        fields = [row[place] for place in numeric if row[place]]
        counted = all(map(str.isdecimal, fields)) and (np.diff(list(map(int, fields))) > 0).all()
        if (counted and len(fields) > 2) or not all(map(_NUMBER_LIKE.fullmatch, fields)):
            bare = numeric[1:]  # only the first column of numbers may be the rows' own numbers
            return [
                n or (f"column {p + 1}" if p in bare else "") for p, n in enumerate(row)
            ], lines[number]
        note("The table has no header, so its columns are numbered.")
        return [f"column {place + 1}" for place in range(width)], lines[number] - 1
    raise InputError(f"{path} has no row that names its columns.")


def _is_number(row: list[str], place: int) -> bool:
    return place < len(row) and bool(_NUMBER_LIKE.fullmatch(row[place]))


def _numbers_as_text(
    table: pd.DataFrame, identifiers: dict[int, type[str]]
) -> dict[int, pd.Series]:
    """Return the filled cells of each column that pandas left as text, but that holds numbers."""
    found = {}
    for place, kind in table.dtypes.items():
        if kind.kind == "O" and place not in identifiers:
            cells = table[place].dropna().astype(str).astype(object).str.strip()
            cells = cells[~cells.str.fullmatch(_MISSING)]
            dates = cells.str.fullmatch(r"\d\d?\.\d\d?\.\d{2,4}")
            if (cells.str.fullmatch(_NUMBER_LIKE) & ~dates).mean() >= 0.9:
                found[place] = cells
    return found


def _pattern(mark: str) -> str:
    """Match a number with this decimal mark, whose thousands may be set apart."""
    groups = rf"[1-9]\d?\d?(?:[{',.'.replace(mark, '')}'’\s]\d{{3}})+"
    return rf"[+\-−]?(?:{groups}|\d*)(?:[{mark}]\d*)?(?:[eE][+-]?\d+)?\s*%?"


def _other_mark(
    path: Path, table: pd.DataFrame, mark: str, delimiter: str, identifiers: dict[int, type[str]]
) -> str | None:
    """Return the other decimal mark, if the numbers that pandas could not read show it."""
    other = ",.".replace(mark, "")
    cells = pd.concat([pd.Series(dtype=object), *_numbers_as_text(table, identifiers).values()])
    fits, fits_other = (cells.str.fullmatch(_pattern(each)).astype(bool) for each in (mark, other))
    if (fits_other & ~fits).sum() > (fits & ~fits_other).sum():
        return other
    settled = (fits & ~fits_other).any() or (table.select_dtypes("float") % 1 > 0).any(axis=None)
    doubtful = cells[fits & cells.str.contains(other, regex=False).astype(bool)]
    if len(doubtful) and not settled and delimiter != ",":
        raise InputError(
            f"In {path}, {doubtful.iloc[0]} may have decimals or thousands. "
            "Pass decimal= (--decimal) with the decimal mark."
        )
    return None


def _numbers(path: Path, cells: pd.Series, mark: str, name: str) -> pd.Series:
    if not (valid := cells.str.fullmatch(_pattern(mark)) & cells.str.contains(r"\d")).all():
        raise InputError(
            f"The column {name!r} of {path} holds numbers, but also {cells[~valid].iloc[0]!r}. "
            "Correct that, or leave it empty."
        )
    plain = cells.str.replace("−", "-").str.replace(rf"[^\deE+\-{mark}]", "", regex=True)
    return plain.str.replace(mark, ".").astype(float)


def _without_footer(table: pd.DataFrame, note: Callable[[str], None]) -> pd.DataFrame:
    """Drop remarks and a row of totals below the data; the totals would become an archetype."""
    while len(table) > 1:
        filled = table.iloc[-1].dropna()
        label = next((value.strip() for value in filled if isinstance(value, str)), "")
        remark = len(filled) == 1 and table.shape[1] > 2 and " " in label
        if not (remark or _SUMMARY.fullmatch(label)):
            break
        note(f"Left out the last row, {label!r}.")
        table = table.iloc[:-1].copy()
    return table
