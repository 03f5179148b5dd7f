"""Single cells' matrices: Cell Ranger, STARsolo, kallisto|bustools, alevin-fry and Parse."""

from dataclasses import dataclass
from pathlib import Path

from anndata import AnnData

from paretope.plugins import Contents, Context
from paretope_plugins.readers.vendors.counts import (
    best_counts,
    is_counts,
    read_counts,
    write_counts,
)
from paretope_plugins.readers.vendors.layout import beside
from paretope_plugins.readers.vendors.matrix_market import cells_file
from paretope_plugins.readers.vendors.samples import Vendor


@dataclass(frozen=True)
class CellRanger(Vendor):
    """Read a 10x h5 file, a Matrix Market file with its lists, or a folder that holds such."""

    contract = 1
    opens = "a 10x h5 file or mtx folder"
    mark = "*.mtx"

    holds_counts = staticmethod(is_counts)
    best = staticmethod(best_counts)

    @classmethod
    def can_open(cls, path: Path) -> bool:
        """Claim any h5 file too, so that the error says what it is."""
        return path.name.lower().endswith((".h5", ".h5.gz")) or super().can_open(path)

    def cells_of(self, counts: Path) -> Path:
        """Return the list of barcodes, which an h5 file holds itself."""
        return cells_file(counts) if ".mtx" in counts.name else counts

    def read_sample(self, files: list[Path], context: Context) -> Contents:
        """Return the counts of all features."""
        if archive := beside(files[0], r"spatial\.(tar|tgz|zip)"):
            context.note(f"Unpack {archive.name} beside the counts to read the positions too.")
        return Contents(read_counts(files))

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write an h5 file."""
        return write_counts(adata, folder / "filtered_feature_bc_matrix.h5")
