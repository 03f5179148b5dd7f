"""Adding results to the store that the cells came from."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from paretope._data.held import follows
from paretope._data.links import outermost
from paretope._data.names import same_cells_and_genes
from paretope._store import origin
from paretope._store.entries import (
    load_annotations,
)
from paretope._store.files import (
    PathLike,
    backup_of,
    local_path,
    locked,
    quiet_zarr,
    require_permission,
)
from paretope._store.left_out import with_input
from paretope._store.merging import merge
from paretope._store.naming import require_column_name, require_name
from paretope._store.places import Place, holds
from paretope._store.stores import H5ad, Zarr, open_lazily
from paretope._store.twin import Twin, require_possible
from paretope._store.writing import put
from paretope.errors import InputError, unknown
from paretope.toolkit.files import checked


def save(adata: AnnData, path: PathLike, *, obs: str | Iterable[str] = ()) -> None:
    """Add paretope's results, and the `obs` columns named, to a store with the same cells.

    A kill leaves the earlier results or the new ones, and a second writer is refused.

    Args:
        adata: The cells and their results.
        path: A local AnnData zarr or SpatialData store, or an h5ad file, which alone is copied.
        obs: Columns of your own to add, or to replace there. A drawn region's column takes
            `uns[f"{column}_outlines"]` along.

    Returns:
        Nothing. The results are written into the store, whose matrices stay as they are.

    Example:
        >>> import paretope as pt
        >>> pt.write(pt.simulate.counts(50, 60, 2), "cells.h5ad")
        >>> adata = pt.read("cells.h5ad")
        >>> adata.obs["checked"] = True
        >>> pt.save(adata, "cells.h5ad", obs="checked")
        >>> "checked" in pt.read("cells.h5ad").obs
        True
    """
    path, columns = local_path(path).resolve(), [obs] if isinstance(obs, str) else list(obs)
    if not (path.exists() or backup_of(path).exists()):
        raise InputError(f"{path} does not exist. paretope.write makes a new store.")
    for name in columns:
        if name not in adata.obs:
            raise unknown("obs column", name, adata.obs.columns)
    load_annotations(adata)
    root = outermost(path)  # its consolidated metadata lists this table too
    require_permission(root)
    with locked(root), quiet_zarr():
        path, twin = origin.table_path(adata, path), Twin(root)
        if not _has_cells(path):
            raise InputError(
                f"{path} is not the zarr store or h5ad file of these cells. Use paretope.write."
            )
        stored = _stored(path)
        if not same_cells_and_genes(stored, adata):
            raise InputError(
                f"{path} holds other cells or genes, or holds them in another order. "
                "Use paretope.write with a new path."
            )
        changed, dropped = merge(adata, stored, columns)
        _require_names(stored, list(changed), path, in_spatial_data=path.parent == root / "tables")
        del stored  # closes an h5ad file, which Windows could not replace otherwise
        with twin.opened(path, [*changed, *dropped]) as group:
            for part, name in dropped:
                _drop(group, part, name)
            for place, value in changed.items():
                _put(group, place, value)
        # anndata's own lazy arrays remember how the files that have just gone were laid out.
        if gone := [place for place, value in changed.items() if follows(value, path)]:
            stored = _stored(path)
            for part, name in gone:
                getattr(adata, part)[name] = getattr(stored, part)[name]


def can_save(path: PathLike) -> bool:
    """Say whether `path` is something that `save` can add results to, and may change.

    Args:
        path: Any path or address.

    Returns:
        True for a writable h5ad file, and for a writable zarr store on a disk with hard links.

    Example:
        >>> import paretope as pt
        >>> pt.write(pt.simulate.counts(50, 60, 2), "cells.h5ad")
        >>> pt.can_save("cells.h5ad"), pt.can_save("cells.csv")
        (True, False)
    """
    try:
        path = local_path(path).resolve()
        tables = [each for each in (path, *path.glob("tables/*")) if _has_cells(each)]
        for table in tables:
            require_possible(outermost(path), table)
    except InputError:
        return False
    return bool(tables)


def _stored(path: Path) -> AnnData:
    with checked(path, (Zarr if path.is_dir() else H5ad).opens):
        return with_input(open_lazily(path), path)


def _has_cells(path: Path) -> bool:
    return (path.suffix == ".h5ad" and path.is_file()) or (path / "obs").is_dir()


def _require_names(stored: AnnData, places: list[Place], path: Path, in_spatial_data: bool) -> None:
    """Refuse names that would damage the store."""
    links = stored.uns.get("spatialdata_attrs", {})
    for part, name in places:
        if part == "obs" and name in (links.get("region_key"), links.get("instance_key")):
            require_column_name(stored, name)
        if not holds(stored, (part, name)):
            beside = [*getattr(stored, part), *(new for each, new in places if each == part)]
            beside += [stored.obs.index.name or "_index"] * (part == "obs")
            require_name(name, beside if path.is_dir() else (), spatial_data=in_spatial_data)


def _drop(group: Any, part: str, name: str) -> None:
    del group[part][name]
    if part in ("obs", "var"):
        order = group[part].attrs["column-order"]
        group[part].attrs["column-order"] = [str(each) for each in order if each != name]


def _put(group: Any, place: Place, value: Any) -> None:
    part, name = place
    if part not in group:
        put(group, part, {})
    parent = group[part]
    if part in ("obs", "var"):
        order = [str(column) for column in parent.attrs["column-order"]]
        if name == parent.attrs["_index"]:
            raise InputError(f"{name!r} is the name of the store's index. Rename the column.")
        parent.attrs["column-order"] = list(dict.fromkeys([*order, name]))
        numeric = isinstance(value.dtype, np.dtype) and value.dtype.kind != "O"
        value = value.to_numpy() if numeric else value.astype("category").array
    put(parent, name, value)
