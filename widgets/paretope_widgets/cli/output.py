"""The output folder: `result.zarr`, `tables/`, `report.html` and perhaps `tissue.zarr`."""

import os
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from urllib.parse import quote

import numpy as np
from anndata import AnnData
from scipy import sparse

import paretope as pt
from paretope.errors import InputError, ParetopeError
from paretope_widgets.cli.steps import Steps
from paretope_widgets.cli.tables import tables, write_csv
from paretope_widgets.page import report

_RESULT, _REPORT, _TABLES = "result.zarr", "report.html", "tables"
TISSUE = "tissue.zarr"
_LISTING = ".written"  # the tables of the last run; no other file is ever removed


def say(text: str) -> None:
    """Print a line of the summary."""
    with suppress(OSError):  # the reader of a pipe may have left
        print(text)


def require_writable(out: Path, sources: list[str], overwrite: bool) -> None:
    """Refuse, before any work, a folder where writing would fail or lose something."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give -o a folder.")
    taken = [name for name in (_RESULT, _REPORT, _TABLES, TISSUE) if (out / name).exists()]
    for given in sources:
        source, folder = Path(given).expanduser().resolve(), out.resolve()
        if folder.is_relative_to(source):
            raise InputError(f"{out} is inside the input. Choose another folder.")
        if any(source.is_relative_to((folder / name).resolve()) for name in taken):
            raise InputError(
                f"The results would replace the input {source}. Choose another folder."
            )
        if source.parent == folder:
            taken.append("the input")
    if taken and not overwrite:
        raise InputError(
            f"{out} already holds {', '.join(taken)}. Choose another folder, or pass --overwrite."
        )
    for name in (_RESULT, TISSUE):
        pt.require_writable(out / name)
    if (out / _REPORT).is_dir() or (out / _TABLES).is_file():
        raise InputError(f"{out} holds another {_REPORT} or {_TABLES}. Choose another folder.")
    if (out / _TABLES).exists() and not os.access(out / _TABLES, os.W_OK):
        raise InputError(f"{out / _TABLES} is read-only. Choose another folder.")


def write_results(
    analysed: AnnData | pt.Groups,
    tissue: AnnData | None,
    options: Namespace,
    title: str,
    steps: Steps,
    key: str = "archetypes",
) -> bool:
    """Write all that can be written, and say whether that includes the report.

    The files go to scratch paths first. So a kill, or a disk too full for the new store, leaves
    earlier results whole.
    """
    adata = analysed if isinstance(analysed, AnnData) else analysed.adata
    out, folder = options.out, options.out / _TABLES
    folder.mkdir(parents=True, exist_ok=True)
    listing = folder / _LISTING
    written: set[Path] = set()

    def write(path: Path, writer: Callable[[Path], object]) -> None:
        with steps.attempt(path.name), ExitStack() as move:
            writer(move.enter_context(pt.replacing(path)))
            moves.enter_context(move.pop_all())
            written.add(path)

    with pt.locked(out / _RESULT):
        listed = listing.read_text().split() if listing.exists() else []
        earlier = {out / _REPORT, *(path for path in folder.iterdir() if path.name in listed)}
        with ExitStack() as moves:
            with steps.attempt("the remaining tables"):
                for name, parts in tables(analysed, tissue, key):
                    write(folder / f"{quote(name, safe='')}.csv", partial(write_csv, parts))
            text = "\n".join(sorted(path.name for path in written))
            write(listing, lambda path: path.write_text(text))
            write(out / _REPORT, partial(report, analysed, tissue=tissue, key=key, title=title))
            with steps.attempt(_RESULT):
                _write_store(adata, out / _RESULT, options.input)
                written.add(out / _RESULT)
            if out / _RESULT not in written and (out / _RESULT).exists():
                # New tables beside the earlier store would pass for its own.
                raise ParetopeError(f"{out} keeps its earlier results, as they were.")
            if tissue is not None:
                with steps.attempt(TISSUE):
                    _write_store(tissue, out / TISSUE, options.spatial)
        for path in earlier - written:
            path.unlink(missing_ok=True)
    return out / _REPORT in written


def _write_store(adata: AnnData, path: Path, source: str) -> None:
    """Expression that was left on disk is not copied."""
    given = [
        each
        for each in (adata.X, adata.raw and adata.raw.X, *adata.layers.values())
        if each is not None
    ]
    in_memory = all(isinstance(each, np.ndarray) or sparse.issparse(each) for each in given)
    pt.write(adata, path, overwrite=True, input_path=None if in_memory else source)
