"""A Matrix Market file with its lists of cells and features."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from paretope.errors import InputError
from paretope.toolkit.files import checked, unpacked
from paretope_plugins.readers.vendors.layout import PACKED, beside, required

_TEXT = rf"\.([ct]sv|txt){PACKED}$"
_CELLS = rf"(_rows|cell_metadata|(?<![a-z])(cells(?!_x_)|cell.?(name|id)s?))(?![a-z]).*{_TEXT}"
_NOT_FEATURES = r"barcodes|barcode\.|cell_metadata|\.names\."
_FEATURES = rf"^(?!.*({_NOT_FEATURES})).*(feature|gene|_cols).*{_TEXT}|peaks.*\.bed{PACKED}$"
_HEADING = re.compile(r"|x|v1|index|id|[a-z_. ]*(barcode|gene|cell|feature|name|symbol|bc_)\D*")
_ID = ("gene_id", "gene_ids", "id", "feature_id", "ensembl_id")
_NAME = ("gene_name", "gene_symbol", "gene_symbols", "symbol", "gene_short_name", "feature_name")
_CELLS_IN_ROWS = re.compile(r"cells_x_|quants_mat|spliced|DGE|count_matrix")


def read_mtx(path: Path) -> AnnData:
    """Open the three files. The lengths of the lists say which way round the matrix is."""
    cells, features = cells_file(path), required(path, _FEATURES, "features.tsv or genes.tsv")
    obs, var = _cells(cells), _features(features)
    if "cells_x_" in path.name and (symbols := beside(path, rf"genes\.names{_TEXT}")):
        var = var.assign(gene_ids=var.index).set_axis(_features(symbols).index)
    matrix, shape = _matrix(path), (len(obs), len(var))
    if matrix.shape not in (shape, shape[::-1]):
        raise InputError(
            f"{path} is {matrix.shape[0]:,} × {matrix.shape[1]:,}, but {cells.name} lists "
            f"{len(obs):,} cells and {features.name} {len(var):,} features. Take all three from "
            "the same run."
        )
    as_it_is = matrix.shape != shape[::-1] or (
        matrix.shape == shape and _CELLS_IN_ROWS.search(path.name)
    )
    return AnnData(sparse.csr_matrix(matrix if as_it_is else matrix.T, dtype=np.float32), obs, var)


def cells_file(path: Path) -> Path:
    """Return the list of a matrix's cells."""
    return beside(path, rf"barcodes?.*{_TEXT}") or required(path, _CELLS, "barcodes.tsv")


def _matrix(path: Path) -> Any:
    from scipy.io import mminfo, mmread

    with checked(path, "a Matrix Market file"):
        try:
            return mmread(path)
        except ValueError:
            n_entries = mminfo(path)[2]
            with unpacked(path) as plain, plain.open("rb") as lines:
                if sum(not line.startswith(b"%") for line in lines) <= n_entries:
                    raise EOFError from None
            raise


def _cells(path: Path) -> pd.DataFrame:
    table = _table(path, "a list of cells")
    names = pd.Index(table.pop(table.columns[0]).to_numpy(object))
    return table.set_axis(names).rename(columns=str)


def _features(path: Path) -> pd.DataFrame:
    if ".bed" in path.suffixes:
        with checked(path, "a list of peaks"):
            bed = pd.read_csv(path, sep="\t", header=None, comment="#", dtype=str)
            names = (bed[0] + ":" + bed[1] + "-" + bed[2]).to_numpy(object)
        return pd.DataFrame({"gene_ids": names, "feature_types": "Peaks"}, names)
    table = _table(path, "a list of features")
    titled = {str(title).lower(): title for title in table}
    ids = next((titled[each] for each in _ID if each in titled), table.columns[0])
    name = next((titled[each] for each in _NAME if each in titled), 1 if 1 in table else ids)
    symbols = table[name].where(table[name].notna() & (table[name] != ""), table[ids])
    var = table.drop(columns=[name] + [n for n in table if isinstance(n, int) and n > 2])
    var = var.rename(columns={ids: "gene_ids", 2: "feature_types", "feature_type": "feature_types"})
    return var.set_axis(pd.Index(symbols.astype(str).to_numpy(object)))


def _table(path: Path, expected: str) -> pd.DataFrame:
    """Read a list. The aligners' have no header, but those from Parse, R and pandas do."""
    with checked(path, expected):
        options = {"sep": "," if ".csv" in path.suffixes else "\t", "keep_default_na": False}
        first = pd.read_csv(path, header=None, nrows=1, dtype=str, **options).iloc[0, 0]
        if not _HEADING.fullmatch(first.lower()):
            return pd.read_csv(path, header=None, dtype=str, **options)
        table = pd.read_csv(path, converters={0: str}, na_values="", **options)
    numbers = [pd.RangeIndex(start, start + len(table)).astype(str) for start in (0, 1)]
    numbered = table.shape[1] > 1 and any((table.iloc[:, 0] == each).all() for each in numbers)
    return table.iloc[:, int(numbered) :].copy()
