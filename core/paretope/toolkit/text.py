"""Delimited text and workbooks, as spreadsheets and other locales save them."""

import csv
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import pandas as pd

from paretope.errors import InputError, unknown

__all__ = ["WORKBOOK_SUFFIXES", "Delimited", "Number", "read_lines", "read_text"]

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
"""`Delimited.read` opens these as workbooks, and any other file as text."""

_SNIFFED_LINES, _SNIFFED_CHARACTERS = 50, 100_000
# What programs write above a table keeps to no dialect: comments, and GEO's descriptions.
_REMARK = re.compile(r'\s*$|#[# ]|"?!\w+_')


class Number(str):
    """A field that a workbook holds as a number, so that its point is a decimal point.

    Example:
        >>> float(Number("1.234"))
        1.234
    """

    __slots__ = ()


@dataclass(frozen=True)
class Delimited:
    r"""A file of rows, and what separates their fields. Text is read as it is needed.

    Example:
        >>> from pathlib import Path
        >>> from paretope.toolkit.text import Delimited
        >>> _ = Path("sets.csv").write_text("set;gene\nliver;Alb\n")
        >>> list(Delimited.read(Path("sets.csv")).rows())
        [(1, ['set', 'gene']), (2, ['liver', 'Alb'])]
    """

    path: Path
    """This is the file, which errors name."""
    delimiter: str = ","
    """This character separates the fields of a text file."""
    encoding: str | None = None
    """A text file has this encoding. None stands for UTF-8."""
    sheet: list[list[str]] | None = None
    """These are the rows, if the file is a workbook."""

    @classmethod
    def read(cls, path: Path, encoding: str | None = None, sheet: str | None = None) -> "Delimited":
        """Open a text file, perhaps compressed, or one sheet of a workbook.

        Args:
            path: The file.
            encoding: The text's encoding, if it is not UTF-8.
            sheet: The sheet, if a workbook has a table on several.

        Returns:
            The file with its delimiter, or with the sheet's rows.
        """
        if path.suffix.lower() in WORKBOOK_SUFFIXES:
            cells = _sheet(path, sheet).to_numpy().tolist()
            return cls(path, sheet=[list(map(_field, row)) for row in cells])
        from clevercsv import Detector

        sample: list[str] = []
        for line in read_lines(path, encoding):
            if not _REMARK.match(line):
                sample.append(line)
            long = len(sample) > 3 and sum(map(len, sample)) > _SNIFFED_CHARACTERS
            if long or len(sample) == _SNIFFED_LINES:
                break
        if not sample:
            raise InputError(f"{path} has no rows.")
        text = "".join(sample).rstrip("\n").replace("\0", "")
        found = [mark for mark in ",;\t| " if mark in text]
        dialect = Detector().detect(text, delimiters=found) if len(found) > 1 else None
        return cls(path, (dialect and dialect.delimiter) or [*found, ","][0], encoding)

    def rows(self, n: int | None = None) -> Iterator[tuple[int, list[str]]]:
        """Give the rows that are not blank.

        Args:
            n: Stop after this many rows. By default all are given.

        Returns:
            For each row, the number of its last line and its stripped fields.
        """
        rows = self._text_rows() if self.sheet is None else enumerate(self.sheet, 1)
        return islice((each for each in rows if any(each[1])), n)

    def split(self, lines: Iterable[str], n_before: int = 0) -> Iterator[tuple[int, list[str]]]:
        """Split some of the file's lines into rows.

        Args:
            lines: Lines that follow each other, from the start of a row to the end of one.
            n_before: How many lines precede them.

        Returns:
            For each row, the number of its last line and its stripped fields.
        """
        # Unless the reader is strict, an open quote swallows the later rows.
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line = n_before
        try:
            for row in reader:
                yield (line := n_before + reader.line_num), list(map(str.strip, row))
        except csv.Error as error:
            raise InputError(
                f"A quote in line {line + 1:,} of {self.path} is not closed properly ({error})."
            ) from None

    def _text_rows(self) -> Iterator[tuple[int, list[str]]]:
        lines = read_lines(self.path, self.encoding)
        for n_before, line in enumerate(lines):
            if not _REMARK.match(line):
                yield from self.split(chain([line], lines), n_before)
                return
            yield n_before + 1, [field.strip('" \n') for field in line.split(self.delimiter)]


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    r"""Read a text file that may be compressed, line by line.

    Args:
        path: The file. A suffix such as `.gz` tells its compression.
        encoding: The text's encoding, if it is not UTF-8.

    Returns:
        The lines, without a byte order mark, and with `\n` for any line end. A missing or empty
        file is an `InputError`, as is one in another encoding.

    Example:
        >>> from pathlib import Path
        >>> _ = Path("genes.txt").write_bytes(b"Alb\r\nGlul\r\n")
        >>> list(read_lines(Path("genes.txt")))
        ['Alb\n', 'Glul\n']
    """
    import fsspec

    if not path.is_file():
        raise InputError(f"{path} does not exist.")
    try:
        with fsspec.filesystem("file").open(str(path), compression="infer") as file:
            lines = io.TextIOWrapper(file, encoding or "utf-8")
            if not (first := lines.readline().lstrip("\ufeff")):
                raise InputError(f"{path} is empty.")
            if "\0" in first:  # UTF-16 without its mark is valid UTF-8
                raise UnicodeError
            yield first
            yield from lines
    except UnicodeError:
        raise InputError(
            f"{path} is not text in {encoding or 'UTF-8'}. Save it as UTF-8, or pass its encoding= "
            "(--encoding), such as cp1252 for Excel's CSV in Western Europe and America, or "
            "utf-16 for Excel's Unicode text."
        ) from None
    except LookupError:
        raise InputError(
            f"{encoding!r} is no text encoding. Pass encoding= (--encoding) with a name such as "
            "cp1252 or utf-16."
        ) from None
    except EOFError:
        raise InputError(f"{path} is truncated. Copy or download it again.") from None
    except (OSError, zlib.error) as error:
        raise InputError(f"{path} cannot be read as text: {error}") from error


def read_text(path: Path, encoding: str | None = None) -> str:
    """Return the whole text of a file that may be compressed.

    Args:
        path: The file. A suffix such as `.gz` tells its compression.
        encoding: The text's encoding, if it is not UTF-8.

    Returns:
        The lines that `read_lines` gives, joined.

    Example:
        >>> from pathlib import Path
        >>> from paretope.toolkit.text import read_text
        >>> _ = Path("name.txt").write_text("Müller glia", encoding="utf-16")
        >>> read_text(Path("name.txt"), "utf-16")
        'Müller glia'
    """
    return "".join(read_lines(path, encoding))


def _field(cell: object) -> str:
    return Number(cell) if isinstance(cell, float) else str(cell).strip()


def _sheet(path: Path, name: str | None) -> pd.DataFrame:
    sheets = pd.read_excel(
        path, None, header=None, dtype=object, na_filter=False, engine="calamine"
    )
    filled = {title: sheet for title, sheet in sheets.items() if min(sheet.shape) > 1}
    if not filled:
        raise InputError(f"{path} has no sheet with more than one row and one column.")
    if name is None and len(filled) > 1:
        raise InputError(
            f"{path} has {len(filled)} sheets with a table. "
            f"Pass table= (--table) with one of: {', '.join(sheets)}."
        )
    if name is not None and name not in sheets:
        raise unknown("sheet", name, sheets)
    return next(iter(filled.values())) if name is None else sheets[name]
