"""The stored results of `select` and `characterize`."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope import defaults
from paretope._store.annotating import new_columns, replace_columns
from paretope._store.entries import (
    escape,
    own_columns,
    pack_table,
    pack_tables,
    read_entry,
    read_record,
    to_record,
    unpack_table,
    unpack_tables,
    write_entry,
)
from paretope._store.fits import Fit, current_placement, get_fit
from paretope._store.foreign import takes_containers
from paretope._store.lineage import FINDINGS, SELECTION, Lineage
from paretope._store.placements import Placement, read_columns
from paretope._types import Array
from paretope.errors import InputError, OutOfDateError
from paretope.plugins import Findings, Optimizer, hooks
from paretope.plugins._registry import recreate, shortest
from paretope.toolkit.matching import pair_up

_RECIPE = ("use_rep", "delta", "robust")


@dataclass(frozen=True, repr=False)
class Selection:
    """The evidence for each number of archetypes, and a recommendation."""

    table: pd.DataFrame
    """This has a row for each K, with `n_archetypes` and then every criterion's statistics."""
    recommended: int
    """This is the recommended number of archetypes."""
    reason: str
    """This explains the recommendation, and says when it is weak."""
    details: Mapping[str, pd.DataFrame]
    """These are further tables by name, such as how archetypes split from one K to the next."""
    record: Mapping[str, Any]
    """This holds the parameters, plugins and versions that made the result."""

    @property
    def optimizer(self) -> Optimizer:
        """The configured optimizer that the recommendation is for."""
        return recreate(Optimizer, self.record["optimizer"])

    def describes(self, fit: Fit) -> bool:
        """Say whether its fits were made as `fit` was: on its embedding, by its optimizer."""
        ours, theirs = (
            [*map(record.get, _RECIPE), *map(record["optimizer"].get, ("name", "parameters"))]
            for record in (self.record, fit.record)
        )
        # A fit that still holds all of its cells, and only then, shares them with a selection.
        return ours == theirs and self.record.get("n_cells") in (None, fit.record["n_cells"])

    def __repr__(self) -> str:
        return f"{self.reason}\n{self.table.to_string(index=False)}"


def write_selection(adata: AnnData, key: str, selection: Selection) -> None:
    """Store a selection beside any fit under `key`."""
    record = {**selection.record, "recommended": selection.recommended, "reason": selection.reason}
    stored = _pack(selection.table, selection.details, record)
    write_entry(adata, key, {**read_entry(adata, key), "role": "fit", SELECTION: stored})
    hooks.hook.paretope_stored(adata=adata, key=key)


@takes_containers
def get_selection(adata: AnnData, key: str = "archetypes") -> Selection:
    """Return the stored result of `select`.

    Args:
        adata: An AnnData on which `select` has run.
        key: The key that `select` was given.

    Returns:
        The selection. If it no longer rests on the data, an `OutOfDateError` is raised.

    Example:
        >>> _ = pt.select(adata := pt.testing.planted(), range(2, 5), criteria="variance_explained")
        >>> pt.get_selection(adata).table["n_archetypes"].tolist()
        [2, 3, 4]
    """
    lineage = Lineage(adata)
    if (stored := read_entry(adata, key).get(SELECTION)) is None:
        raise InputError(f"There is no selection under {key!r}. Call paretope.select first.")
    lineage.require(key, SELECTION)
    table, details, record = _unpack(stored)
    return Selection(table, record.pop("recommended"), record.pop("reason"), details, record)


def get_ellipsoids(adata: AnnData, key: str = "archetypes") -> tuple[Array, Array]:
    """Return how far a fit's archetypes move when the cells are resampled.

    Args:
        adata: An AnnData with a fit, and a selection by the `bootstrap` criterion that covers the
            fit's number of archetypes.
        key: The key of the fit and the selection.

    Returns:
        The centres (K × D) and covariances (K × D × D) of the resampled archetypes, in the fit's
        order.

    Example:
        >>> adata = pt.testing.planted()
        >>> few = pt.plugins.create(pt.plugins.Criterion, "bootstrap", n_replicates=5)
        >>> _ = pt.select(adata, [2, 3], criteria=few)
        >>> centres, covariances = pt.get_ellipsoids(adata)
        >>> centres.shape == pt.get_fit(adata).positions.shape
        True
    """
    fit, selection = get_fit(adata, key), get_selection(adata, key)
    swept, k = selection.record["dims"], fit.n_archetypes
    table = selection.details.get("ellipsoids", pd.DataFrame(columns=["n_archetypes"]))
    table = table[table["n_archetypes"] == k]
    if table.empty or not selection.describes(fit) or not set(fit.record["dims"]) <= set(swept):
        criterion = shortest("criterion", defaults.ELLIPSOIDS)
        raise InputError(
            f"Call paretope.select with criteria={criterion!r} and this fit's embedding, optimizer "
            f"and K = {k} first."
        )
    dims = [swept.index(dim) for dim in fit.record["dims"]]
    centres = table["centre"].to_numpy().reshape(k, -1)[:, dims]
    covariances = table.filter(like="covariance_").to_numpy().reshape(k, len(swept), -1)
    order = pair_up(np.linalg.norm(fit.positions[:, None] - centres, axis=2))
    return centres[order], covariances[np.ix_(order, dims, dims)]


