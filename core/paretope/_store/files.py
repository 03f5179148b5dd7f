"""Replacing files and folders so that a failure or a kill leaves the earlier one intact."""

import ctypes
import glob
import os
import shutil
import stat
import sys
import tempfile
import uuid
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from paretope._data.held import METADATA
from paretope._data.links import sweep
from paretope.errors import InputError

PathLike = str | os.PathLike[str]

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2  # Linux's constants for renameat2
_ACCESS_LIST = "system.posix_acl_access"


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


def backup_of(path: Path) -> Path:
    """Return where a folder lies for an instant, on systems that cannot swap two folders."""
    return path.with_name(f".{path.name}.previous")


def require_permission(path: Path) -> None:
    """Refuse a path that is read-only, or whose folder takes no new file."""
    if path.exists() and not os.access(path, os.W_OK):
        raise InputError(f"{path} is read-only. Make it writable, or write elsewhere.")
    folder = next(each for each in path.resolve().parents if each.exists())
    try:  # only trying tells, since mounts and quotas refuse too
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"0")
    except OSError as error:
        raise InputError(
            f"Nothing can be written in {folder} ({error.strerror}). Write elsewhere."
        ) from error


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only writer of `path`, or raise an `InputError`. A killed writer's lock is free.

    Args:
        path: The file or folder to be written. Its parent must exist.

    Returns:
        A context manager that holds the lock, in the hidden file `.<name>.lock` beside `path`.

    Example:
        >>> import pathlib, paretope as pt
        >>> with pt.locked(path := pathlib.Path("notes.txt")):
        ...     path.write_text("mine")
        4
    """
    path = path.resolve()
    lock = FileLock(path.with_name(f".{path.name}.lock"), timeout=0, is_singleton=True)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another writer is at work on {path}. Wait until it ends.") from None
    try:
        if backup_of(path).exists() and not path.exists():  # a kill fell inside `_swap`
            backup_of(path).rename(path)
        yield
    finally:
        lock.release()


@contextmanager
def replacing(
    path: Path, *, folder: bool = False, check: Callable[[Path], None] = lambda earlier: None
) -> Iterator[Path]:
    """Write a file or folder aside, and move it to `path` once the block has succeeded.

    Args:
        path: What to make or replace. The new one takes the permissions of the earlier one.
        folder: Make a folder, and not a file.
        check: This is shown what is about to be replaced, and may raise an error to keep it.

    Returns:
        A context manager that gives an empty, private file or folder beside `path`.

    Example:
        >>> import pathlib, paretope as pt
        >>> with pt.replacing(path := pathlib.Path("notes.txt")) as scratch:
        ...     scratch.write_text("whole"), path.exists()
        (5, False)
        >>> path.read_text()
        'whole'
    """
    path = path.resolve()
    sweep(path.parent)
    for left in path.parent.glob(f".{glob.escape(path.name)}.{'?' * 8}.partial"):
        _discard(left)
    _discard(path.with_name(f".{path.name}.partial"))
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        scratch.mkdir() if folder else scratch.touch()
        usual = stat.S_IMODE(scratch.stat().st_mode)
        _set_mode(scratch, usual & ~0o077)
        yield scratch
        if not path.exists():
            _set_mode(scratch, usual)
            scratch.replace(path)
            return
        _take_permissions(scratch, path)
        check(path)
        if not path.is_dir():
            scratch.replace(path)
            return
        _swap(scratch, path)
        try:
            check(scratch)  # nobody reaches it by its path any more, so this look is final
        except InputError:
            _swap(scratch, path)
            raise
    finally:
        _discard(scratch)


def _take_permissions(new: Path, old: Path) -> None:
    """Give each file and folder those of its predecessor, or else of the store's top level."""
    any_file = next(filter(Path.is_file, (old / name for name in sorted(METADATA))), None)

    def within(folder: Path, earlier: Path) -> None:
        for entry in list(os.scandir(folder)):
            if entry.is_dir(follow_symlinks=False):
                within(Path(entry), earlier / entry.name)
                _imitate(Path(entry), earlier / entry.name, old)
            elif not entry.is_symlink() and entry.stat().st_nlink == 1:  # else it is the old file
                _imitate(Path(entry), earlier / entry.name, any_file)

    if new.is_dir():
        within(new, old)
    _imitate(new, old, None)


def _imitate(new: Path, old: Path, otherwise: Path | None) -> None:
    model = old if old.exists() and old.is_dir() == new.is_dir() else otherwise
    if model is None:
        return
    wanted, now = model.stat(), new.stat()
    mode = stat.S_IMODE(wanted.st_mode)
    if (wanted.st_uid, wanted.st_gid) != (now.st_uid, now.st_gid):
        try:
            os.chown(new, -1, wanted.st_gid)
        except OSError:  # the rights of that group must not pass to ours
            mode = mode & ~0o070 | (mode & 0o007) << 3
        with suppress(OSError):  # only root may
            os.chown(new, wanted.st_uid, -1)
    if sys.platform == "linux":
        with suppress(OSError):  # most files have no access list
            os.setxattr(new, _ACCESS_LIST, os.getxattr(model, _ACCESS_LIST))
    _set_mode(new, mode)


def _set_mode(path: Path, mode: int) -> None:
    with suppress(OSError):  # some file systems have no permissions
        path.chmod(mode)


def _swap(scratch: Path, path: Path) -> None:
    if not _swapped(scratch, path):
        _discard(backup := backup_of(path))
        path.rename(backup)
        scratch.rename(path)
        backup.rename(scratch)


def _swapped(first: Path, second: Path) -> bool:
    """Swap two folders in one step. Python has no call for that, and Linux alone has this one."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    places = _AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second)
    return swap is not None and swap(*places, _RENAME_EXCHANGE) == 0


def _discard(path: Path) -> None:
    """Remove scratch, read-only folders too. What cannot be removed is in nobody's way."""
    if not path.is_dir() or path.is_symlink():
        with suppress(OSError):
            path.unlink()
        return
    shutil.rmtree(path, ignore_errors=True)
    for remaining, _, _ in os.walk(path):
        _set_mode(Path(remaining), 0o700)
    shutil.rmtree(path, ignore_errors=True)
