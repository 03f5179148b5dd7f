"""Adding results to the store that the cells came from."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from anndata import AnnData

from paretope._data.held import follows
from paretope._data.links import outermost
from paretope._data.names import same_cells_and_genes
from paretope._read import read
from paretope._store import origin, preprocessing
from paretope._store.entries import (
    DOMINANT,
    FINGERPRINT,
    NICHE,
    SUPPORT,
    is_entry,
    require_free,
)
from paretope._store.files import (
    PathLike,
    backup_of,
    local_path,
    locked,
    quiet_zarr,
    require_permission,
)
from paretope._store.fits import fit_id, get_fit, projections_of
from paretope._store.naming import require_column_name, require_name
from paretope._store.space import Space
from paretope._store.twin import Twin, require_possible
from paretope._store.writing import put
from paretope.errors import InputError, unknown

Place = tuple[str, str]  # such as ("obsm", "X_pca")


def save(adata: AnnData, path: PathLike, *, obs: str | Iterable[str] = ()) -> None:
    """Add paretope's results, and the `obs` columns named, to a store with the same cells.

    `path` is a local AnnData zarr or SpatialData store, or an h5ad file, which alone is copied. A
    kill leaves the earlier results or the new ones, and a second writer is refused.
    """
    path, columns = local_path(path).resolve(), [obs] if isinstance(obs, str) else list(obs)
    if not (path.exists() or backup_of(path).exists()):
        raise InputError(f"{path} does not exist. paretope.write makes a new store.")
    for name in columns:
        if name not in adata.obs:
            raise unknown("obs column", name, adata.obs.columns)
    root = outermost(path)  # its consolidated metadata lists this table too
    require_permission(root)
    with locked(root), quiet_zarr():
        path, twin = origin.table_path(adata, path), Twin(root)
        if not _has_cells(path):
            raise InputError(
                f"{path} is not the zarr store or h5ad file of these cells. Use paretope.write."
            )
        stored = read(path, lazy=True)
        if not same_cells_and_genes(stored, adata):
            raise InputError(
                f"{path} holds other cells or genes, or holds them in another order. "
                "Use paretope.write with a new path."
            )
        changed, dropped = _changes(adata, stored)
        changed += [("obs", name) for name in columns]
        _require_names(stored, changed, path, in_spatial_data=path.parent == root / "tables")
        del stored  # closes an h5ad file, which Windows could not replace otherwise
        with twin.opened(path, [*changed, *dropped]) as group:
            for part, name in dropped:
                del group[part][name]
            for place in changed:
                _put(group, adata, place)
        # anndata's own lazy arrays remember how the files that have just gone were laid out.
        if gone := [
            (p, n) for p, n in changed if p != "uns" and follows(getattr(adata, p)[n], path)
        ]:
            stored = read(path, lazy=True)
            for part, name in gone:
                getattr(adata, part)[name] = getattr(stored, part)[name]


def can_save(path: PathLike) -> bool:
    """Say whether `path` is something that `save` can add results to, and may change."""
    try:
        path = local_path(path).resolve()
        tables = [each for each in (path, *path.glob("tables/*")) if _has_cells(each)]
        for table in tables:
            require_possible(outermost(path), table)
    except InputError:
        return False
    return bool(tables)


def _has_cells(path: Path) -> bool:
    return (path.suffix == ".h5ad" and path.is_file()) or (path / "obs").is_dir()


def _require_names(stored: AnnData, places: list[Place], path: Path, in_spatial_data: bool) -> None:
    """Refuse names that would damage the store."""
    links = stored.uns.get("spatialdata_attrs", {})
    for part, name in places:
        if part == "obs" and name in (links.get("region_key"), links.get("instance_key")):
            require_column_name(stored, name)
        if not _holds(stored, (part, name)):
            beside = [*getattr(stored, part), *(new for each, new in places if each == part)]
            beside += [stored.obs.index.name or "_index"] * (part == "obs")
            require_name(name, beside if path.is_dir() else (), spatial_data=in_spatial_data)


def _changes(adata: AnnData, stored: AnnData) -> tuple[list[Place], list[Place]]:
    """Return the elements to write, and those of the store that they outdate."""
    changed, outdated = [], []
    for key, entry in adata.uns.items():
        if not is_entry(entry) or key == origin.KEY:
            continue
        require_free(stored, key, entry["role"])
        changed += [("uns", key), *_parts(adata, stored, key)]
        if "positions" in stored.uns.get(key, {}) and "positions" in entry:
            outdated += [("obsm", key + SUPPORT), ("varm", key)]
            if fit_id(stored.uns[key]["positions"]) != fit_id(entry["positions"]):
                derived = projections_of(stored, key)
                outdated += [(part, name) for name in derived for part in ("obsm", "uns")]
        elif "positions" in stored.uns.get(key, {}):
            raise InputError(f"The store has a fit under {key!r}, which this would drop.")
    changed = [place for place in dict.fromkeys(changed) if _holds(adata, place)]
    dropped = [place for place in outdated if _holds(stored, place) and place not in changed]
    return [place for place in changed if not _is_there(adata, stored, place)], dropped


def _is_there(adata: AnnData, stored: AnnData, place: Place) -> bool:
    """Say whether an element was left on disk, in the very place where it would be written."""
    if place[0] != "obsm" or not _holds(stored, place):
        return False
    nodes = (getattr(each, "group", each) for each in (adata.obsm[place[1]], stored.obsm[place[1]]))
    ours, theirs = (str(getattr(node, "store_path", "")) for node in nodes)
    return ours == theirs != ""


def _parts(adata: AnnData, stored: AnnData, key: str) -> list[Place]:
    """List what belongs to an entry, and refuse to replace a user's embedding in the store."""
    entry = adata.uns[key]
    if entry["role"] == "preprocessing":
        embeddings = preprocessing.own_embeddings(adata)
        for rep in (set(embeddings) & set(stored.obsm)) - set(preprocessing.own_embeddings(stored)):
            raise _clash(rep)
        return [
            *(("obs", name) for name in (preprocessing.SIZE_FACTOR, preprocessing.DEPTH)),
            *(("var", n) for n in (preprocessing.MEAN, preprocessing.STD, preprocessing.VARIABLE)),
            *(("obsm", name) for name in (*embeddings, preprocessing.FINGERPRINTS)),
            ("varm", preprocessing.LOADINGS),
        ]
    if "positions" not in entry:
        return [("obsm", key)]
    get_fit(adata, key)  # refuses a stale fit
    record, names = json.loads(entry["record"]), [key, key + SUPPORT, key + FINGERPRINT]
    space = Space(record["use_rep"], record["dims"])
    if space.rep not in stored.obsm or space.rep == key + NICHE:
        names.append(space.rep)
    elif not space.matches(stored, adata.obsm[key + FINGERPRINT]) and (
        space.rep not in preprocessing.own_embeddings(adata)
    ):
        raise _clash(space.rep)
    return [*(("obsm", name) for name in names), ("obs", key + DOMINANT), ("varm", key)]


def _clash(rep: str) -> InputError:
    return InputError(
        f"The store holds another obsm[{rep!r}], which is not replaced. Use paretope.write."
    )


def _holds(adata: AnnData, place: Place) -> bool:
    return place[1] in getattr(adata, place[0])


def _put(group: Any, adata: AnnData, place: Place) -> None:
    part, name = place
    value = getattr(adata, part)[name]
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
