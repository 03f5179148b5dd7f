"""The output folder: `result.zarr`, `tables/`, `report.html` and perhaps `tissue.zarr`."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import numpy as np
from anndata import AnnData
from scipy import sparse

import paretope as pt
from paretope.errors import InputError
from paretope_widgets.cli.tables import tables, write_csv
from paretope_widgets.page import report

_RESULT, _REPORT, _TABLES = "result.zarr", "report.html", "tables"
TISSUE = "tissue.zarr"
_LISTING = ".written"  # the tables of the last run; no other file is ever removed


def require_writable(out: Path, sources: list[str], overwrite: bool) -> None:
    """Refuse, before any work, a folder where writing would lose something."""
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


def write_results(adata: AnnData, tissue: AnnData | None, options: Namespace, title: str) -> None:
    """Write everything to scratch paths first, so that a failure leaves earlier results whole."""
    out, folder = options.out, options.out / _TABLES
    folder.mkdir(parents=True, exist_ok=True)
    listing = folder / _LISTING
    with pt.locked(out / _RESULT):
        stale = set(listing.read_text().split()) if listing.exists() else set()
        with ExitStack() as moves:
            written = []
            for name, parts in tables(adata, tissue):
                written.append(f"{quote(name, safe='')}.csv")
                write_csv(parts, moves.enter_context(pt.replacing(folder / written[-1])))
            moves.enter_context(pt.replacing(listing)).write_text("\n".join(written))
            page = moves.enter_context(pt.replacing(out / _REPORT))
            report(adata, page, tissue=tissue, title=title)
            if tissue is not None:
                _write_store(tissue, out / TISSUE, options.spatial)
            _write_store(adata, out / _RESULT, options.input)
        for path in folder.iterdir():
            if path.name in stale.difference(written):
                path.unlink()


def _write_store(adata: AnnData, path: Path, source: str) -> None:
    """Expression that was left on disk is not copied."""
    in_memory = adata.X is None or isinstance(adata.X, np.ndarray) or sparse.issparse(adata.X)
    pt.write(adata, path, overwrite=True, input_path=None if in_memory else source)
