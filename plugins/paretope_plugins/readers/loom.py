"""Loom files, as loompy, velocyto, Seurat and scanpy write them."""

import html
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from paretope.plugins import Context, Reader
from paretope.toolkit.files import unpacked
from paretope.toolkit.quiet import quietly

_CELL_NAMES = ("cellid", "obs_names", "cell_names", "cell_id", "barcode")
_GENE_NAMES = ("gene", "var_names", "gene_names", "gene_name", "genename", "accession")
_VALUES_AT_ONCE = 1 << 24


@dataclass(frozen=True)
class Loom(Reader):
    """Read a Loom file's main matrix, its layers and its annotations."""

    contract = 1
    opens = "a Loom file"
    file_patterns = ("*.loom", "*.loom.gz")

    def read(self, path: Path, context: Context) -> AnnData:
        """Return the cells. anndata's reader needs loompy, and takes the spliced reads for `X`."""
        with unpacked(path) as plain, h5py.File(plain) as file, quietly():
            n_genes, n_cells = file["matrix"].shape
            obs, obsm = _annotations(file["col_attrs"], _CELL_NAMES, n_cells)
            var, varm = _annotations(file["row_attrs"], _GENE_NAMES, n_genes)
            layers = {name: _matrix(each) for name, each in file.get("layers", {}).items()}
            return AnnData(_matrix(file["matrix"]), obs, var, obsm=obsm, varm=varm, layers=layers)

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the counts and the names."""
        with h5py.File(path := folder / "cells.loom", "w") as file:
            file["matrix"] = adata.X.toarray().T
            file["col_attrs/CellID"] = np.array(adata.obs_names, "S")
            file["row_attrs/Gene"] = np.array(adata.var_names, "S")
        return path


def _matrix(stored: Any) -> Any:
    """Make dense genes × cells sparse, a few of its chunks at a time."""
    (n_genes, n_cells), width = stored.shape, (stored.chunks or (1, 1))[1]
    step = max(_VALUES_AT_ONCE // n_genes // width, 1) * width
    blocks = (stored[:, start : start + step] for start in range(0, n_cells, step))
    return sparse.vstack([sparse.csr_matrix(each.T, dtype=np.float32) for each in blocks], "csr")


def _annotations(group: Any, names: tuple[str, ...], n: int) -> tuple[pd.DataFrame, dict[str, Any]]:
    """Return the attributes with one value each, indexed by the first of `names`, and the rest."""
    columns, arrays = {}, {}
    for name, stored in group.items():
        values = stored[()]
        if values.dtype.names:
            arrays[name] = np.column_stack([values[field] for field in values.dtype.names])
        elif values.size != n:
            arrays[name] = values
        elif values.dtype.kind in "OS":  # loompy spells other letters than ASCII's as &#252;
            text = (each.decode() for each in values.ravel())
            columns[name] = [html.unescape(each) if "&#" in each else each for each in text]
        else:
            columns[name] = values.ravel()
    spelled = {name.lower(): name for name in columns}
    index = next((columns.pop(spelled[name]) for name in names if name in spelled), range(n))
    return pd.DataFrame(columns, pd.Index([str(each) for each in index], object)), arrays
