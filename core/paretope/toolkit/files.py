"""Opening the files that users bring, and saying what is wrong with one that does not open."""

import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from paretope.errors import InputError, ParetopeError

__all__ = ["checked", "identify", "unpacked"]

_FROM_R = (
    "Write the cells from R as an h5ad file (anndataR::write_h5ad or zellkonverter::writeH5AD), "
    "or as a 10x folder (DropletUtils::write10xCounts)"
)
_R_DATA = f"It holds R objects, which only R opens. {_FROM_R}"
_SEURAT = f"It is an h5Seurat file. {_FROM_R}"
_ARCHIVE = "It is an archive. Unpack it, and open what it holds"
_BY_NAME = {
    r"rds|rda|rdata|robj|qs2?": _R_DATA,
    r"h5seurat": _SEURAT,
    r"tar|tgz|zip|7z|rar": _ARCHIVE,
}
_BY_START = {rb"RD[XA]\d\n|X\n\0\0\0[\2\3]": _R_DATA, rb"(?s).{257}ustar": _ARCHIVE}
# The groups at the top of an HDF5 file, what that makes it, and how its name should end.
_BY_GROUP = {
    "mod": ("It is a MuData file", ".h5mu"),
    "assays": (_SEURAT, None),
    "row_attrs": ("It is a Loom file", ".loom"),
    "obs": ("It is an h5ad file", ".h5ad"),
    "matrix/barcodes": ("It is a 10x h5 file", ".h5"),
}
_STAND_INS = {
    rb"version https://git-lfs": "It is a Git LFS pointer, and not the data. Run git lfs pull",
    rb"(?is)\s*(<\?xml[^>]*>\s*)?<(!doctype html|html|head|error)\b": (
        "It is a web page, as a failed download leaves. Download the file itself"
    ),
    rb"\Z": "It is empty. Copy or download it again",
}
_TRUNCATED = "It is truncated. Copy or download it again"
_GZIP, _HDF5 = b"\x1f\x8b", b"\x89HDF"


@contextmanager
def checked(path: Path | str, expected: str) -> Iterator[None]:
    r"""Turn an error in reading one file into an `InputError` that names the file and the cause.

    `paretope.read` does this for the path that it is given. A reader of folders does it for each
    file that it opens.

    Args:
        path: The file that the block reads.
        expected: What the file should be, as in "cannot be read as a table of cells".

    Example:
        >>> from pathlib import Path
        >>> from paretope.toolkit.files import checked
        >>> _ = Path("cells.csv").write_text("version https://git-lfs.github.com/spec/v1\n")
        >>> with checked(Path("cells.csv"), "a table of cells"):
        ...     pass
        Traceback (most recent call last):
        paretope.errors.InputError: cells.csv cannot be read as a table of cells. It is a Git LFS...
    """
    refusal = f"{path} cannot be read as {expected}."
    is_file = isinstance(path, Path) and path.is_file()
    # A lenient parser would make a table of these.
    if is_file and (cause := _stand_in(Path(path))):
        raise InputError(f"{refusal} {cause}.")
    try:
        yield
    except (ParetopeError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        cause = (identify(Path(path)) or _damage(Path(path), error)) if is_file else None
        raise InputError(
            f"{refusal} {cause}." if cause else f"{refusal} ({type(error).__name__}: {error})"
        ) from error


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Yield `path`, or an uncompressed temporary copy if its name ends like `.gz` or `.bz2`.

    Args:
        path: A file for a library that does not read compressed ones.

    Example:
        >>> import gzip, pathlib
        >>> from paretope.toolkit.files import unpacked
        >>> _ = (packed := pathlib.Path("name.txt.gz")).write_bytes(gzip.compress(b"liver"))
        >>> with unpacked(packed) as path:
        ...     path.name, path.read_text()
        ('name.txt', 'liver')
    """
    if path.suffix.lower() not in (".gz", ".bz2", ".xz"):
        yield path
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with _opened(path) as source, (copy := Path(folder, path.stem)).open("wb") as target:
            shutil.copyfileobj(source, target)
        yield copy


def identify(path: Path) -> str | None:
    """Say what a file is and what to do with it, if it is not read or has the wrong name.

    Args:
        path: A file that could not be read.

    Returns:
        Sentences without the last full stop, or None if nothing is known against the file.

    Example:
        >>> import gzip, pathlib
        >>> _ = (path := pathlib.Path("cells.csv")).write_bytes(gzip.compress(b"a,b"))
        >>> identify(path)
        'It is compressed with gzip. Add .gz to its name'
    """
    name = re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower())
    if cause := _stand_in(path) or _first(_BY_NAME, name.rpartition(".")[2], re.fullmatch):
        return cause
    start = _start(path)
    if start.startswith(_GZIP) and name == path.name.lower():
        return "It is compressed with gzip. Add .gz to its name"
    if path.suffix.lower() == ".gz" and not start.startswith(_GZIP):
        return "It is not compressed. Take .gz off its name"
    if start.startswith(_HDF5):
        import h5py

        with suppress(OSError), h5py.File(path) as file:
            for group, (what, suffix) in _BY_GROUP.items():
                if group in file and not (suffix and name.endswith(suffix)):
                    return f"{what}. End its name with {suffix}" if suffix else what
    return _first(_BY_START, start)


def _stand_in(path: Path) -> str | None:
    return None if path.suffix.lower() in (".html", ".htm") else _first(_STAND_INS, _start(path))


def _damage(path: Path, error: Exception) -> str | None:
    """Say that a file is truncated, if it lacks an end that its start promises."""
    start = _start(path)
    with suppress(OSError), path.open("rb") as file:
        file.seek(-4, 2)
        if start.startswith(b"PAR1") and file.read() != b"PAR1":
            return _TRUNCATED
    cut = start.startswith(b"PK\3\4") and not zipfile.is_zipfile(path)
    # HDF5, Pillow and scipy compare a file with its header, and use this word.
    said = re.search(r"truncated file|file is truncated", str(error), re.IGNORECASE)
    return _TRUNCATED if cut or said or isinstance(error, EOFError) else None


def _first(causes: dict[Any, str], text: Any, match: Any = re.match) -> str | None:
    return next((cause for pattern, cause in causes.items() if match(pattern, text)), None)


def _start(path: Path) -> bytes:
    with suppress(OSError), path.open("rb") as file:
        return file.read(512)
    return b"?"  # the reader's own error says why it does not open


def _opened(path: Path) -> Any:
    import fsspec

    return fsspec.filesystem("file").open(str(path), compression="infer")
