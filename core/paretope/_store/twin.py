"""Changing a store through a twin of it, which then takes its place.

The twin's other files are hard links. So `X` is neither copied nor opened, and no reader sees half
a change. An h5ad file's twin is a copy.
"""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import zarr

from paretope._data.held import METADATA
from paretope._store.files import replacing, require_permission
from paretope._store.writing import open_to_write
from paretope.errors import InputError

_WRITTEN_PARTS = ("obs", "var", "obsm", "varm", "uns")


class Twin:
    """Remembers a store as it is now, so that what another program writes later is never lost."""

    def __init__(self, root: Path) -> None:
        self._root, self._files = root, _listing(root)

    @contextmanager
    def opened(self, table: Path, places: Iterable[tuple[str, str]]) -> Iterator[Any]:
        """Yield the twin's group for `table`, in which `places` may be written or deleted."""
        root, within = self._root, table.relative_to(self._root)
        require_possible(root, table)
        with replacing(root, folder=root.is_dir(), check=self._require_unchanged) as twin:
            if root.is_file():
                with open_to_write(shutil.copyfile(root, twin), "r+") as file:
                    for part in _WRITTEN_PARTS:
                        if isinstance(file.get(part, getlink=True), h5py.ExternalLink):
                            raise _linked(f"{part} in {root}")
                    yield file
                return
            _mirror(root, twin, {within / part / name for part, name in places}, Path())
            yield zarr.open_group(twin / within, mode="r+", use_consolidated=False)
            for folder in (within, *within.parents):
                _list_anew(twin / folder)

    def _require_unchanged(self, store: Path) -> None:
        if _listing(store) != self._files:
            raise InputError(
                f"Another program changed {self._root} meanwhile, so nothing was saved. "
                "Save again once it has finished."
            )


def require_possible(root: Path, table: Path) -> None:
    """Refuse a store that may not be changed, or that could not be without changing another."""
    require_permission(root)
    if root.is_file():
        return
    on_the_way = [each for each in (table, *table.parents) if each.is_relative_to(root)]
    for folder in (*on_the_way, *(table / part for part in _WRITTEN_PARTS)):
        if folder.is_symlink():
            raise _linked(folder)
    files = (each for each in (table / "obs").rglob("*") if each.name not in METADATA)
    for file in (each for each in files if each.is_file() and not each.is_symlink()):
        _link(file, probe := root.with_name(f".{root.name}.{uuid.uuid4().hex[:8]}.partial"))
        probe.unlink(missing_ok=True)
        break


def _linked(what: object) -> InputError:
    return InputError(
        f"{what} is a link, and saving would change what it leads to. Save into that store itself, "
        "or use paretope.write with input_path."
    )


def _listing(path: Path | os.DirEntry[str]) -> Any:
    """Return what changes when a file is added, removed or replaced."""
    if isinstance(path, Path) and not path.is_dir():
        status = path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns
    # A chunk that is changed where it lies changes in the twin too.
    return {
        entry.name: _listing(entry)
        if entry.is_dir(follow_symlinks=False)
        else _listing(Path(entry))
        if entry.name in METADATA
        else entry.inode()
        for entry in os.scandir(path)
    }


def _mirror(root: Path, twin: Path, replaced: set[Path], within: Path) -> None:
    for entry in list(os.scandir(root / within)):
        place = within / entry.name
        if entry.name in METADATA:  # unlike a chunk, it may be rewritten where it lies
            shutil.copyfile(entry, twin / place)
        elif entry.is_symlink() and place in replaced:
            zarr.create_group(twin / place, zarr_format=3 if (root / "zarr.json").exists() else 2)
        elif entry.is_symlink():
            (twin / place).symlink_to(Path(entry).readlink())
        elif entry.is_dir():
            (twin / place).mkdir()
            _mirror(root, twin, replaced, place)
        else:
            _link(entry.path, twin / place)


def _link(source: Path | str, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError as error:
        raise InputError(
            f"Saving in place needs hard links, and {source} cannot have one ({error.strerror}). "
            "Use paretope.write with input_path."
        ) from error


def _list_anew(folder: Path) -> None:
    """Renew a group's list of its elements, since a stale one would hide the additions."""
    listed = zarr.open_group(folder, mode="r").metadata.consolidated_metadata is not None
    old_listing = folder / "zmetadata"  # its name in SpatialData's first format
    if listed or old_listing.exists():
        zarr.consolidate_metadata(folder)
    if old_listing.exists():
        (shutil.copy if listed else shutil.move)(folder / ".zmetadata", old_listing)
