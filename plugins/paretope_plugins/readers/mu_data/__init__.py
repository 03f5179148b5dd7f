"""MuData objects and their h5mu files, through the mudata library."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from anndata import AnnData

from paretope.plugins import LAZY_BYTES, Context, Lazy, Reader
from paretope.toolkit.quiet import quietly
from paretope_plugins.readers.mu_data.joining import joined, write_back
from paretope_plugins.readers.mu_data.splitting import split


@dataclass(frozen=True)
class MuData(Reader):
    """Read and write MuData, as one AnnData with the modalities' features side by side."""

    contract = 1
    supports = ("cells", "writing", "objects")
    opens = "an h5mu file"
    file_patterns = ("*.h5mu",)

    lazy: Lazy = False

    def read(self, path: Path, context: Context) -> AnnData:
        """Return all cells. Lazily, the joined matrix lies in a temporary file."""
        lazy = path.stat().st_size > LAZY_BYTES if self.lazy == "auto" else bool(self.lazy)
        with quietly():  # mudata warns of names that two modalities share, and of its next release
            import mudata

            mdata = mudata.read_h5mu(path, backed="r" if lazy else None)
            try:
                return joined(mdata, on_disk=lazy)
            finally:
                mdata.file.close()

    def write(self, adata: AnnData, path: Path) -> None:
        """Write each modality as it came, with the results in the MuData's own slots."""
        with quietly():
            import mudata

            with mudata.set_options(pull_on_update=False):  # keeps copies out of its own tables
                mudata.write_h5mu(path, split(adata, mudata.MuData))

    @classmethod
    def holds(cls, container: object) -> bool:
        """Recognise a MuData without importing its library."""
        return any(each.__name__ == "MuData" for each in type(container).__mro__)

    @contextmanager
    def opened(self, container: Any) -> Iterator[AnnData]:
        """Join the modalities, and afterwards give the MuData what was stored."""
        with quietly():
            adata = joined(container, on_disk=container.isbacked)
        with write_back(adata, container):
            yield adata

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the cells as one modality."""
        cls().write(adata, path := folder / "cells.h5mu")
        return path
