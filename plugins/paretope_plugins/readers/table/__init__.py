"""Tables: traits of individuals, or expression with genes either way round."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from pydantic import Field

from paretope.errors import InputError
from paretope.plugins import Contents, Context, Reader
from paretope.toolkit import Array
from paretope.toolkit.files import identify
from paretope.toolkit.quiet import quietly
from paretope.toolkit.text import WORKBOOK_SUFFIXES, Delimited
from paretope_plugins.readers.table.annotations import (
    annotations,
    described_samples,
    lookalikes,
    naming_column,
    summary_rows,
)
from paretope_plugins.readers.table.grid import MAX_TRAITS, Grid, padded, tidy
from paretope_plugins.readers.table.header import Header, find_header
from paretope_plugins.readers.table.names import (
    ABOUT_CELLS,
    ABOUT_GENES,
    CELL,
    GENE,
    GENE_HEADING,
    IDENTIFIER,
    listed,
    matching,
    several,
)
from paretope_plugins.readers.table.numerals import hold_numbers

_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".gct", *WORKBOOK_SUFFIXES)
_MONTH = re.compile(
    r"\d\d?[-. ]+(m[aä]r|mrz|sep|oct|okt|dec|dez)\w*|\d{4}-\d\d-\d\d 00:00:00", re.I
)
# With the genes this way round, what some of the columns and some of the rows may be about.
_ABOUT = {"rows": (ABOUT_GENES, ABOUT_CELLS), "columns": (ABOUT_CELLS, ABOUT_GENES)}

Note = Callable[[str], None]


@dataclass(frozen=True)
class Table(Reader):
    """Read a table of traits or of expression, from delimited text or a workbook."""

    contract = 1
    opens = "a .csv, .tsv or .xlsx table"
    file_patterns = tuple(f"*{suffix}{packed}" for suffix in _SUFFIXES for packed in ("", ".*"))

    table: Annotated[
        str | None, Field(description="This sheet is read, if a workbook has several.")
    ] = None
    genes_in: Annotated[
        Literal["rows", "columns"] | None,
        Field(description="The table holds expression, with the genes this way round."),
    ] = None
    drop_missing: Annotated[bool, Field(description="Rows that lack a value are left out.")] = False
    decimal: Annotated[
        Literal[".", ","] | None,
        Field(description="This is the decimal mark, where the numbers do not tell."),
    ] = None
    encoding: Annotated[
        str | None, Field(description="The text has this encoding, if it is not UTF-8.")
    ] = None
    header: Annotated[
        bool | None,
        Field(description="The first row names the columns, where it could also be data."),
    ] = None

    def read(self, path: Path, context: Context) -> Contents:
        """Return the numbers as `X`, and the other columns as annotations of the rows."""
        note = context.note
        try:
            source = Delimited.read(path, self.encoding, self.table)
        except InputError as error:
            if cause := identify(path):  # then the encoding is not to blame
                raise InputError(f"{path} cannot be read as {self.opens}. {cause}.") from error
            raise
        header = find_header(source, self.header, note)
        if n_above := len(header.above):
            note(f"Skipped {n_above:,} line{'s' * (n_above > 1)} above the table.")
        grid, naming, genes_in = self._grid(source, header)
        headings = np.array(list(map(tidy, header.names)), object)
        names = _row_names(grid, naming)

        summaries = summary_rows(grid.text, naming, grid.numbers)
        if left_out := [*names[summaries], *grid.remarks]:
            shown = listed(repr(label[:40]) for label in left_out)
            note(f"Left out the rows that are totals or remarks: {shown}.")
        of_columns, of_rows = _ABOUT.get(genes_in or "", (None, None))
        about_columns = matching(of_rows, names) & ~summaries
        kept = self._complete_rows(path, grid, headings, ~(summaries | about_columns), note)

        texts = {p: c.to_numpy()[kept] for p, c in grid.text.items() if p != naming}
        filled = [(headings[place], column) for place, column in texts.items() if any(column)]
        if empty := [headings[p] for p, column in texts.items() if headings[p] and not any(column)]:
            note(f"Left out the columns that are empty: {listed(empty)}.")
        rows = annotations(names[kept], filled, of_columns)
        facts = zip(
            names[about_columns], grid.numbers.dense(about_columns, np.float64), strict=True
        )
        columns = annotations(
            headings[grid.numeric], [*described_samples(header, grid.numeric), *facts], None
        )
        if genes_in is None:
            return _traits(grid.numbers.dense(kept, np.float64), rows, columns, note)
        turned = genes_in == "rows"
        obs, var = (columns, rows) if turned else (rows, columns)
        _refuse_dates(path, var.index)
        with quietly():  # of repeated names, which the verbs handle
            adata = AnnData(grid.numbers.compact(kept, turned), obs, var)
        note(f"Read the table as {len(obs):,} cells, with {len(var):,} genes in its {genes_in}.")
        for what, slot, table in (("genes", "var", var), ("cells", "obs", obs)):
            if table.shape[1]:
                note(f"Kept as annotations of the {what}, in {slot}: {listed(table.columns)}.")
        return Contents(adata)

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the counts, with a gene in each row."""
        adata.to_df().T.to_csv(path := folder / "counts.csv")
        return path

    def _grid(self, source: Delimited, header: Header) -> tuple[Grid, int | None, str | None]:
        """Return the data, the column that names its rows, and where the genes are."""
        names = header.names
        identifiers, about_genes = matching(IDENTIFIER, names), matching(ABOUT_GENES, names)
        numeric = hold_numbers(padded(header.first_rows, len(names))) & ~identifiers

        def read(wanted: Array) -> Grid:
            if not wanted.any():
                raise InputError(
                    f"{source.path} has no columns of numbers"
                    + (" for cells or samples" if numeric.any() else "")
                    + f". Its columns are {listed(filter(None, names))}."
                )
            return Grid(source, header, wanted, self.decimal)

        # Length is a trait of fish, but only describes a gene. The rows' names will tell.
        grid = read(numeric & ~about_genes if (numeric & ~about_genes).any() else numeric)
        naming = naming_column(grid.text, names)
        genes_in = self.genes_in or _orientation(source.path, header, grid, naming)
        # The first rows may have misled about a column that was read as text.
        unsure = [place for place in grid.text if not identifiers[place] and place != naming]
        numeric[unsure] = hold_numbers(grid.text[unsure].to_numpy())
        wanted = numeric & ~matching(_ABOUT[genes_in][0] if genes_in else None, names)
        if (wanted != grid.numeric).any():
            del grid
            grid = read(wanted)
        return grid, naming if naming in grid.text else None, genes_in

    def _complete_rows(
        self, path: Path, grid: Grid, headings: Array, data: Array, note: Note
    ) -> Array:
        kept = data & grid.numbers.complete
        if not data.any():
            raise InputError(f"{path} has no rows of data.")
        if (kept == data).all():
            return kept
        counts = np.zeros(grid.numbers.n_columns, int)
        for block in grid.numbers.blocks(data & ~kept):
            counts += (~np.isfinite(block)).sum(axis=0)
        lacking = compress(zip(headings[grid.numeric], counts, strict=True), counts)
        shown = listed((f"{heading}: {count:,}" for heading, count in lacking), 20)
        n_lacking = f"{np.count_nonzero(data & ~kept):,} of {np.count_nonzero(data):,} rows"
        if not (self.drop_missing and kept.any()):
            raise InputError(
                f"{n_lacking} of {path} have missing values ({shown}). Fill them, or pass "
                "drop_missing=True (--drop-missing) to leave those rows out."
            )
        note(f"Left out {n_lacking}, which have missing values ({shown}).")
        return kept


