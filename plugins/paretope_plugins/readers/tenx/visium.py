"""Space Ranger's output, through squidpy."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope.errors import import_extra
from paretope.plugins import Context, Reader
from paretope.toolkit.quiet import quietly
from paretope_plugins.readers import only_file
from paretope_plugins.readers.tenx import write_counts

_SCALES = "spatial/scalefactors_json.json"


@dataclass(frozen=True)
class Visium(Reader):
    """Read Space Ranger's output folder, with its pictures."""

    contract = 1
    opens = "Visium output"
    folder_patterns = (_SCALES,)

    def read(self, path: Path, context: Context) -> AnnData:
        """Return the spots under the tissue, with the pictures in `uns["spatial"]`."""
        squidpy = import_extra("squidpy", "spatial", "Reading Visium output")
        counts = only_file(path, "*filtered_feature_bc_matrix.h5")
        with quietly():
            return squidpy.read.visium(path, counts_file=counts.name)

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the counts, the positions and two blank pictures."""
        from matplotlib.image import imsave

        write_counts(adata, folder / "filtered_feature_bc_matrix.h5")
        (folder / "spatial").mkdir()
        x, y = adata.obsm["spatial"].T
        spots = {"in_tissue": 1, "array_row": 0, "array_col": 0, "row": y, "column": x}
        positions = pd.DataFrame(spots, adata.obs_names.rename("barcode"))
        positions.to_csv(folder / "spatial/tissue_positions.csv")
        for size in ("hires", "lowres"):
            imsave(folder / f"spatial/tissue_{size}_image.png", np.ones((8, 8, 3)))
        (folder / _SCALES).write_text(json.dumps({"tissue_hires_scalef": 0.1}))
        return folder
