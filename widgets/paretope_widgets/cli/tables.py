"""The results as CSV files."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData
from pyarrow import compute, csv

import paretope as pt
from paretope.errors import InputError
from paretope.plugins import Cells

Parts = Iterable[pd.DataFrame]

_ROWS_AT_ONCE = 100_000
_FORMULA = r"^([=+\-@\t\r])"


def tables(adata: AnnData, tissue: AnnData | None) -> Iterator[tuple[str, Parts]]:
    """Yield each table's name, and its rows in parts."""
    fit = pt.get_fit(adata)
    dims = [f"{fit.record['use_rep']}_{dim + 1}" for dim in fit.record["dims"]]
    positions = pd.DataFrame(fit.positions, pd.Index(fit.names, name="archetype"), dims)
    if fit.traits is not None:
        positions = pd.concat([fit.traits, positions], axis=1)
        yield "nearest", [fit.nearest(5)]
    yield "archetypes", [positions.reset_index(allow_duplicates=True)]
    yield "usage", _per_cell(adata, fit)
    yield "flags", [fit.flags]
    results: dict[str, pt.Findings | pt.Selection] = {**pt.get_findings(adata)}
    with suppress(InputError):
        results["selection"] = pt.get_selection(adata)
    for key, role in {} if tissue is None else pt.get_keys(tissue).items():
        if tissue is not None and role == "projection":
            yield f"tissue_{key}", _per_cell(tissue, pt.get_placement(tissue, key))
            results |= {
                f"tissue_{key}_{n}": each for n, each in pt.get_findings(tissue, key).items()
            }
    for name, result in results.items():
        yield name, [result.table]
        for detail, table in result.details.items():
            yield f"{name}_{detail}", [table]


def write_csv(parts: Parts, path: Path) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with path.open("wb") as file:
        for number, part in enumerate(parts):
            names = _as_text(part.columns.to_series()).to_pylist()
            columns = [
                _as_text(column) if column.dtype.kind == "O" else pa.array(column)
                for _, column in part.items()
            ]
            csv.write_csv(
                pa.table(columns, names), file, csv.WriteOptions(include_header=not number)
            )


def _per_cell(adata: AnnData, placed: pt.Placement) -> Parts:
    for start in range(0, adata.n_obs, _ROWS_AT_ONCE):
        rows = np.arange(start, min(start + _ROWS_AT_ONCE, adata.n_obs))
        values = Cells(placed.values).take(rows).astype(np.float32)
        part = pd.DataFrame(values, adata.obs_names[rows].rename("cell"), list(placed.names))
        yield part.assign(dominant=placed.dominant[rows]).reset_index(allow_duplicates=True)


def _as_text(column: pd.Series) -> pa.Array:
    text = pa.array(column.astype("string[pyarrow]"))
    return compute.replace_substring_regex(text, _FORMULA, r"'\1")