def _row_names(grid: Grid, naming: int | None) -> Array:
    if naming is None:
        return np.array([str(row + 1) for row in range(len(grid.text))], object)
    return grid.text[naming].to_numpy()


def _orientation(path: Path, header: Header, grid: Grid, naming: int | None) -> str | None:
    """Return where the genes are, or None for a table of traits."""
    rows = [] if naming is None else grid.text[naming]
    columns = list(compress(header.names, grid.numeric))
    wide = len(columns) > MAX_TRAITS
    in_rows = several(GENE, rows) or several(CELL, columns)
    in_columns = several(GENE, columns) or (wide and several(CELL, rows))
    if in_rows != in_columns:
        return "rows" if in_rows else "columns"
    is_gct = bool(header.above) and header.above[0][0] in ("#1.2", "#1.3")
    if is_gct or (naming is not None and GENE_HEADING.fullmatch(header.names[naming])):
        return "rows"
    if in_rows or wide:
        raise InputError(
            f"{path} has {len(grid.text):,} rows and {len(columns):,} columns, and their names do "
            "not tell which are genes. Pass genes_in= (--genes-in) as rows or columns; for traits, "
            "pass columns and then values='traits' (--values traits)."
        )
    return None


def _traits(matrix: Array, rows: pd.DataFrame, columns: pd.DataFrame, note: Note) -> Contents:
    others = f", with {', '.join(rows.columns)} as covariates" if rows.shape[1] else ""
    note(
        f"Read the table as {len(columns)} traits of {len(rows):,} rows{others}. "
        "If it holds expression, pass genes_in= (--genes-in)."
    )
    for heading, labels in lookalikes(rows):
        note(f"{heading} has {listed(map(repr, labels))} as separate categories. Is that meant?")
    with quietly():  # of repeated names
        return Contents(AnnData(matrix, rows, columns), values="traits")


def _refuse_dates(path: Path, genes: pd.Index) -> None:
    if dates := list(filter(_MONTH.fullmatch, genes[genes.duplicated()])):
        raise InputError(
            f"A spreadsheet has turned several gene names in {path} into the date "
            f"{dates[0]!r}. Restore the names, or remove those genes."
        )
