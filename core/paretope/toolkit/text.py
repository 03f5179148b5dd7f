"""Delimited text and workbooks, as spreadsheets and other locales save them."""

import csv
import io
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import pandas as pd

from paretope.errors import InputError, unknown

__all__ = ["WORKBOOK_SUFFIXES", "Delimited", "read_text"]

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
"""`Delimited.read` opens these as workbooks, and any other file as text."""

# Other code pages cannot be told from a few accented names, so they must be asked for.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_SNIFFED_LINES, _SNIFFED_CHARACTERS = 50, 100_000


@dataclass(frozen=True)
class Delimited:
    r"""A file's text, and what separates its fields.

    Example:
        >>> from pathlib import Path
        >>> from paretope.toolkit.text import Delimited
        >>> _ = Path("sets.csv").write_text("set;gene\nliver;Alb\n")
        >>> list(Delimited.read(Path("sets.csv")).rows())
        [(1, ['set', 'gene']), (2, ['liver', 'Alb'])]
    """

    path: Path
    """The text came from this file, which errors name."""
    text: str
    """This is the whole text, decoded."""
    delimiter: str
    """This character separates the fields."""

    @classmethod
    def read(cls, path: Path, encoding: str | None = None, sheet: str | None = None) -> "Delimited":
        """Open a text file, perhaps compressed, or one sheet of a workbook.

        Args:
            path: The file.
            encoding: The text's encoding, if it is not Unicode or Western European.
            sheet: The sheet, if a workbook has a table on several.

        Returns:
            The text with its delimiter. A sheet is turned into comma-separated text.
        """
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            return cls(path, _sheet(path, sheet).to_csv(header=False, index=False), ",")
        from clevercsv import Detector

        text = read_text(path, encoding)
        lines = [line for line in text[: 20 * _SNIFFED_CHARACTERS].splitlines() if line.strip()]
        enough = min(_SNIFFED_CHARACTERS // max(map(len, lines)) + 4, _SNIFFED_LINES)
        dialect = Detector().detect("\n".join(lines[:enough]), delimiters=list(",;\t| "))
        return cls(path, text, (dialect and dialect.delimiter) or ",")

    def rows(self, n: int | None = None) -> Iterator[tuple[int, list[str]]]:
        """Split the text into rows, and leave out the blank ones.

        Args:
            n: Stop after this many rows. By default all are given.

        Returns:
            For each row, the number of its last line and its stripped fields.
        """
        reader = csv.reader(
            io.StringIO(self.text, newline=None), delimiter=self.delimiter, strict=True
        )
        stripped = ((reader.line_num, [field.strip() for field in row]) for row in reader)
        try:
            yield from islice((each for each in stripped if any(each[1])), n)
        except csv.Error as error:  # unless it is strict, an open quote swallows the later rows
            raise InputError(f"A quote in {self.path} is not closed properly ({error}).") from None


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the text of a file that may be compressed.

    Args:
        path: The file. A suffix such as `.gz` tells its compression.
        encoding: The text's encoding, if it is not Unicode or Western European.

    Returns:
        The text, without a byte order mark. A missing or empty file is an `InputError`.

    Example:
        >>> from pathlib import Path
        >>> from paretope.toolkit.text import read_text
        >>> _ = Path("name.txt").write_text("Müller glia", encoding="utf-16")
        >>> read_text(Path("name.txt"))
        'Müller glia'
    """
    import fsspec
    from charset_normalizer import from_bytes

    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    try:
        with fsspec.filesystem("file").open(str(path), compression="infer") as file:
            content = file.read()
        text = (
            content.decode(encoding)
            if encoding
            else from_bytes(content, cp_isolation=_ENCODINGS).best()
        )
    except (OSError, EOFError, LookupError, UnicodeError) as error:
        raise InputError(f"{path} cannot be read as text: {error}") from error
    if text is None:
        raise InputError(
            f"{path} is not text in Unicode or a Western European encoding. Save it as UTF-8 "
            "or, for a data table, pass encoding= (--encoding)."
        )
    if not (text := str(text).lstrip("\ufeff")).strip():
        raise InputError(f"{path} is empty.")
    return text


def _sheet(path: Path, name: str | None) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    filled = {title: sheet for title, sheet in sheets.items() if min(sheet.shape) > 1}
    if name is None and len(filled) != 1:
        raise InputError(
            f"{path} has {len(filled)} sheets with a table. "
            f"Pass table= (--table) with one of: {', '.join(sheets)}."
        )
    if name is not None and name not in sheets:
        raise unknown("sheet", name, sheets)
    return next(iter(filled.values())) if name is None else sheets[name]
