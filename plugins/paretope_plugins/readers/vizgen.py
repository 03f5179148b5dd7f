"""MERSCOPE's output, through squidpy."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from anndata import AnnData

from paretope.errors import import_extra
from paretope.plugins import Context, Reader
from paretope_plugins.readers import only_file

_COUNTS, _CELLS = "*cell_by_gene*.csv*", "*cell_metadata*.csv*"


@dataclass(frozen=True)
class Vizgen(Reader):
    """Read the cells in Vizgen's output folder."""

    contract = 1
    opens = "Vizgen output"
    folder_patterns = (_COUNTS,)

    def read(self, path: Path, context: Context) -> AnnData:
        """Return the cells with their centres."""
        squidpy = import_extra("squidpy", "spatial", "Reading Vizgen output")
        counts, cells = only_file(path, _COUNTS), only_file(path, _CELLS)
        return squidpy.read.vizgen(path, counts_file=counts.name, meta_file=cells.name)

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the tables of counts and of cells."""
        adata.to_df().to_csv(folder / "cell_by_gene.csv", index_label="cell")
        cells = pd.DataFrame(adata.obsm["spatial"], adata.obs_names, ["center_x", "center_y"])
        cells.to_csv(folder / "cell_metadata.csv")
        return folder
