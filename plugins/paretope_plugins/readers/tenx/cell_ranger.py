"""Cell Ranger's matrices, through scanpy."""

from dataclasses import dataclass
from pathlib import Path

from anndata import AnnData

from paretope.plugins import Context, Reader
from paretope_plugins.readers.tenx import read_counts, write_counts


@dataclass(frozen=True)
class CellRanger(Reader):
    """Read Cell Ranger's h5 file, its mtx folder, or the matrix in such a folder."""

    contract = 1
    opens = "a 10x h5 file or mtx folder"
    file_patterns = ("*.h5", "*matrix.mtx", "*matrix.mtx.gz")
    folder_patterns = ("*matrix.mtx*",)

    def read(self, path: Path, context: Context) -> AnnData:
        """Return the counts of gene expression."""
        return read_counts(path)

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write an h5 file."""
        return write_counts(adata, folder / "filtered_feature_bc_matrix.h5")
