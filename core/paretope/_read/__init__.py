"""Opening the files that users bring."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
from anndata import AnnData

from paretope._read import instruments
from paretope._read.inputs import with_input
from paretope._read.spatial_data import read_spatial_data
from paretope._read.stores import MAX_AUTO_BYTES, Laziness, read_h5ad, read_zarr
from paretope._read.tables import read_table
from paretope._store.files import PathLike, backup_of, is_url
from paretope.errors import InputError, ParetopeError
from paretope.toolkit.text import TABLE_SUFFIXES

_FORMATS = (
    "an .h5ad file, an AnnData or SpatialData zarr store, 10x, Visium, Vizgen or Xenium output, "
    "a .csv, .tsv or .xlsx table, or an .npy embedding"
)


def read(
    path: PathLike,
    *,
    lazy: Laziness = False,
    table: str | None = None,
    genes_in: Literal["rows", "columns"] | None = None,
    drop_missing: bool = False,
    decimal: Literal[".", ","] | None = None,
    encoding: str | None = None,
) -> AnnData:
    """Open h5ad, zarr, SpatialData, an instrument's output, a table or an npy embedding.

    Args:
        path: A file, a folder, or the fsspec address of an AnnData zarr store.
        lazy: Leave expression and other large matrices on disk, where the format allows. `auto`
            does so from 512 MB or 500,000 cells.
        table: The table of a SpatialData store, or the sheet of a workbook, if it has several.
        genes_in: Says that a table holds expression, and which way round.
        drop_missing: Leave out a table's rows that lack a value.
        decimal: A table's decimal mark, where its numbers do not tell.
        encoding: A table's text encoding, if it is not Unicode or Western European.
    """
    if is_url(path):
        return _attempt(path, "an AnnData zarr store", lambda: read_zarr(str(path), lazy))
    file = Path(path).expanduser()
    if not file.exists() and (earlier := backup_of(file)).exists():
        file = earlier
    if not file.exists():
        raise InputError(f"{file} does not exist.")
    suffix = file.suffix.lower()
    formats: dict[str, tuple[Any, Callable[[], AnnData]]] = {
        "a SpatialData store": (
            any(file.glob("tables/*/obs")),
            lambda: read_spatial_data(file, table, lazy),
        ),
        **{
            name: (file.is_dir() and any(file.glob(sign)), partial(reader, file))
            for name, (sign, reader) in instruments.FOLDERS.items()
        },
        "an AnnData zarr store": (file.is_dir(), lambda: read_zarr(file, lazy)),
        "an h5ad file": (suffix == ".h5ad", lambda: read_h5ad(file, lazy)),
        "a 10x h5 file": (suffix == ".h5", lambda: instruments.read_10x(file)),
        "a 10x mtx folder": ("matrix.mtx" in file.name, lambda: instruments.read_10x(file)),
        "a cells × dimensions array": (suffix == ".npy", lambda: _read_embedding(file, lazy)),
        "a table": (
            TABLE_SUFFIXES & {each.lower() for each in file.suffixes[-2:]},
            lambda: read_table(file, table, genes_in, drop_missing, decimal, encoding),
        ),
    }
    for expected, (applies, reader) in formats.items():
        if applies:
            return with_input(_attempt(file, expected, reader), file)
    raise InputError(f"{file} has an unknown format. Expected {_FORMATS}.")


def _attempt(path: PathLike, expected: str, reader: Callable[[], AnnData]) -> AnnData:
    try:
        return reader()
    except (ParetopeError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(
            f"{path} cannot be read as {expected}. It may be truncated or of another format. "
            f"({type(error).__name__}: {error})"
        ) from error


def _read_embedding(path: Path, lazy: Laziness) -> AnnData:
    stays = path.stat().st_size > MAX_AUTO_BYTES if lazy == "auto" else lazy
    values = np.asarray(np.load(path, mmap_mode="r" if stays else None))
    return AnnData(shape=(len(values), 0), obsm={"X_embedding": values})
