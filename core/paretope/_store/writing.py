"""Writing whole stores, and single elements of any size."""

import io
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import anndata as ad
import h5py
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData

from paretope._data import names
from paretope._data.blocks import Blocks
from paretope._data.held import METADATA, follows, require_unchanged
from paretope._data.source import Source, is_dask
from paretope._store import origin
from paretope._store.entries import load_annotations
from paretope._store.files import (
    PathLike,
    local_path,
    locked,
    quiet_zarr,
    replacing,
    require_permission,
)
from paretope._store.foreign import takes_containers, writer_of
from paretope._store.left_out import matrices, without_input
from paretope._store.matrices import vouchers
from paretope._store.naming import storable, used_by_results
from paretope.errors import InputError

_CHUNK_BYTES = 1 << 22
_CHUNKS_AT_ONCE = 8
_NAMES_A_CHUNK = 1 << 18
_CHUNK = re.compile(r"(c|\d+)(\.\d+)*")
_PARTS = {"X", "layers", "obs", "obsm", "obsp", "raw", "uns", "var", "varm", "varp"}


@takes_containers
def write(
    adata: AnnData, path: PathLike, *, overwrite: bool = False, input_path: PathLike | None = None
) -> None:
    """Save `adata` as a zarr store or, for a path that ends in `.h5ad`, as an h5ad file.

    Unlike `adata.write_zarr`, this keeps an earlier result whole until the new one is complete.

    Args:
        adata: The cells and their results. A name that the store cannot hold, such as a column
            that differs from another only in case, is written with a suffix, and a note says so.
        path: Where to write. With an ending such as `.h5mu`, that format's reader writes it all.
        overwrite: Replace an AnnData store there. Its permissions and foreign files in it stay.
        input_path: Leave out `X`, and each layer, graph and `raw`, that this store holds with the
            same content. `read` finds them there again, as long as they stay the same.

    Returns:
        Nothing. The store is written at `path`, and text columns of `adata` become categorical.

    Example:
        >>> import paretope as pt
        >>> pt.write(pt.simulate.counts(50, 60, 2), "cells.zarr")
        >>> pt.read("cells.zarr").shape
        (50, 60)
    """
    path = local_path(path)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Pass overwrite=True to replace it.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist.")
    require_writable(path)
    _load_tables(adata)
    if path.exists() and follows({**matrices(adata), "": adata.obsm}, path):
        raise InputError(
            f"This AnnData reads its matrices from {path}, and would get other values once that "
            "is replaced. Write to another path, or open it with paretope.read(path, lazy=True)."
        )
    if (writer := writer_of(path)) is not None:
        with locked(path), replacing(path) as scratch:
            writer.write(adata, scratch)
        return
    if input_path is not None:
        adata = without_input(adata, input_path, path)
    adata.strings_to_categoricals()
    in_zarr, is_used = path.suffix != ".h5ad", used_by_results(adata)
    with locked(path), replacing(path, folder=in_zarr) as scratch, quiet_zarr():
        if in_zarr:
            version = getattr(ad.settings, "zarr_write_format", 3)
            put(
                group := zarr.open_group(scratch, mode="w-", zarr_format=version),
                "/",
                adata,
                is_used,
            )
            if vouched := vouchers(adata, group):
                put(group["uns"], origin.KEY, origin.with_facts(adata, vouchers=vouched))
            _keep_foreign_files(path, scratch)
            zarr.consolidate_metadata(scratch)
            return
        with open_to_write(scratch, "w") as file:
            put(file, "/", adata, is_used)
            if adata.raw is None:
                file.pop("raw", None)  # older anndata cannot read the mark that stands for it


def require_writable(path: PathLike) -> None:
    """Raise an `InputError` if `write` could not make a store at `path`, or replace what is there.

    Args:
        path: Where the store is to be. Folders on the way to it need not exist yet.

    Returns:
        Nothing, and no file is left behind.

    Example:
        >>> import pathlib, paretope as pt
        >>> pathlib.Path("notes").mkdir()
        >>> pt.require_writable("notes")
        Traceback (most recent call last):
        paretope.errors.InputError: notes is not an AnnData store, so it is not replaced.
    """
    path = local_path(path)
    if path.exists() and not (_is_anndata(path) or writer_of(path)):
        raise InputError(f"{path} is not an AnnData store, so it is not replaced.")
    require_permission(path)


def _load_tables(adata: AnnData) -> None:
    """Load what anndata's `read_lazy` left on disk and cannot write."""
    load_annotations(adata)
    if adata.raw is not None and hasattr(adata.raw.var, "to_memory"):
        adata.raw._var = adata.raw.var.to_memory()
    for part in (adata.obsm, adata.varm):
        for name in [n for n, each in part.items() if hasattr(each, "iloc")]:
            if hasattr(part[name], "to_memory"):
                part[name] = part[name].to_memory()


def _is_anndata(path: Path) -> bool:
    if path.suffix != ".h5ad":
        return all(_is_node(part) for part in (path, path / "obs", path / "var"))
    if not path.is_file():
        return False
    try:
        with h5py.File(path) as file:
            return "obs" in file
    except OSError:  # a write that was cut short may be repeated
        with path.open("rb") as file:
            return b"\x89HDF".startswith(file.read(4))