def write_findings(adata: AnnData, key: str, name: str, findings: Findings, rows: Array) -> None:
    """Store a characterizer's findings, made on the cells in `rows`, with what they describe."""
    entry = read_entry(adata, key)
    old = own_columns(entry.get(FINDINGS, {}).get(escape(name), {}))
    columns = new_columns(adata, f"{key}_{name}", findings.per_cell, rows, old)
    record = {**findings.record, "notes": findings.notes, "per_cell": list(findings.per_cell)}
    stored = _pack(findings.table, findings.details, record)
    if columns:
        stored["columns"] = "\n".join(columns)
    replace_columns(adata, old, columns)
    earlier = entry.get(FINDINGS, {})
    # h5ad and zarr do not keep the order of keys.
    stored["order"] = 1 + max((each.get("order", 0) for each in earlier.values()), default=0)
    entry[FINDINGS] = {**earlier, escape(name): stored}
    write_entry(adata, key, entry)
    hooks.hook.paretope_stored(adata=adata, key=key)


class _CurrentFindings(dict[str, Findings]):
    """Findings by name. Asking for one that is out of date says how to renew it."""

    def __init__(self) -> None:
        self.problems: dict[str, str] = {}

    def __missing__(self, name: str) -> Findings:
        raise OutOfDateError(self.problems[name]) if name in self.problems else KeyError(name)


@takes_containers
def get_findings(adata: AnnData, key: str = "archetypes") -> dict[str, Findings]:
    """Return the stored results of `characterize` that are still current.

    Args:
        adata: An AnnData with a fit or a mapper's result.
        key: The key of the fit or the mapper's result.

    Returns:
        The findings by name, in the order in which they were made. Asking for one that is out of
        date raises an `OutOfDateError` that says how to renew it.

    Example:
        >>> _ = pt.characterize(adata := pt.testing.planted(), "profiles", key_added="means")
        >>> list(pt.get_findings(adata))
        ['means']
    """
    lineage, found = Lineage(adata), _CurrentFindings()
    current_placement(lineage, key)
    entries = read_entry(adata, key).get(FINDINGS, {})
    for name, stored in sorted(entries.items(), key=lambda item: item[1].get("order", 0)):
        if problem := lineage.problem(key, FINDINGS, name):
            found.problems[unquote(name)] = problem
            continue
        found[unquote(name)] = _findings(adata, stored)
    return found


def reusable(
    lineage: Lineage, placed: Placement, n_cells: int, made_by: Mapping[str, Any], read: set[str]
) -> Findings | None:
    """Return current findings by the same plugin with the same parameters, if all cells are asked.

    Their inputs are added to `read`, since what reuses them rests on those too.
    """
    if n_cells != len(placed.explained):
        return None
    for name, stored in read_entry(lineage.adata, placed.key).get(FINDINGS, {}).items():
        record = read_record(stored)
        same = record.get("characterizer") == made_by and "n_cells" not in record
        if same and "inputs" in record and not lineage.problem(placed.key, FINDINGS, name):
            read.update(record["inputs"])
            return _findings(lineage.adata, stored)
    return None


def _findings(adata: AnnData, stored: Mapping[str, Any]) -> Findings:
    table, details, record = _unpack(stored)
    record.pop("per_cell", None)
    notes = tuple(record.pop("notes"))
    return Findings(table, details, notes, record, read_columns(adata, stored))


def _pack(
    table: pd.DataFrame, details: Mapping[str, pd.DataFrame], record: Mapping[str, Any]
) -> dict[str, Any]:
    return {
        "table": pack_table(table),
        "details": pack_tables(details),
        "record": to_record(**record),
    }


def _unpack(
    stored: Mapping[str, Any],
) -> tuple[pd.DataFrame, dict[str, pd.DataFrame], dict[str, Any]]:
    return (
        unpack_table(stored["table"]),
        unpack_tables(stored.get("details", {})),
        read_record(stored),
    )
