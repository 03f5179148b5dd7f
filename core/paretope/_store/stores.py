"""AnnData's own formats: h5ad and zarr."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import anndata as ad
import numcodecs
import pandas as pd
import zarr
from anndata import AnnData

from paretope._data import names, scratch
from paretope._data.held import close_rewritten, held, open_h5
from paretope._store.files import quiet_zarr
from paretope.errors import InputError
from paretope.plugins import LAZY_BYTES, Context, Lazy, Reader
from paretope.toolkit.files import unpacked
from paretope.toolkit.quiet import quietly

_MAX_AUTO_CELLS = 500_000


class _WholeBlosc(numcodecs.Blosc):
    """Blosc trusts a chunk's header, and would decode the memory behind a truncated chunk."""

    def decode(self, buf: Any, out: Any = None) -> Any:
        content = memoryview(buf).cast("B")
        if len(content) < max(int.from_bytes(content[12:16], "little"), 16):
            raise EOFError("one of its chunks is truncated")
        return super().decode(buf, out)


numcodecs.register_codec(_WholeBlosc)  # the usual compression in zarr version 2


@dataclass(frozen=True)
class H5ad(Reader):
    """Read an h5ad file."""

    contract = 1
    opens = "an h5ad file"
    file_patterns = ("*.h5ad", "*.h5ad.gz")

    lazy: Lazy = False

    def read(self, path: Path, context: Context) -> AnnData:
        """Return the file's AnnData."""
        close_rewritten()
        may_stay = self.lazy is not False and path.suffix.lower() != ".gz"
        if may_stay and _stays(file := open_h5(path), self.lazy):
            return _lazy(file)
        with unpacked(path) as plain, quietly():  # anndata warns of old layouts and repeated names
            return ad.read_h5ad(plain)

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the file as anndata does."""
        adata.write_h5ad(path := folder / "cells.h5ad")
        return path


@dataclass(frozen=True)
class Zarr(Reader):
    """Read an AnnData zarr store, of version 2 or 3."""

    contract = 1
    supports = ("cells", "urls")
    opens = "an AnnData zarr store"
    folder_patterns = ("obs/zarr.json", "obs/.z*")

    lazy: Lazy = False

    def read(self, path: Path | str, context: Context) -> AnnData:
        """Return the store's AnnData. Text is an address for fsspec."""
        with quiet_zarr():
            group = (
                zarr.open_group(path.absolute(), mode="r")
                if isinstance(path, Path)
                else _remote(path)
            )
            if "obs" not in group or "var" not in group:
                raise ValueError("it has no obs and var")
            return _lazy(group, str(path)) if _stays(group, self.lazy) else ad.read_zarr(group)

    @classmethod
    def write_example(cls, adata: AnnData, folder: Path) -> Path:
        """Write the store as anndata does."""
        with quiet_zarr():
            adata.write_zarr(path := folder / "cells.zarr")
        return path


def open_lazily(place: Path | str) -> AnnData:
    """Open an h5ad file, a zarr store or an address, with the matrices left on disk."""
    if isinstance(place, Path) and not place.is_dir():
        return H5ad(lazy=True).read(place, Context.seeded())
    return Zarr(lazy=True).read(place, Context.seeded())


def _remote(address: str) -> Any:
    """Open a store whose parts can all be found. zarr takes a failed listing for an empty one."""
    try:
        group = zarr.open_group(address, mode="r")
    except FileNotFoundError as error:
        raise InputError(
            f"There is no zarr store at {address}. Check the address. Other formats must be "
            "downloaded first."
        ) from error
    with suppress(Exception):  # each file system has errors of its own for a refused listing
        if "obs" not in group or "obs" in list(group):
            return group
    raise InputError(
        f"The parts of {address} cannot be found: its server does not list folders, and it has no "
        "consolidated metadata. Run zarr.consolidate_metadata on the store, or read a local copy."
    )


def _stays(group: Any, lazy: Lazy) -> bool:
    """Say whether to leave the matrices on disk."""
    parts = [group[name] for name in ("obs", "X", "raw/X") if name in group]
    # Before version 0.7, anndata wrote layouts that it only reads whole.
    is_table = "obs" in group and not hasattr(group["obs"], "shape")
    if not is_table or any("h5sparse_format" in part.attrs for part in parts):
        return False
    if lazy != "auto":
        return bool(lazy)
    parts += [group[p][n] for p in ("layers", "obsm", "obsp") if p in group for n in group[p]]
    return sum(map(_size, parts)) > LAZY_BYTES or _n_rows(group["obs"]) > _MAX_AUTO_CELLS


def _size(element: Any) -> int:
    """Return the bytes that a matrix takes in memory, or 0 for anything else."""
    kind = element.attrs.get("encoding-type")
    if kind in ("csr_matrix", "csc_matrix"):
        return _size(element["data"]) + _size(element["indices"])
    return (
        math.prod(element.shape) * element.dtype.itemsize
        if hasattr(element, "shape") and element.dtype.kind in "biuf"
        else 0
    )


def _n_rows(table: Any) -> int:
    return int(_names(table).shape[0]) if "_index" in table.attrs else 0


def _names(table: Any) -> Any:
    index = table[table.attrs["_index"]]
    return index if hasattr(index, "shape") else index["values" if "values" in index else "codes"]


def _lazy(group: Any, address: str | None = None) -> AnnData:
    with quietly():  # anndata warns of older layouts, and of repeated names
        return names.assembled(**_elements(group, address))


def _elements(group: Any, address: str | None) -> dict[str, Any]:
    """Return an AnnData's arguments, with expression and other large matrices left on disk."""
    on_disk = partial(held, address=address)

    def if_small(element: Any) -> Any:
        large = _size(element) > scratch.MAX_IN_MEMORY
        return on_disk(element) if large else ad.io.read_elem(element)

    readers = {
        "X": on_disk,
        "layers": lambda layers: {name: on_disk(layers[name]) for name in layers},
        "obs": _annotations,
        **dict.fromkeys(("obsm", "obsp"), lambda part: {n: if_small(part[n]) for n in part}),
        **dict.fromkeys(("var", "varm", "varp", "uns"), ad.io.read_elem),
        "raw": partial(_elements, address=address),
    }
    present = {name: group[name] for name in readers if name in group}
    return {
        name: readers[name](element)
        for name, element in present.items()
        if element.attrs.get("encoding-type") != "null"
    }


def _annotations(obs: Any) -> pd.DataFrame:
    """Read `obs`. Very many names are kept in Arrow's compact form."""
    # anndata 0.7 kept the categories apart from their columns.
    if _n_rows(obs) <= names.MAX_AS_OBJECTS or "__categories" in obs:
        return ad.io.read_elem(obs)
    label = None if obs.attrs["_index"] == "_index" else obs.attrs["_index"]
    columns = {name: ad.io.read_elem(obs[name]) for name in obs.attrs["column-order"]}
    return pd.DataFrame(columns, names.read_names(_names(obs), label), copy=False)
