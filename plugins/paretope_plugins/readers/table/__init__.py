"""Tables: traits of individuals, or expression with genes either way round."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from anndata import AnnData
from pydantic import Field
from scipy import sparse

from paretope.errors import InputError
from paretope.plugins import Contents, Context, Reader
from paretope.toolkit.quiet import quietly
from paretope.toolkit.text import WORKBOOK_SUFFIXES, Delimited
from paretope_plugins.readers.table.grid import read_grid

_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", *WORKBOOK_SUFFIXES)
_MAX_TRAITS = 100  # a wider table is taken for expression
_MIN_SIGNS = 3
# Families large enough that nearly every list of genes has three of their members.
_GENE = re.compile(
    r"ENS[A-Z]*G\d{6}.*|FBgn\d+|WBGene\d+|AT\dG\d{5}|gene[ _-]?\d+|MT-\w+|HLA-\w+|ACTB|GAPDH|MALAT1"
    r"|(RP[LS]|SLC|COL|KRT|CXCL|CCL|CYP|ZNF|ZFP|TMEM|SOX|S100A|GAD|IL|CD)\d+[A-Z]*\d*",
    re.IGNORECASE,
)
_CELL = re.compile(r".*[ACGT]{12}.*|(?i:cell|spot)[ _-]?\d+")
_MONTH = re.compile(
    r"\d\d?[-. ]+(m[aä]r|mrz|sep|oct|okt|dec|dez)\w*|\d{4}-\d\d-\d\d 00:00:00", re.I
)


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
        str | None,
        Field(description="The text has this encoding, if it is not Unicode or Western European."),
    ] = None

    def read(self, path: Path, context: Context) -> Contents:
        """Return the numbers as `X`, and text columns as annotations of the rows."""
        note = context.note
        table = read_grid(Delimited.read(path, self.encoding, self.table), self.decimal, note)
        numeric = np.array([kind.kind in "iuf" for kind in table.dtypes])
        values, text = table.loc[:, numeric], _annotations(table.loc[:, ~numeric])
        genes_in = self.genes_in or _orientation(path, text.index, values.columns)
        if genes_in is not None:  # counts are mostly zeros, and single precision holds them
            values = values.astype(np.float32)
        kept = _complete_rows(path, values, self.drop_missing, note)
        matrix, text = values.to_numpy()[kept], text[kept]
        columns = pd.DataFrame(index=pd.Index(list(values.columns), dtype=object))
        with quietly():  # of repeated names, which the verbs handle
            if genes_in is None:
                adata = AnnData(matrix.astype(np.float64), text, columns)
            else:
                adata = AnnData(sparse.csr_matrix(matrix), text, columns)
                adata = adata.T if genes_in == "rows" else adata
        if genes_in is None:
            others = f", with {', '.join(text.columns)} as covariates" if text.shape[1] else ""
            note(
                f"Read the table as {adata.n_vars} traits of {adata.n_obs:,} rows{others}. "
                "If it holds expression, pass genes_in= (--genes-in)."
            )
            return Contents(adata, values="traits")
        adata.X = adata.X.tocsr()
        if dates := list(filter(_MONTH.fullmatch, adata.var_names[adata.var_names.duplicated()])):
            raise InputError(
                f"A spreadsheet has turned several gene names in {path} into the date "
                f"{dates[0]!r}. Restore the names, or remove those genes."
            )
        n_cells, n_genes = adata.shape
        note(f"Read the table as {n_cells:,} cells, with {n_genes:,} genes in its {genes_in}.")
        return Contents(adata)

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the counts, with a gene in each row."""
        adata.to_df().T.to_csv(path := folder / "counts.csv")
        return path


def _annotations(text: pd.DataFrame) -> pd.DataFrame:
    """Make the first column that nearly always differs the rows' names, and the rest categories."""
    names, columns = None, {}
    for label, column in text.items():
        column = column.astype(object).map(lambda value: str(value).strip(), na_action="ignore")
        if names is None and column.nunique() >= 0.9 * len(column):
            names = column.fillna("").tolist()
            continue
        label = re.sub(r"[/\\]", "_", str(label)) or "label"  # a slash would make a path in a store
        while label in columns:
            label += "_"
        columns[label] = column.astype("category").array
    index = pd.Index(names or [str(row + 1) for row in range(len(text))], dtype=object)
    return pd.DataFrame(columns, index)


def _orientation(path: Path, rows: pd.Index, columns: pd.Index) -> str | None:
    """Return where the genes are, or None for a table of traits."""

    def signs(pattern: re.Pattern[str], names: pd.Index) -> bool:
        return sum(bool(pattern.fullmatch(name)) for name in names[:100_000]) >= _MIN_SIGNS

    wide = len(columns) > _MAX_TRAITS
    in_rows = signs(_GENE, rows) or signs(_CELL, columns)
    in_columns = signs(_GENE, columns) or (wide and signs(_CELL, rows))
    if in_rows != in_columns:
        return "rows" if in_rows else "columns"
    if in_rows or wide:
        raise InputError(
            f"{path} has {len(rows):,} rows and {len(columns):,} columns, and their names do not "
            "tell which are genes. Pass genes_in= (--genes-in) as rows or columns; for traits, "
            "pass columns and then values='traits' (--values traits)."
        )
    return None


def _complete_rows(
    path: Path, values: pd.DataFrame, drop_missing: bool, note: Callable[[str], None]
) -> np.ndarray:
    missing = ~np.isfinite(values.to_numpy(np.float32 if values.shape[1] > _MAX_TRAITS else float))
    kept, counts = ~missing.any(axis=1), missing.sum(axis=0)
    if kept.all():
        return kept
    places = np.flatnonzero(counts)
    listed = ", ".join(f"{values.columns[place]}: {counts[place]:,}" for place in places[:20])
    listed += f" and {len(places) - 20:,} more columns" if len(places) > 20 else ""
    n_lacking = f"{np.count_nonzero(~kept):,} of {len(kept):,} rows"
    if not (drop_missing and kept.any()):
        raise InputError(
            f"{n_lacking} of {path} have missing values ({listed}). Fill them, or pass "
            "drop_missing=True (--drop-missing) to leave those rows out."
        )
    note(f"Left out {n_lacking}, which have missing values ({listed}).")
    return kept
