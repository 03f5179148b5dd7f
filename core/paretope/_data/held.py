"""On-disk matrices that stay what they were when they were opened.

A path may later lead to other content or to none, and zarr reads a missing chunk as zeros. So a
matrix is read through private hard links to its files, and a file that has changed is refused.
"""

import asyncio
import hashlib
import os
import sys
import weakref
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import fsspec
import h5py
import numpy as np
import zarr
from anndata.io import sparse_dataset
from zarr.abc.store import RangeByteRequest, Store, SuffixByteRequest
from zarr.storage import LocalStore, WrapperStore

from paretope._data.links import Links
from paretope.errors import InputError

METADATA = {"zarr.json", ".zarray", ".zattrs", ".zgroup", ".zmetadata", "zmetadata"}
_EMPTY_GROUP = {
    2: {".zgroup": b'{"zarr_format": 2}'},
    3: {"zarr.json": b'{"zarr_format": 3, "node_type": "group"}'},
}
_REMOTE_FACTS = ("size", "etag", "mtime", "created", "updated", "lastmodified", "last-modified")


class _State(NamedTuple):
    size: int
    modified: int
    inode: int

    @classmethod
    def of(cls, status: os.stat_result) -> "_State":
        return cls(status.st_size, status.st_mtime_ns, status.st_ino)


def stamp(array: Any) -> str | None:
    """Return a text that two on-disk matrices share only if they are the same, unchanged files.

    It is the same in every process, and after `save` into a zarr store. A copy has another. It is
    None for a matrix in memory, in dask or in a remote store.
    """
    node = getattr(array, "group", array)
    if isinstance(node, h5py.HLObject):
        require_unchanged(array)
        if (opened := _OPENED.get(node.id.fileno)) is None:
            return None
        return _digest((node.name, tuple(opened[1])))
    store = getattr(node, "store", None)
    return store.stamp if isinstance(store, _Held) else None


def held(element: Any, address: str | None = None) -> Any:
    """Return a stored matrix, left on disk. `address` is that of its store, if that is remote."""
    if isinstance(element, h5py.HLObject):
        weakref.finalize(element, id, _LINKS.get(element.id.fileno))  # keeps the link until then
    elif isinstance(element.store, LocalStore):
        element = _open(
            _Held(element.store.root, element.path, element.metadata.zarr_format), element
        )
    elif address is not None:
        element = _open(_Watched(element.store, address, element), element)
    return element if hasattr(element, "shape") else sparse_dataset(element)


def require_unchanged(array: Any, *, remote: bool = True) -> None:
    """Refuse a matrix whose h5ad file or `remote` store has been rewritten since it was opened."""
    node = getattr(array, "group", array)
    if isinstance(node, h5py.HLObject):
        if not node.id.valid:
            raise _changed("The h5ad file of this matrix")
        if _was_rewritten(node):
            raise _changed(_OPENED[node.id.fileno][0])
    elif remote and isinstance(getattr(node, "store", None), _Watched) and node.store.has_changed():
        raise _changed(node.store_path)


def follows(value: Any, path: Path) -> bool:
    """Say whether `value` reads from `path` by its name, as anndata's own lazy arrays do."""
    value, places = getattr(value, "group", value), []
    if isinstance(value, Mapping) and not isinstance(value, h5py.Group):
        return any(follows(each, path) for each in value.values())
    if hasattr(value, "__dask_graph__"):
        import cloudpickle

        class Finder(cloudpickle.Pickler):  # pickling is the one walk through every kind of task
            def persistent_id(self, part: Any) -> Any:
                if isinstance(part, LocalStore | Path):
                    places.append(part.root if isinstance(part, LocalStore) else part)
                return 0 if isinstance(part, Store | Path | np.ndarray | h5py.HLObject) else None

        with suppress(Exception), Path(os.devnull).open("wb") as nowhere:
            Finder(nowhere).dump(value)
    elif isinstance(getattr(value, "store", None), LocalStore):
        places.append(value.store.root / value.path)
    places, path = [place.resolve() for place in places], path.resolve()
    return any(place.is_relative_to(path) or path.is_relative_to(place) for place in places)


def _changed(what: object) -> InputError:
    return InputError(
        f"{what} is gone or has changed since it was opened. Read it again. On a cluster, every "
        "worker must reach it at that path."
    )


