"""The results of disjoint groups of cells, side by side in the elements of one AnnData.

A cell is in one group, so the groups share each column of `obs` and each array of `obsm`: a cell's
row holds what its own group gave it. What a group has for each gene lies in `varm`.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from paretope._data.scratch import allocate, release
from paretope._data.source import Source
from paretope._store.places import Place
from paretope._types import Array

Results = Mapping[Place, Any]
Layout = Mapping[str, Mapping[str, Any]]  # by part and name: what restores a group's own element


def layout_of(results: Results) -> Layout:
    """Return what `unpacked` needs to know about one group's results."""
    layout: dict[str, dict[str, Any]] = {"obs": {}, "obsm": {}, "var": {}, "varm": {}}
    for (part, name), value in results.items():
        if part == "obsm":
            layout[part][name] = {"dtype": str(value.dtype), "width": value.shape[1]}
        elif part == "obs" and value.dtype.kind in "iuf":
            layout[part][name] = {"dtype": str(value.dtype)}
        elif part == "obs":
            labels = value.astype("category").cat
            facts = {"labels": labels.categories.tolist(), "ordered": labels.ordered}
            layout[part][name] = facts | {"dtype": str(value.dtype)}
        elif part != "uns":
            layout[part][name] = {}
    return layout


def packed(
    adata: AnnData, key: str, groups: Sequence[tuple[Array, Results]], *, spill: bool
) -> dict[Place, Any]:
    """Return the elements outside `uns` that hold the results of the groups with these rows."""
    shared: dict[Place, list[tuple[Array, Any]]] = {}
    elements: dict[Place, Any] = {}
    for number, (rows, results) in enumerate(groups):
        for (part, name), value in results.items():
            if part in ("obs", "obsm"):
                shared.setdefault((part, f"{key}_{name}"), []).append((rows, value))
            elif part == "varm":
                elements["varm", f"{key}_{number}_{name}"] = value
        if var := {
            name: each.to_numpy() for (part, name), each in results.items() if part == "var"
        }:
            elements["varm", f"{key}_{number}"] = pd.DataFrame(var, adata.var_names)
    for place, pieces in shared.items():
        in_obs = place[0] == "obs"
        elements[place] = _column(pieces, adata.n_obs) if in_obs else _array(pieces, adata, spill)
    return elements


def sources(key: str, number: int, layout: Layout) -> dict[Place, Place]:
    """Return where each part of a group's results is kept."""
    kept = {(p, name): (p, f"{key}_{name}") for p in ("obs", "obsm") for name in layout[p]}
    kept |= {("var", name): ("varm", f"{key}_{number}") for name in layout["var"]}
    return kept | {("varm", name): ("varm", f"{key}_{number}_{name}") for name in layout["varm"]}


def unpacked(key: str, number: int, layout: Layout, take: Callable[[Place], Any]) -> Results:
    """Undo `packed` for one group. `take` gives an element with only that group's cells."""
    results = {}
    for (part, name), source in sources(key, number, layout).items():
        value, facts = take(source), layout[part][name]
        if part == "var":
            value = value[name].to_numpy()
        elif part == "obsm":
            value = value[:, : facts["width"]]
            value = value if sparse.issparse(value) else np.ascontiguousarray(value)
            value = value.astype(facts["dtype"], copy=False)
        elif "labels" in facts:
            codes = pd.Index(map(str, facts["labels"]), dtype=object).get_indexer(value)
            value = pd.Categorical.from_codes(codes, facts["labels"], facts["ordered"])
            value = value if facts["dtype"] == "category" else value.astype(facts["dtype"])
        elif part == "obs":
            value = value.to_numpy(facts["dtype"])
        results[part, name] = value
    return results


def _column(pieces: list[tuple[Array, Any]], n_cells: int) -> Any:
    if all(values.dtype.kind in "iuf" for _, values in pieces):
        numbers = np.full(n_cells, np.nan)
        for rows, values in pieces:
            numbers[rows] = values
        return numbers
    codes, labels = np.full(n_cells, -1), dict[str, int]()
    for rows, values in pieces:
        own = values.astype("category").cat
        shared = [labels.setdefault(str(label), len(labels)) for label in own.categories]
        codes[rows] = np.array([*shared, -1])[own.codes]
    return pd.Categorical.from_codes(codes, pd.Index(list(labels), dtype=object))


def _array(pieces: list[tuple[Array, Any]], adata: AnnData, spill: bool) -> Any:
    shape = adata.n_obs, max(values.shape[1] for _, values in pieces)
    if sparse.issparse(pieces[0][1]):
        parts = [(rows, values.tocoo()) for rows, values in pieces]
        data, *places = np.hstack([[own.data, rows[own.row], own.col] for rows, own in parts])
        return sparse.csr_matrix((data, np.array(places, int)), shape)
    whole = allocate(shape, np.result_type(*(values.dtype for _, values in pieces)), spill=spill)
    whole[:] = np.nan if whole.dtype.kind == "f" else 0
    for rows, values in pieces:
        whole[rows, : values.shape[1]] = Source.of(values).read()
        release(whole)
    return whole
