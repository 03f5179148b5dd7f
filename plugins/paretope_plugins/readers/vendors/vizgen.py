"""MERSCOPE's output."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope.plugins import Contents, Context
from paretope_plugins.readers.vendors.layout import PACKED
from paretope_plugins.readers.vendors.samples import Vendor, annotate
from paretope_plugins.readers.vendors.tables import read_cells_by_genes, read_table, titles

_COUNTS, _CELLS = (rf"{name}.*\.csv{PACKED}$" for name in ("cell_by_gene", "cell_metadata"))


@dataclass(frozen=True)
class Vizgen(Vendor):
    """Read the cells in Vizgen's output."""

    contract = 1
    opens = "Vizgen output"
    mark, positions = "cell_metadata.csv", _CELLS

    @classmethod
    def holds_counts(cls, file: Path) -> bool:
        """Go by the file's name."""
        return bool(re.search(_COUNTS, file.name))

    def read_sample(self, files: list[Path], context: Context) -> Contents:
        """Return the cells with their centres."""
        adata = read_cells_by_genes(files[0], titles(files[0])[:1])
        adata.obs_names = adata.obs.iloc[:, 0].to_numpy(object)
        blank = adata.var_names.str.match(r"(?i)blank[-_ .]?\d")
        adata.var["feature_types"] = np.where(blank, "Blank Codeword", "Gene Expression")
        cells = read_table(self.cells_of(files[0]))
        annotate(adata, cells, "center_x", "center_y", context)
        return Contents(adata)

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the tables of counts and of cells."""
        adata.to_df().to_csv(folder / "cell_by_gene.csv", index_label="cell")
        cells = pd.DataFrame(adata.obsm["spatial"], adata.obs_names, ["center_x", "center_y"])
        cells.to_csv(folder / "cell_metadata.csv")
        return folder
