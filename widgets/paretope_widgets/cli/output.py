"""The output folder: `result.zarr`, `tables/` and `report.html`."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote

import pandas as pd
from anndata import AnnData

import paretope as pt
from paretope.errors import InputError
from paretope_widgets.page import report

_RESULT, _REPORT, _TABLES = "result.zarr", "report.html", "tables"
_LISTING = ".written"  # the tables of the last run; no other file is ever removed


def require_writable(out: Path, source: Path | None, overwrite: bool) -> None:
    """Refuse, before any work, a folder where writing would lose something."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. Give -o a folder.")
    taken = [name for name in (_RESULT, _REPORT, _TABLES) if (out / name).exists()]
    if source is not None:
        source, folder = source.resolve(), out.resolve()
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


def write_results(adata: AnnData, out: Path, title: str) -> None:
    """Write everything to scratch paths first, so that a failure leaves earlier results whole."""
    folder = out / _TABLES
    folder.mkdir(parents=True, exist_ok=True)
    listing = folder / _LISTING
    stale = set(listing.read_text().split()) if listing.exists() else set()
    with ExitStack() as moves:
        written = []
        for name, table in _tables(adata):
            written.append(f"{quote(name, safe='')}.csv")
            scratch = moves.enter_context(pt.replacing(folder / written[-1]))
            _as_text(table).to_csv(scratch, index=False, float_format="%.7g")
        moves.enter_context(pt.replacing(listing)).write_text("\n".join(written))
        report(adata, moves.enter_context(pt.replacing(out / _REPORT)), title=title)
        pt.write(adata, out / _RESULT, overwrite=True)
    for path in folder.iterdir():
        if path.name in stale.difference(written):
            path.unlink()


def _tables(adata: AnnData) -> Iterator[tuple[str, pd.DataFrame]]:
    fit = pt.get_fit(adata)
    dims = [f"{fit.record['use_rep']}_{dim + 1}" for dim in fit.record["dims"]]
    positions = pd.DataFrame(fit.positions, pd.Index(fit.names, name="archetype"), dims)
    yield "archetypes", positions.reset_index()
    usage = pd.DataFrame(fit.usage, adata.obs_names.rename("cell"), list(fit.names))
    yield "usage", usage.assign(dominant=fit.dominant).reset_index()
    yield "flags", fit.flags
    results: dict[str, pt.Findings | pt.Selection] = {**pt.get_findings(adata)}
    with suppress(InputError):
        results["selection"] = pt.get_selection(adata)
    for name, result in results.items():
        yield name, result.table
        for detail, table in result.details.items():
            yield f"{name}_{detail}", table


def _as_text(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""

    def defuse(value: object) -> object:
        return f"'{value}" if isinstance(value, str) and re.match(r"[=+\-@\t\r]", value) else value

    text = [name for name, kind in table.dtypes.items() if kind.kind == "O"]
    return table.assign(**{name: table[name].map(defuse) for name in text}).rename(columns=defuse)
