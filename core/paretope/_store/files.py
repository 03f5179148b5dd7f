"""Replacing files and folders so that a failure or a kill leaves the earlier one intact."""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from paretope.errors import InputError

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # Linux's constants for renameat2


def backup_of(path: Path) -> Path:
    """Return where a folder lies for an instant, on systems that cannot swap two folders."""
    return path.with_name(f".{path.name}.previous")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only writer of `path`, or raise an `InputError`. A killed writer's lock is free."""
    path = path.resolve()
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=0, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another writer is at work on {path}. Wait until it ends.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, and move it to `path` once the block has succeeded."""
    path = path.resolve()
    scratch, backup = path.with_name(f".{path.name}.partial"), backup_of(path)
    if backup.exists() and not path.exists():  # a kill fell between the two renames below
        backup.rename(path)
    _remove(scratch)
    _remove(backup)
    try:
        yield scratch
        if not path.is_dir():
            scratch.replace(path)
        elif not _swapped(scratch, path):
            path.rename(backup)
            scratch.rename(path)
            _remove(backup)
    finally:
        _remove(scratch)


def _swapped(first: Path, second: Path) -> bool:
    """Swap two folders in one step. Python has no call for that, and Linux alone has this one."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    places = _AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second)
    return swap is not None and swap(*places, _RENAME_EXCHANGE) == 0


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