def _digest(facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def _open(store: Store, like: Any) -> Any:
    place = {"path": like.path, "mode": "r", "zarr_format": like.metadata.zarr_format}
    if hasattr(like, "shape"):
        return zarr.open_array(store, **place)
    return zarr.open_group(store, use_consolidated=False, **place)


def _files(folder: str, prefix: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _files(entry.path, f"{prefix}/{entry.name}")
        else:
            yield f"{prefix}/{entry.name}", entry


class _Held(Store):
    """One element of a local zarr store, as it was when this was made."""

    supports_writes = supports_deletes = False
    supports_listing = True

    def __init__(self, root: Path, path: str, version: int) -> None:
        super().__init__(read_only=True)
        self.root = root.resolve()
        files: list[str] = []
        self._metadata: dict[str, bytes] = {}
        self._chunks: dict[str, tuple[int, int, int, int]] = {}
        for key, entry in _files(os.path.realpath(self.root / path), path):
            if entry.name in METADATA:
                self._metadata[key] = Path(entry).read_bytes()
            else:
                now = entry.stat()
                self._chunks[key] = len(files), now.st_size, now.st_mtime_ns, now.st_ino
                files.append(os.path.realpath(entry) if entry.is_symlink() else entry.path)
        for parent in PurePosixPath(path).parents:  # anndata finds a matrix again from the top
            self._metadata |= {
                str(parent / name): text for name, text in _EMPTY_GROUP[version].items()
            }
        self._links = Links(files, self.root)
        self._folder = self._links.folder
        self.stamp = _digest((self._metadata, self._chunks))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_links": None}  # they stay with the process that made them

    def __deepcopy__(self, memo: object) -> "_Held":
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Held) and self.stamp == other.stamp

    def __hash__(self) -> int:
        return hash(self.stamp)

    def __str__(self) -> str:
        return f"file://{self.root.as_posix()}"

    async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
        if key in self._chunks:
            return prototype.buffer.from_bytes(await asyncio.to_thread(self._read, key, byte_range))
        return prototype.buffer.from_bytes(self._metadata[key]) if key in self._metadata else None

    def _read(self, key: str, wanted: Any) -> bytes:
        number, size, modified, _ = self._chunks[key]
        start = max(size - wanted.suffix, 0) if isinstance(wanted, SuffixByteRequest) else 0
        start = getattr(wanted, "start", getattr(wanted, "offset", start))
        stop = wanted.end if isinstance(wanted, RangeByteRequest) else size
        # A worker on another machine may reach the store, and not the links.
        for path in [f"{self._folder}/{number}"] * bool(self._folder) + [f"{self.root}/{key}"]:
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                with Path(path).open("rb") as file:
                    file.seek(start)
                    content, now = file.read(stop - start), os.fstat(file.fileno())
                if (now.st_size, now.st_mtime_ns) == (size, modified):
                    return content
        raise _changed(self.root / key)

    async def get_partial_values(self, prototype: Any, key_ranges: Iterable[Any]) -> list[Any]:
        return [await self.get(key, prototype, wanted) for key, wanted in key_ranges]

    async def exists(self, key: str) -> bool:
        return key in self._chunks or key in self._metadata

    async def set(self, key: str, value: Any) -> None:
        self._check_writable()

    async def delete(self, key: str) -> None:
        self._check_writable()

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        for key in (*self._metadata, *self._chunks):
            if key.startswith(prefix):
                yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        folder = f"{prefix.rstrip('/')}/".lstrip("/")
        for name in {key[len(folder) :].split("/")[0] async for key in self.list_prefix(folder)}:
            yield name

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")


class _Watched(WrapperStore[Any]):
    """A remote store. Each look is a request, so only each array's first and last chunk get one."""

    def __init__(self, store: Store, address: str, element: Any) -> None:
        super().__init__(store)
        arrays = [element] if hasattr(element, "shape") else [element["data"], element["indices"]]
        self._address, self._keys = address, []
        for array in arrays:
            last = np.maximum(np.array(array.shape) - 1, 0) // (array.shards or array.chunks)
            for corner in (0 * last, last):
                chunk = array.metadata.encode_chunk_key(tuple(corner.tolist()))
                self._keys.append(f"{array.path}/{chunk}")
        self._seen = self._look()

    def __str__(self) -> str:
        return str(self._store)

    def has_changed(self) -> bool:
        return self._look() != self._seen

    def _look(self) -> dict[str, Any]:
        (system, root), seen = fsspec.url_to_fs(self._address), {}
        system.invalidate_cache()
        for key in self._keys:
            with suppress(FileNotFoundError):  # a chunk of zeros has no file
                facts = system.info(f"{root}/{key}")
                seen[key] = {n: fact for n, fact in facts.items() if n.lower() in _REMOTE_FACTS}
        return seen


# By HDF5's number for an open file: its path and its state then, and its link.
_OPENED: dict[Any, tuple[Path, _State]] = {}
_LINKS: "weakref.WeakValueDictionary[Any, Links]" = weakref.WeakValueDictionary()


def open_h5(path: Path) -> h5py.File:
    """Open an HDF5 file through a link, so that no handle is on the name that may be replaced."""
    links = Links([os.path.realpath(path)], path.resolve())
    file = h5py.File(f"{links.folder}/0" if links.folder else path)
    if sys.platform != "win32":
        import fcntl

        # A writer in another process empties the file before it sees HDF5's lock, and then stops.
        # `locking=False` would keep this process from opening the file in the usual way.
        with suppress(OSError):
            fcntl.flock(file.id.get_vfd_handle(), fcntl.LOCK_UN)
    _OPENED.setdefault(file.id.fileno, (path, _state_of(file)))
    weakref.finalize(file, id, _LINKS.setdefault(file.id.fileno, links))
    return file


def close_rewritten() -> None:
    """Close our files that have been rewritten. HDF5 would answer for them from its memory."""
    kinds = h5py.h5f.OBJ_GROUP | h5py.h5f.OBJ_DATASET
    for handle in h5py.h5f.get_obj_ids(types=kinds):
        if handle.valid and _was_rewritten(node := h5py.HLObject(handle)):
            for each in h5py.h5f.get_obj_ids(node.file.id):
                while each.valid:
                    h5py.h5i.dec_ref(each)


def _was_rewritten(node: Any) -> bool:
    opened = _OPENED.get(node.id.fileno)
    return opened is not None and opened[1] != _state_of(node.file)


def _state_of(file: h5py.File) -> _State:
    return _State.of(os.fstat(file.id.get_vfd_handle()))
