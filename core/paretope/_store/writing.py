"""Writing whole stores, and single elements of any size."""

import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import anndata as ad
import numpy as np
import pandas as pd
import zarr
from anndata import AnnData

from paretope._data import names
from paretope._data.blocks import Blocks
from paretope._data.source import Source, is_dask
from paretope._store.files import locked, replacing
from paretope._store.origin import write_origin
from paretope.errors import InputError

PathLike = str | os.PathLike[str]

_CHUNK_BYTES = 1 << 22
_CHUNKS_AT_ONCE = 8
_NAMES_A_CHUNK = 1 << 18


def write(
    adata: AnnData, path: PathLike, *, overwrite: bool = False, input_path: PathLike | None = None
) -> None:
    """Save `adata` as a zarr store or, for a path that ends in `.h5ad`, as an h5ad file.

    Unlike `adata.write_zarr`, this keeps an earlier result whole until the new one is complete.
    With `input_path`, the expression matrices and graphs are left out; `read` finds the matrices
    there again.
    """
    path = local_path(path)
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Pass overwrite=True to replace it.")
    if path.is_dir() and not (path / "obs").is_dir():
        raise InputError(f"{path} is a folder that is not an AnnData store, so it is not replaced.")
    if not path.parent.is_dir():
        raise InputError(f"The folder {path.parent} does not exist.")
    if input_path is not None:
        adata = _without_expression(adata, input_path, path)
    with locked(path), replacing(path) as scratch, quiet_zarr():
        if path.suffix == ".h5ad":
            with ad.settings.override(allow_write_nullable_strings=True):  # for compact names
                adata.write_h5ad(scratch)
            return
        adata.strings_to_categoricals()
        version = getattr(ad.settings, "zarr_write_format", 3)
        put(zarr.open_group(scratch, mode="w", zarr_format=version), "/", adata)
        zarr.consolidate_metadata(scratch)


def is_url(path: PathLike) -> bool:
    """Say whether `path` is for fsspec."""
    return isinstance(path, str) and "://" in path


def local_path(path: PathLike) -> Path:
    """Return a path to write to."""
    if is_url(path):
        raise InputError("A remote store is only read. Write the results to a local path.")
    return Path(path).expanduser()


@contextmanager
def quiet_zarr() -> Iterator[None]:
    """Keep anndata and zarr from announcing their next defaults, and files that are not theirs."""
    with warnings.catch_warnings():
        notices = ".*(Consolidated metadata|shard|zarr v2|not recognized as a component).*"
        warnings.filterwarnings("ignore", message=notices)
        yield


def put(group: Any, name: str, element: Any) -> None:
    """Write one element as anndata does, but never hold a whole on-disk array in memory."""

    def step(write: Any, store: Any, key: str, value: Any, **options: Any) -> None:
        if isinstance(store, zarr.Group) and "uns" in (key.strip("/"), store.basename):
            _put_many(store, key.strip("/"), value)
        elif isinstance(store, zarr.Group) and _is_on_disk(value):
            _put_rows(store, key, Source.of(value))
        elif isinstance(store, zarr.Group) and _is_compact_text(value):
            _put_names(store, key, value)
        else:
            write(store, key, value, dataset_kwargs=options["dataset_kwargs"])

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


def _without_expression(adata: AnnData, input_path: PathLike, path: Path) -> AnnData:
    if is_url(input_path):  # a password or token must not travel with the results
        url = urlsplit(str(input_path))
        place = f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"
    elif (resolved := Path(input_path).expanduser().resolve()).is_relative_to(path.resolve()):
        raise InputError(f"Writing {path} without its expression would lose it. Use paretope.save.")
    else:
        place = str(resolved)
    parts = {name: dict(getattr(adata, name)) for name in ("uns", "obsm", "varm")}
    light = names.assembled(adata.obs, var=adata.var, **parts)
    write_origin(light, expression=place)
    return light
