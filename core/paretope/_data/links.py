"""Private hard links, which keep files readable after their paths have gone."""

import os
import shutil
import tempfile
import uuid
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

_PREFIX = ".paretope-held-"


class Links:
    """Hard links to some files, named by number, which go when this object does.

    They lie in the temporary folder or, if that is on another disk, beside the store. A lock tells
    the links of a living process from those that a killed one left.
    """

    folder: str | None = None

    def __init__(self, files: list[str], store: Path) -> None:
        for place in (Path(tempfile.gettempdir()), outermost(store).parent):
            sweep(place)
            folder = str(place / f"{_PREFIX}{uuid.uuid4().hex}")
            lock = FileLock(f"{folder}.lock", timeout=0, thread_local=False)
            remove = weakref.finalize(self, _remove_links, folder, lock, os.getpid())
            try:
                lock.acquire()
                Path(folder).mkdir(0o700)
                for number, file in enumerate(files):
                    os.link(file, f"{folder}/{number}")
            except OSError:
                remove()
            else:
                self.folder = folder
                return


def sweep(place: Path) -> None:
    """Remove the links that killed processes left in a folder."""
    for folder in place.glob(f"{_PREFIX}{'?' * 32}"):
        with suppress(OSError):  # it is in use, or another user's
            (lock := FileLock(f"{folder}.lock", timeout=0)).acquire()
            _remove_links(str(folder), lock, os.getpid())


def _remove_links(folder: str, lock: Any, owner: int) -> None:
    if os.getpid() == owner:  # and not a fork of it
        shutil.rmtree(folder, ignore_errors=True)
        lock.release()
        with suppress(OSError):
            Path(lock.lock_file).unlink()


def outermost(path: Path) -> Path:
    """Return the zarr store that `path` is a part of, such as a table's SpatialData store."""
    while any((path.parent / name).exists() for name in (".zgroup", "zarr.json")):
        path = path.parent
    return path
