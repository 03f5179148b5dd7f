"""CosMx's flat files."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope import Outlines
from paretope.plugins import Contents, Context, Region
from paretope.toolkit.files import checked
from paretope_plugins.readers.vendors.boundaries import from_corners
from paretope_plugins.readers.vendors.layout import PACKED
from paretope_plugins.readers.vendors.samples import Vendor, annotate
from paretope_plugins.readers.vendors.tables import read_cells_by_genes, titles

_COUNTS, _CELLS = (rf"{name}_file.*\.csv{PACKED}$" for name in ("exprMat", "metadata"))
_CONTROLS = {
    r"(NegPrb|Negative) ?\d": "Negative Control Probe",
    r"(SystemControl|FalseCode) ?\d": "Negative Control Codeword",
}
_BOUNDARIES = rf"polygons.*\.csv{PACKED}$"


@dataclass(frozen=True)
class CosMx(Vendor):
    """Read the cells in the flat files that CosMx exports."""

    contract = 1
    opens = "CosMx output"
    mark, positions = "metadata_file.csv", _CELLS
    counts = _COUNTS

    def read_sample(self, files: list[Path], context: Context) -> Contents:
        """Return the cells. The row of what lay between a field's cells has `in_tissue` 0."""
        ids = [
            title for title in titles(files[0]) if title in ("fov", "cell_ID", "cell", "cell_id")
        ]
        adata = read_cells_by_genes(files[0], ids)
        adata.obs_names, in_cell = _names(adata.obs), (adata.obs["cell_ID"] != "0").to_numpy()
        controls = [adata.var_names.str.match(pattern) for pattern in _CONTROLS]
        adata.var["feature_types"] = np.select(controls, [*_CONTROLS.values()], "Gene Expression")
        path = self.cells_of(files[0])
        with checked(path, "a table of cells"):
            cells = pd.read_csv(path)
            cells.index = _names(cells)
        annotate(adata, cells, "CenterX_global_px", "CenterY_global_px", context)
        adata.obs["in_tissue"] = in_cell.astype(int)
        area = cells["Area"].median() if "Area" in cells else 0
        return Contents(adata, diameter=2 * np.sqrt(area / np.pi))

    def outlines(self, path: Path, region: Region) -> Callable[[], Outlines] | None:
        """Look for the table of polygons."""
        found = self.boundaries(path, region, _BOUNDARIES)
        xy = ["x_global_px", "y_global_px"]
        return found and partial(from_corners, *found, ["cellID", "fov"], xy)

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the tables of counts and of cells, for one field of view."""
        ids = pd.MultiIndex.from_product([[1], range(1, adata.n_obs + 1)], names=["fov", "cell_ID"])
        adata.to_df().set_axis(ids).to_csv(folder / "slide_exprMat_file.csv")
        cells = pd.DataFrame(adata.obsm["spatial"], ids, ["CenterX_global_px", "CenterY_global_px"])
        cells.to_csv(folder / "slide_metadata_file.csv")
        return folder


def _names(cells: pd.DataFrame) -> pd.Index:
    """Name the cells as squidpy does. Their numbers start anew in each field of view."""
    return pd.Index(
        (cells["cell_ID"].astype(str) + "_" + cells["fov"].astype(str)).to_numpy(object)
    )
