"""Opening the files that users bring."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import zarr
from anndata import AnnData

from paretope._store.files import backup_of
from paretope.errors import InputError, ParetopeError

_ELEMENTS = ("obs", "var", "obsm", "varm", "obsp", "varp", "uns")


def read(path: str | os.PathLike[str], *, lazy: bool = False) -> AnnData:
    """Open an h5ad file, an AnnData zarr store, 10x output (h5, mtx) or an npy embedding.

    With `lazy=True`, the expression matrices of an h5ad file or zarr store stay on disk.
    """
    path = Path(path).expanduser()
    if not path.exists() and (earlier := backup_of(path)).exists():
        path = earlier
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    expected, reader = _reader(path)
    try:
        return reader(path, lazy)
    except ParetopeError:
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        raise InputError(
            f"{path} cannot be read as {expected}. It may be truncated or of another format. "
            f"({type(error).__name__}: {error})"
        ) from error


def _reader(path: Path) -> tuple[str, Callable[[Path, bool], AnnData]]:
    if path.is_dir():
        if any(path.glob("matrix.mtx*")):
            return "a 10x mtx folder", _read_10x
        return "an AnnData zarr store", _read_zarr
    readers = {
        ".h5ad": ("an h5ad file", _read_h5ad),
        ".h5": ("a 10x h5 file", _read_10x),
        ".npy": ("a cells × dimensions array", _read_embedding),
    }
    if path.suffix.lower() not in readers:
        raise InputError(
            f"{path} has an unknown format. Expected an .h5ad file, an AnnData zarr store, "
            "a 10x .h5 file, a 10x mtx folder or an .npy embedding."
        )
    return readers[path.suffix.lower()]


def _read_h5ad(path: Path, lazy: bool) -> AnnData:
    return ad.read_h5ad(path, backed="r" if lazy else None)


def _read_zarr(path: Path, lazy: bool) -> AnnData:
    group = zarr.open_group(path, mode="r")
    if "obs" not in group or "var" not in group:
        raise ValueError("it has no obs and var")
    if not lazy:
        return ad.read_zarr(group)
    return AnnData(**_lazy_elements(group))


def _lazy_elements(group: zarr.Group) -> dict[str, Any]:
    """Return an AnnData's arguments, with the expression matrices left on disk."""

    def on_disk(element: zarr.Array | zarr.Group) -> Any:
        return element if isinstance(element, zarr.Array) else ad.io.sparse_dataset(element)

    elements = {name: ad.io.read_elem(group[name]) for name in _ELEMENTS if name in group}
    if "X" in group:
        elements["X"] = on_disk(group["X"])
    if "layers" in group:
        elements["layers"] = {name: on_disk(layer) for name, layer in group["layers"].members()}
    if isinstance(group.get("raw"), zarr.Group):
        elements["raw"] = _lazy_elements(group["raw"])
    return elements


def _read_embedding(path: Path, lazy: bool) -> AnnData:
    values = np.load(path, mmap_mode="r" if lazy else None)
    return AnnData(shape=(len(values), 0), obsm={"X_embedding": values})


def _read_10x(path: Path, lazy: bool) -> AnnData:
    import scanpy as sc

    io = getattr(sc, "io", sc)  # where scanpy keeps its readers from version 1.13
    return io.read_10x_mtx(path, make_unique=False) if path.is_dir() else io.read_10x_h5(path)
