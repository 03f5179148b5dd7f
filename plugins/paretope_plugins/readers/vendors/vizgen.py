"""MERSCOPE's output."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope import Outlines
from paretope.plugins import Contents, Context, Region
from paretope_plugins.readers.vendors.boundaries import from_fields, from_geometries
from paretope_plugins.readers.vendors.layout import PACKED
from paretope_plugins.readers.vendors.samples import Vendor, annotate
from paretope_plugins.readers.vendors.tables import read_cells_by_genes, read_table, titles

_COUNTS, _CELLS = (rf"{name}.*\.csv{PACKED}$" for name in ("cell_by_gene", "cell_metadata"))
_BOUNDARIES = rf"(cell_boundaries|micron_space).*\.parquet{PACKED}$"
_MAX_FROM_FIELDS = 20_000  # each cell is looked up on its own


@dataclass(frozen=True)
class Vizgen(Vendor):
    """Read the cells in Vizgen's output."""

    contract = 1
    opens = "Vizgen output"
    mark, positions = "cell_metadata.csv", _CELLS
    counts = _COUNTS

    def read_sample(self, files: list[Path], context: Context) -> Contents:
        """Return the cells with their centres."""
        adata = read_cells_by_genes(files[0], titles(files[0])[:1])
        adata.obs_names = adata.obs.iloc[:, 0].to_numpy(object)
        blank = adata.var_names.str.match(r"(?i)blank[-_ .]?\d")
        adata.var["feature_types"] = np.where(blank, "Blank Codeword", "Gene Expression")
        cells = read_table(self.cells_of(files[0]))
        annotate(adata, cells, "center_x", "center_y", context)
        return Contents(adata)

    def outlines(self, path: Path, region: Region) -> Callable[[], Outlines] | None:
        """Look for the Parquet file of boundaries, or else for the older folder of them."""
        if found := self.boundaries(path, region, _BOUNDARIES):
            return partial(from_geometries, *found)
        if len(region.obs) > _MAX_FROM_FIELDS or not (
            found := self.boundaries(path, region, _CELLS)
        ):
            return None
        fields = sorted(found[0].parent.glob("cell_boundaries/feature_data_*.hdf5"))
        if "fov" in region.obs:
            seen = set(region.obs["fov"])
            fields = [each for each in fields if int(each.stem.rpartition("_")[2]) in seen]
        return partial(from_fields, fields, found[1]) if fields else None

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the tables of counts and of cells."""
        adata.to_df().to_csv(folder / "cell_by_gene.csv", index_label="cell")
        cells = pd.DataFrame(adata.obsm["spatial"], adata.obs_names, ["center_x", "center_y"])
        cells.to_csv(folder / "cell_metadata.csv")
        return folder
