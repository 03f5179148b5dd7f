"""A fit in an AnnData."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from paretope._data.cells import Cells
from paretope._store.entries import (
    DOMINANT,
    FINGERPRINT,
    SUPPORT,
    escape,
    is_entry,
    pack_table,
    read_entry,
    to_record,
    unpack_table,
    with_archetypes,
    write_entry,
)
from paretope._store.space import Space
from paretope._types import Array, read_only
from paretope.errors import InputError
from paretope.plugins import Model, hooks
from paretope.toolkit.matching import archetype_names


@dataclass(frozen=True, repr=False)
class Fit:
    """Archetypes, and the usages of an AnnData's cells. Its arrays are read-only."""

    key: str
    names: tuple[str, ...]
    obs_names: pd.Index
    positions: Array
    """K × D, in the embedding."""
    usage: Array
    """Cells × K. Cells left out of the fit have NaN."""
    embedding: Array
    """Cells × D: the dimensions that were fitted."""
    rss: float
    r2: float
    flags: pd.DataFrame
    """Reasons for doubt: `archetype` (missing where it is the whole fit), `flag`, `message`."""
    record: Mapping[str, Any]
    """The parameters, plugins and versions, and the optimizer's `metrics`."""
    support: sparse.csr_matrix | None = None
    """Cells × K: the shares of the cells that each archetype is a mixture of."""
    programs: Array | None = None
    """K × genes, where the optimizer has them."""
    state: Mapping[str, Array] = field(default_factory=dict)

    @property
    def n_archetypes(self) -> int:
        """K."""
        return len(self.names)

    @property
    def rows(self) -> Array:
        """The rows of the cells that were fitted."""
        return np.flatnonzero(~np.isnan(self.usage[:, 0]))

    @property
    def dominant(self) -> pd.Categorical:
        """Each cell's most used archetype."""
        return _dominant(self.usage, self.names)

    def flag_sentences(self) -> list[str]:
        """Return each flag as a sentence."""
        pairs = zip(self.flags["archetype"], self.flags["message"], strict=True)
        return [message if pd.isna(name) else f"{name} {message}" for name, message in pairs]

    def summary(self) -> str:
        """Describe the fit and its flags."""
        head = (
            f"{self.n_archetypes} archetypes explain {self.r2:.1%} of the variance of "
            f"{self.record['n_cells']:,} cells in {self.positions.shape[1]} dimensions of "
            f"{self.record['use_rep']}."
        )
        return "\n".join([head, *(f"Flag: {sentence}" for sentence in self.flag_sentences())])

    def __repr__(self) -> str:
        return self.summary()


def get_fit(adata: AnnData, key: str = "archetypes") -> Fit:
    """Return the stored fit, with usages for the cells that `adata` now holds."""
    entry = read_entry(adata, key)
    if "positions" not in entry or key not in adata.obsm:
        others = [
            name for name, value in adata.uns.items() if is_entry(value) and "positions" in value
        ]
        hint = f", or pass one of the keys {', '.join(map(repr, others))}" if others else ""
        raise InputError(f"There is no fit under {key!r}. Call paretope.fit first{hint}.")
    record, names = json.loads(entry["record"]), tuple(map(str, entry["names"]))
    usage = read_only(adata.obsm[key])
    return Fit(
        key,
        names,
        adata.obs_names,
        read_only(entry["positions"]),
        usage,
        _current_cells(adata, key, Space(record["use_rep"], record["dims"])).load(),
        float(entry["rss"]),
        float(entry["r2"]),
        unpack_table(entry["flags"]),
        record,
        support=sparse.csr_matrix(adata.obsm[key + SUPPORT], copy=True)
        if key + SUPPORT in adata.obsm
        else None,
        programs=read_only(adata.varm[key].T) if key in adata.varm else None,
        state={unquote(name): read_only(value) for name, value in entry["state"].items()},
    )


