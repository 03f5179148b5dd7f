"""Writing whole stores so that a failure or a kill leaves the earlier one intact."""

import os
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from anndata import AnnData

from paretope.errors import InputError


def backup_of(path: Path) -> Path:
    """Return where a store lies for the instant in which it is replaced."""
    return path.with_name(f".{path.name}.previous")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, and move it to `path` once the block has succeeded."""
    scratch, backup = path.with_name(f".{path.name}.partial"), backup_of(path)
    if backup.exists() and not path.exists():  # a kill fell between the two renames below
        backup.rename(path)
    _remove(scratch)
    _remove(backup)
    try:
        yield scratch
        if path.is_dir():  # a file is replaced in one step, a folder cannot be
            path.rename(backup)
        scratch.replace(path)
        _remove(backup)
    finally:
        _remove(scratch)


def write(adata: AnnData, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Save `adata` as a zarr store or, for a path that ends in `.h5ad`, as an h5ad file.

    Unlike `adata.write_zarr`, this keeps an earlier result whole until the new one is complete.
    """
    path = Path(path).expanduser()
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Pass overwrite=True to replace it.")
    if path.is_dir() and not (path / "obs").is_dir():
        raise InputError(f"{path} is a folder that is not an AnnData store, so it is not replaced.")
    with replacing(path) as scratch:
        if path.suffix == ".h5ad":
            adata.write_h5ad(scratch)
            return
        with warnings.catch_warnings():  # anndata and zarr announce their next defaults
            warnings.filterwarnings("ignore", message=".*(Consolidated metadata|shard|zarr v2).*")
            adata.write_zarr(scratch)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