def _is_node(folder: Path) -> bool:
    return any((folder / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def _keep_foreign_files(old: Path, new: Path, top: bool = True) -> None:
    """Carry over whatever lies in a store and is no part of its AnnData, such as a README."""
    for entry in list(os.scandir(old)) if old.is_dir() else ():
        inner = not top and (_CHUNK.fullmatch(entry.name) or _is_node(Path(entry)))
        if inner or (top and entry.name in _PARTS):
            if entry.is_dir(follow_symlinks=False):
                _keep_foreign_files(Path(entry), new / entry.name, top=False)
        elif entry.name not in METADATA:
            new.mkdir(parents=True, exist_ok=True)
            if entry.is_dir(follow_symlinks=False):
                shutil.copytree(entry, new / entry.name, symlinks=True, dirs_exist_ok=True)
            else:
                shutil.copy2(entry, new / entry.name, follow_symlinks=False)


class _Unfailing(io.FileIO):
    """A file that keeps its first error to itself, since HDF5 crashes after a failed write."""

    error: OSError | None = None

    def write(self, content: Any, /) -> int:
        left = whole = memoryview(content).cast("B")
        with self._noting():
            while left and self.error is None:
                left = left[super().write(left) :]
        return len(whole)

    def readinto(self, buffer: Any, /) -> int:
        whole = memoryview(buffer).cast("B")
        n_read = super().readinto(whole) or 0
        whole[n_read:] = bytes(
            len(whole) - n_read
        )  # HDF5 takes the rest for written, and trusts it
        return len(whole)

    def truncate(self, size: int | None = None, /) -> int:
        with self._noting():
            super().truncate(size)
        return size or 0

    @contextmanager
    def _noting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.error = self.error or error.with_traceback(None)


@contextmanager
def open_to_write(path: Path, mode: str) -> Iterator[h5py.File]:
    """Open an HDF5 file, so that a full disk is an `OSError`."""
    with _Unfailing(path, "r+") as raw:
        try:
            with h5py.File(raw, mode) as file:
                yield file
        finally:
            if raw.error is not None:
                raise raw.error


def put(
    group: Any, name: str, element: Any, is_used: Callable[[str], bool] = lambda name: False
) -> None:
    """Write one element as anndata does, but never hold a whole on-disk array in memory."""
    in_zarr = isinstance(group, zarr.Group)

    def step(write: Any, store: Any, key: str, value: Any, **options: Any) -> None:
        require_unchanged(value)
        value = storable(value, key.strip("/"), in_zarr, is_used)
        if in_zarr and "uns" in (key.strip("/"), store.basename):
            _put_many(store, key.strip("/"), value)
        elif in_zarr and _is_on_disk(value):
            _put_rows(store, key, Source.of(value))
        elif in_zarr and _is_compact_text(value):
            _put_names(store, key, value)
        else:
            write(store, key, value, dataset_kwargs=options["dataset_kwargs"])

    with ad.settings.override(allow_write_nullable_strings=True):
        ad.experimental.write_dispatched(group, name, element, step)


def _is_on_disk(value: Any) -> bool:
    dense = isinstance(value._meta, np.ndarray) if is_dask(value) else not hasattr(value, "format")
    numeric = getattr(getattr(value, "dtype", None), "kind", "O") in "biuf"
    return dense and numeric and value.ndim == 2 and value.size > 0 and Source.of(value).on_disk


def _is_compact_text(value: Any) -> bool:
    compact = isinstance(value, pd.arrays.ArrowStringArray)
    return compact and len(value) > names.MAX_AS_OBJECTS and not value.isna().any()


def _put_many(group: zarr.Group, key: str, value: Any) -> None:
    """Encode in memory and then write the files, which is three times as fast for small arrays."""
    files: dict[str, Any] = {}
    staged = zarr.open_group(
        zarr.storage.MemoryStore(files), mode="w", zarr_format=group.metadata.zarr_format
    )
    ad.io.write_elem(staged, key, value)
    folder = group.store.root / group.path
    shutil.rmtree(folder / key, ignore_errors=True)
    for name, content in files.items():
        if name.startswith(f"{key}/"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:  # never through a hard link
                file.write(content.to_bytes())


def _put_rows(group: zarr.Group, key: str, source: Source) -> None:
    (n_rows, width), dtype = source.shape, source.array.dtype
    size = min(max(_CHUNK_BYTES // (width * dtype.itemsize), 1), n_rows)
    stored = _new_array(group, key, "array", shape=source.shape, chunks=(size, width), dtype=dtype)
    for _ in Blocks(source, size * _CHUNKS_AT_ONCE).here(stored.__setitem__):
        pass


def _put_names(group: zarr.Group, key: str, text: Any) -> None:
    layout = {"shape": (len(text),), "chunks": (_NAMES_A_CHUNK,), "dtype": str}
    stored = _new_array(group, key, "string-array", **layout)
    for part in names.stretches(len(text)):
        stored[part] = text[part].to_numpy(object)


def _new_array(group: zarr.Group, key: str, encoding: str, **layout: Any) -> zarr.Array:
    attributes = {"encoding-type": encoding, "encoding-version": "0.2.0"}
    return group.create_array(key, attributes=attributes, overwrite=True, **layout)
