"""Adding results to the store that the cells came from.

The changes are made in a twin of the store, whose other files are hard links, and the two are then
swapped. So `X` is neither copied nor opened, and no reader sees half a change.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import zarr
from anndata import AnnData

from paretope._data.held import METADATA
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
    require_plain_key,
)
from paretope._store.files import backup_of, locked, replacing
from paretope._store.fits import fit_id, get_fit, projections_of
from paretope._store.space import Space
from paretope._store.writing import PathLike, local_path, put, quiet_zarr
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
        require_plain_key(name)
        if name not in adata.obs:
            raise unknown("obs column", name, adata.obs.columns)
    root = path
    while any((root.parent / name).exists() for name in (".zgroup", "zarr.json")):
        root = root.parent  # its consolidated metadata lists this table too
    with locked(root), replacing(root) as twin, quiet_zarr():
        path = origin.table_path(adata, path)
        if not can_save(path) or (path / "tables").is_dir():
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
        with _opened(root, twin, path.relative_to(root)) as group:
            for part, name in dropped:
                del group[part][name]
            for place in [*changed, *(("obs", name) for name in columns)]:
                _put(group, adata, place)


def can_save(path: PathLike) -> bool:
    """Say whether `path` is something that `save` can add results to."""
    path = Path(path).expanduser()
    return (
        (path.suffix == ".h5ad" and path.is_file())
        or any(path.glob("obs"))
        or any(path.glob("tables/*/obs"))
    )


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


@contextmanager
def _opened(root: Path, twin: Path, within: Path) -> Iterator[Any]:
    """Make the twin, and yield its AnnData group."""
    if root.is_file():
        with h5py.File(shutil.copy2(root, twin), "r+") as file:
            yield file
        return
    shutil.copytree(root, twin, symlinks=True, copy_function=_link)
    yield zarr.open_group(twin / within, mode="r+", use_consolidated=False)
    for folder in (twin / each for each in (within, *within.parents)):
        # A stale list of the elements would hide the additions.
        listed = zarr.open_group(folder, mode="r").metadata.consolidated_metadata is not None
        old_listing = folder / "zmetadata"  # its name in SpatialData's first format
        if listed or old_listing.exists():
            zarr.consolidate_metadata(folder)
        if old_listing.exists():
            (shutil.copy if listed else shutil.move)(folder / ".zmetadata", old_listing)


def _link(source: str, target: str) -> None:
    # Chunks are only ever deleted or made anew, but metadata may be rewritten in place.
    if Path(source).name in METADATA:
        shutil.copy2(source, target)
        return
    try:
        os.link(source, target)
    except OSError as error:
        raise InputError(
            f"Saving in place needs hard links, and {source} cannot have one ({error.strerror}). "
            "Use paretope.write with input_path."
        ) from error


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
