"""Xenium's output."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope.plugins import Contents, Context, Reader
from paretope_plugins.readers import only_file
from paretope_plugins.readers.tenx import read_counts, write_counts

_COUNTS = "cell_feature_matrix.h5"


@dataclass(frozen=True)
class Xenium(Reader):
    """Read the cells in Xenium's output folder."""

    contract = 1
    opens = "Xenium output"
    folder_patterns = (_COUNTS,)

    def read(self, path: Path, context: Context) -> Contents:
        """Return the cells with their centroids, and the median cell's diameter."""
        adata = read_counts(path / _COUNTS)
        if (path / "cells.parquet").exists():
            cells = pd.read_parquet(path / "cells.parquet")
        else:
            cells = pd.read_csv(only_file(path, "cells.csv*"))
        cells.index = pd.Index(cells.pop("cell_id").astype(str).to_numpy(object))
        cells = cells.reindex(adata.obs_names)
        adata.obsm["spatial"] = np.column_stack([cells.pop(f"{axis}_centroid") for axis in "xy"])
        adata.obs = cells
        return Contents(adata, diameter=2 * np.sqrt(cells["cell_area"].median() / np.pi))

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the counts and the table of cells."""
        write_counts(adata, folder / _COUNTS)
        x, y = adata.obsm["spatial"].T
        cells = {"cell_id": adata.obs_names, "x_centroid": x, "y_centroid": y, "cell_area": 4.0}
        pd.DataFrame(cells).to_parquet(folder / "cells.parquet")
        return folder
