"""An example reader."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from anndata import AnnData
from pydantic import Field

from paretope.plugins import Contents, Context, Reader


@dataclass(frozen=True)
class Spots(Reader):
    """Read the counts, genes and positions that `numpy.savez` wrote to a .spots.npz file."""

    contract = 1
    opens = "a .spots.npz archive"
    file_patterns = ("*.spots.npz",)

    pixel_size: Annotated[float, Field(gt=0, description="A pixel is this many microns wide.")] = 1

    def read(self, path: Path, context: Context) -> Contents:
        """Return the spots, with their positions in microns."""
        with path.open("rb") as file, np.load(file) as arrays:
            adata = AnnData(arrays["counts"], obsm={"spatial": arrays["pixels"] * self.pixel_size})
            adata.var_names = arrays["genes"]
        return Contents(adata, values="counts", diameter=2 * self.pixel_size)

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the file that the conformance checks read."""
        path, genes = folder / "tissue.spots.npz", adata.var_names.to_numpy(str)
        np.savez(path, counts=adata.X.toarray(), genes=genes, pixels=adata.obsm["spatial"])
        return path
