"""The results as CSV files."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from anndata import AnnData
from pyarrow import compute, csv

import paretope as pt
from paretope.plugins import Cells
from paretope.toolkit import Array
from paretope_widgets.current import if_current

Parts = Iterable[pd.DataFrame]

_ROWS_AT_ONCE = 100_000
_FORMULA = r"^([=+\-@\t\r])"


def tables(
    adata: AnnData | pt.Groups, tissue: AnnData | None, key: str
) -> Iterator[tuple[str, Parts]]:
    """Yield each table's name, and its rows in parts. A name that is taken gets a number."""
    uses = Counter[str]()
    found = _tables(adata, tissue, key) if isinstance(adata, AnnData) else _of_groups(adata, key)
    for name, parts in found:
        uses[name] += 1
        yield name if uses[name] == 1 else f"{name}.{uses[name]}", parts


def _tables(adata: AnnData, tissue: AnnData | None, key: str) -> Iterator[tuple[str, Parts]]:
    placed = pt.get_placement(adata, key)
    yield "usage" if placed.returns == "usages" else "scores", _per_cell(adata, placed)
    if isinstance(placed, pt.Fit):
        yield from _of_fit(adata, placed)
    for name, found in pt.get_findings(adata, key).items():
        yield from _of_result(name, found, adata)
    for key, role in {} if tissue is None else pt.get_keys(tissue).items():
        if tissue is not None and role == "projection":
            yield f"tissue_{key}", _per_cell(tissue, pt.get_placement(tissue, key))
            for name, found in pt.get_findings(tissue, key).items():
                yield from _of_result(f"tissue_{key}_{name}", found, tissue)


def _of_groups(groups: pt.Groups, key: str) -> Iterator[tuple[str, Parts]]:
    """Yield the overview, and then each kind of table with the rows of all groups."""
    yield "groups", [overview := groups.overview(key)]
    yield "programs", [groups.programs(key)]
    kinds: dict[str, dict[str, Parts]] = {}
    for group in overview["group"][overview["n_archetypes"].notna()]:
        for name, parts in tables(groups[group], None, key):
            kinds.setdefault(name, {})[group] = parts
    yield from ((name, _stacked(each)) for name, each in kinds.items())


def _stacked(of_groups: Mapping[str, Parts]) -> Parts:
    """Put the groups' tables below one another. A column that a group lacks is left empty."""
    remaining = {group: map(_numbered, parts) for group, parts in of_groups.items()}
    firsts = {group: next(parts) for group, parts in remaining.items()}
    widest_first = sorted(firsts.values(), key=lambda table: -table.shape[1])
    columns = list(dict.fromkeys(column for table in widest_first for column in table))
    for group, parts in remaining.items():
        for part in chain([firsts.pop(group)], parts):
            table = part.reindex(columns=columns).droplevel(1, axis=1)
            table.insert(0, "group", group, allow_duplicates=True)
            yield table


def _numbered(table: pd.DataFrame) -> pd.DataFrame:
    """Tell apart the columns that share a name."""
    names = pd.Series(table.columns)
    return table.set_axis([names, names.groupby(names).cumcount()], axis=1)


def _of_fit(adata: AnnData, fit: pt.Fit) -> Iterator[tuple[str, Parts]]:
    dims = [f"{fit.record['use_rep']}_{dim + 1}" for dim in fit.record["dims"]]
    positions = pd.DataFrame(fit.positions, pd.Index(fit.names, name="archetype"), dims)
    if fit.traits is not None:
        positions = pd.concat([fit.traits, positions], axis=1)
        yield "nearest", [fit.nearest(5)]
    yield "archetypes", [positions.reset_index(allow_duplicates=True)]
    yield "flags", [fit.flags]
    if fit.verdicts is not None:
        yield "verdicts", [fit.verdicts]
    if (selection := if_current(pt.get_selection, adata)) is not None:
        yield from _of_result("selection", pt.Findings(selection.table, selection.details), adata)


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


def _of_result(name: str, found: pt.Findings, adata: AnnData) -> Iterator[tuple[str, Parts]]:
    yield name, [found.table]
    for detail, table in found.details.items():
        yield f"{name}_{detail}", [table]
    if found.per_cell:
        yield f"{name}.cells", (_columns(adata, found.per_cell, rows) for rows in _parts(adata))


def _per_cell(adata: AnnData, placed: pt.Placement) -> Parts:
    for rows in _parts(adata):
        values = pd.DataFrame(Cells(placed.values).take(rows).astype(np.float32))
        values = values.set_axis(list(placed.names), axis=1)
        if placed.returns == "usages":
            values = values.assign(dominant=placed.dominant[rows])
        further = _columns(adata, placed.per_cell, rows)
        yield pd.concat([further.iloc[:, :1], values, further.iloc[:, 1:]], axis=1)


def _columns(adata: AnnData, per_cell: Mapping[str, Array], rows: Array) -> pd.DataFrame:
    """Return some cells' names, and then their values."""
    values = {name: each[rows] for name, each in per_cell.items()}
    table = pd.DataFrame(values, adata.obs_names[rows].rename("cell"))
    return table.reset_index(allow_duplicates=True)


def _parts(adata: AnnData) -> Iterator[Array]:
    for start in range(0, adata.n_obs, _ROWS_AT_ONCE):
        yield np.arange(start, min(start + _ROWS_AT_ONCE, adata.n_obs))


def _as_text(column: pd.Series) -> pa.Array:
    text = pa.array(column.astype("string[pyarrow]"))
    return compute.replace_substring_regex(text, _FORMULA, r"'\1")
