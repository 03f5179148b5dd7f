"""Xenium's output."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope import Outlines
from paretope.plugins import Contents, Context, Region
from paretope_plugins.readers.vendors.boundaries import from_corners
from paretope_plugins.readers.vendors.counts import (
    best_counts,
    is_counts,
    read_counts,
    write_counts,
)
from paretope_plugins.readers.vendors.layout import PACKED, beside
from paretope_plugins.readers.vendors.samples import Vendor, annotate
from paretope_plugins.readers.vendors.tables import read_table, titles

_CELLS = rf"(?<![a-z])cells(?![a-z]).*\.(csv|parquet){PACKED}$"
_BOUNDARIES = rf"cell_boundaries.*\.(csv|parquet){PACKED}$"


@dataclass(frozen=True)
class Xenium(Vendor):
    """Read the cells in Xenium's output."""

    contract = 1
    opens = "Xenium output"
    mark, positions = "cells.parquet", _CELLS

    best = staticmethod(best_counts)

    @classmethod
    def holds_counts(cls, file: Path) -> bool:
        """Look for Xenium's own name for the counts, or for its table of cells beside them."""
        if not is_counts(file):
            return False
        if "cell_feature_matrix" in f"{file.parent.name}/{file.name}":
            return True
        cells = beside(file, _CELLS)
        return bool(cells and (".parquet" in cells.name or "x_centroid" in titles(cells)))

    def read_sample(self, files: list[Path], context: Context) -> Contents:
        """Return the cells with their centroids, and the median cell's diameter."""
        adata = read_counts(files)
        cells = read_table(self.cells_of(files[0]), "cell_id")
        annotate(adata, cells, "x_centroid", "y_centroid", context)
        return Contents(adata, diameter=2 * np.sqrt(cells["cell_area"].median() / np.pi))

    def outlines(self, path: Path, region: Region) -> Callable[[], Outlines] | None:
        """Look for the cells' boundaries."""
        found = self.boundaries(path, region, _BOUNDARIES)
        return found and partial(from_corners, *found, ["cell_id"], ["vertex_x", "vertex_y"])

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the counts and the table of cells."""
        write_counts(adata, folder / "cell_feature_matrix.h5")
        x, y = adata.obsm["spatial"].T
        cells = {"cell_id": adata.obs_names, "x_centroid": x, "y_centroid": y, "cell_area": 4.0}
        pd.DataFrame(cells).to_parquet(folder / "cells.parquet")
        return folder
