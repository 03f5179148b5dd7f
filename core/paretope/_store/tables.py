"""The stored results of `select` and `characterize`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._store.entries import (
    escape,
    pack_table,
    pack_tables,
    read_entry,
    to_record,
    unpack_table,
    unpack_tables,
    write_entry,
)
from paretope._store.fits import get_fit
from paretope._store.placements import get_keys
from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import Findings, Optimizer, hooks
from paretope.plugins._registry import recreate
from paretope.toolkit.matching import pair_up


@dataclass(frozen=True, repr=False)
class Selection:
    """The evidence for each number of archetypes, and a recommendation."""

    table: pd.DataFrame
    """One row for each K: `n_archetypes`, then every criterion's statistics."""
    recommended: int
    reason: str
    details: Mapping[str, pd.DataFrame]
    record: Mapping[str, Any]

    @property
    def optimizer(self) -> Optimizer:
        """The configured optimizer that the recommendation is for."""
        return recreate(Optimizer, self.record["optimizer"])

    def __repr__(self) -> str:
        return f"{self.reason}\n{self.table.to_string(index=False)}"


def write_selection(adata: AnnData, key: str, selection: Selection) -> None:
    """Store a selection beside any fit under `key`."""
    record = {**selection.record, "recommended": selection.recommended, "reason": selection.reason}
    stored = _pack(selection.table, selection.details, record)
    write_entry(adata, key, {**read_entry(adata, key), "role": "fit", "selection": stored})
    hooks.hook.paretope_stored(adata=adata, key=key)


def get_selection(adata: AnnData, key: str = "archetypes") -> Selection:
    """Return the stored result of `select`."""
    if (stored := read_entry(adata, key).get("selection")) is None:
        raise InputError(f"There is no selection under {key!r}. Call paretope.select first.")
    table, details, record = _unpack(stored)
    return Selection(table, record.pop("recommended"), record.pop("reason"), details, record)


def get_ellipsoids(adata: AnnData, key: str = "archetypes") -> tuple[Array, Array]:
    """Return the selection's bootstrap centres (K × D) and covariances (K × D × D) for the fit."""
    fit, selection = get_fit(adata, key), get_selection(adata, key)
    swept, k = selection.record["dims"], fit.n_archetypes
    table = selection.details.get("ellipsoids", pd.DataFrame(columns=["n_archetypes"]))
    table = table[table["n_archetypes"] == k]
    if (
        table.empty
        or selection.record["use_rep"] != fit.record["use_rep"]
        or not set(fit.record["dims"]) <= set(swept)
    ):
        raise InputError(
            "Call paretope.select with criteria='bootstrap' on this fit's embedding and K "
            f"= {k} first."
        )
    dims = [swept.index(dim) for dim in fit.record["dims"]]
    centres = table["centre"].to_numpy().reshape(k, -1)[:, dims]
    covariances = table.filter(like="covariance_").to_numpy().reshape(k, len(swept), -1)
    order = pair_up(np.linalg.norm(fit.positions[:, None] - centres, axis=2))
    return centres[order], covariances[np.ix_(order, dims, dims)]


def write_findings(adata: AnnData, key: str, name: str, findings: Findings) -> None:
    """Store a characterizer's findings with the fit that they describe."""
    entry = read_entry(adata, key)
    stored = _pack(findings.table, findings.details, {**findings.record, "notes": findings.notes})
    earlier = entry.get("findings", {})
    # h5ad and zarr do not keep the order of keys.
    stored["order"] = 1 + max((each["order"] for each in earlier.values()), default=0)
    entry["findings"] = {**earlier, escape(name): stored}
    write_entry(adata, key, entry)
    hooks.hook.paretope_stored(adata=adata, key=key)


def get_findings(adata: AnnData, key: str = "archetypes") -> dict[str, Findings]:
    """Return the stored results of `characterize` by name, in the order that they were made."""
    if get_keys(adata).get(key) != "projection":
        get_fit(adata, key)
    found, entries = {}, read_entry(adata, key).get("findings", {})
    for name, stored in sorted(entries.items(), key=lambda item: item[1]["order"]):
        table, details, record = _unpack(stored)
        found[unquote(name)] = Findings(table, details, tuple(record.pop("notes")), record)
    return found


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
        unpack_tables(stored["details"]),
        json.loads(stored["record"]),
    )