def _current_cells(adata: AnnData, key: str, space: Space) -> Cells:
    """Return the embedding, provided that each cell still lies where it was fitted."""
    if space.is_in(adata):
        cells, stored = space.all_cells(adata), adata.obsm.get(key + FINGERPRINT)
        if stored is not None and np.array_equal(cells.fingerprints(), stored[:, 0]):
            return cells
    raise InputError(
        f"The fit {key!r} is stale: obsm[{space.rep!r}] has changed since. Call paretope.fit again."
    )


def write_fit(
    adata: AnnData,
    key: str,
    model: Model,
    space: Space,
    rows: Array,
    flags: pd.DataFrame,
    **record: Any,
) -> None:
    """Store a model of the cells in `rows`, and drop what was derived from the fit before it."""
    k = len(model.positions)
    names = archetype_names(k)
    usage = model.usage
    if len(rows) < adata.n_obs:
        usage = np.full((adata.n_obs, k), np.nan)
        usage[rows] = model.usage
    obsm = {key: usage, key + FINGERPRINT: space.all_cells(adata).fingerprints()[:, None]}
    if model.support is not None:
        archetypes, members, shares = model.support
        obsm[key + SUPPORT] = sparse.csr_matrix((shares, (rows[members], archetypes)), usage.shape)
    old = read_entry(adata, key)
    entry = {
        "role": "fit",
        "positions": model.positions,
        "names": np.array(names, dtype=object),
        "rss": model.rss,
        "r2": model.r2,
        "flags": pack_table(with_archetypes(flags, names)),
        "state": {escape(name): np.asarray(value) for name, value in model.state.items()},
        "record": to_record(
            use_rep=space.rep, dims=space.dims, n_cells=len(rows), metrics=model.metrics, **record
        ),
    }
    if model.state and model.programs is not None:  # the state is laid out by these genes
        entry["genes"] = np.array(adata.var_names.unique(), dtype=object)
    if "selection" in old and _describes(old["selection"], adata, space.rep):
        entry["selection"] = old["selection"]
    # Nothing above changes `adata`, and nothing below can fail.
    adata.obs[key + DOMINANT] = _dominant(usage, names)
    for derived in projections_of(adata, key):
        adata.obsm.pop(derived, None)
        del adata.uns[derived]
    adata.obsm.pop(key + SUPPORT, None)
    adata.varm.pop(key, None)
    adata.uns.pop(key + DOMINANT + "_colors", None)
    adata.obsm.update(obsm)
    if model.programs is not None:
        adata.varm[key] = per_gene(adata, model.programs.T)
    write_entry(adata, key, entry)
    hooks.hook.paretope_stored(adata=adata, key=key)


def _describes(selection: Mapping[str, Any], adata: AnnData, rep: str) -> bool:
    """Say whether a stored selection was made on the cells that `obsm[rep]` now holds."""
    record = json.loads(selection["record"])
    space = Space(record["use_rep"], record["dims"])
    return space.rep == rep and space.is_in(adata) and space.checksum(adata) == record["checksum"]


def per_gene(adata: AnnData, values: Array) -> Array:
    """Spread values for the unique genes over `var`; a repeated name's later rows get zeros."""
    spread = np.zeros((adata.n_vars, *values.shape[1:]), values.dtype)
    spread[~adata.var_names.duplicated()] = values
    return spread


def fit_id(positions: Array) -> str:
    """Return a short text that tells one fit from another."""
    return f"{Cells(np.reshape(positions, (1, -1))).fingerprints().view(np.uint64)[0]:016x}"


def projections_of(adata: AnnData, key: str) -> list[str]:
    """List the mappers' results in `adata` that came from its own fit under `key`."""
    entry = read_entry(adata, key)
    if "positions" not in entry:
        return []
    identity = fit_id(entry["positions"])
    return [
        name
        for name, value in adata.uns.items()
        if is_entry(value) and value.get("fit") == identity
    ]


def _dominant(usage: Array, names: tuple[str, ...]) -> pd.Categorical:
    codes = np.where(np.isnan(usage[:, 0]), -1, usage.argmax(axis=1))
    return pd.Categorical.from_codes(codes, pd.Index(names, dtype=object))
