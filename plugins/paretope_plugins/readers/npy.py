"""An embedding that numpy saved."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from anndata import AnnData

from paretope.plugins import LAZY_BYTES, Context, Lazy, Reader


@dataclass(frozen=True)
class Npy(Reader):
    """Read an array of cells × dimensions as an embedding."""

    contract = 1
    opens = "an .npy array of cells × dimensions"
    file_patterns = ("*.npy",)

    lazy: Lazy = False

    def read(self, path: Path, context: Context) -> AnnData:
        """Return cells without genes, with the array as `obsm["X_embedding"]`."""
        stays = path.stat().st_size > LAZY_BYTES if self.lazy == "auto" else self.lazy
        values = np.asarray(np.load(path, mmap_mode="r" if stays else None))
        return AnnData(shape=(len(values), 0), obsm={"X_embedding": values})

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the positions."""
        np.save(path := folder / "embedding.npy", adata.obsm["spatial"])
        return path
