"""A fit in an AnnData."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from paretope._data.cells import BLOCK_ROWS, Block, Cells
from paretope._data.scratch import is_mapped, joined, release
from paretope._data.source import Source
from paretope._store.entries import (
    DOMINANT,
    FINGERPRINT,
    MATRIX,
    SUPPORT,
    own_columns,
    pack_state,
    pack_table,
    read_entry,
    read_header,
    salt,
    to_record,
    unpack_state,
    unpack_table,
    with_archetypes,
    write_entry,
)
from paretope._store.inputs import Inputs
from paretope._store.lineage import FINDINGS, SELECTION, Lineage, fit_id, projections_of
from paretope._store.matrices import GENE_ID, describe, gene_ids
from paretope._store.placements import Placement, dominant, drop_columns, get_keys, read_projection
from paretope._store.space import Space
from paretope._types import Array, read_only
from paretope.errors import NoFitError, unknown
from paretope.plugins import Model, hooks
from paretope.toolkit.matching import archetype_names
from paretope.toolkit.sampling import highest


@dataclass(frozen=True, repr=False)
class Fit(Placement):
    """Archetypes, and the usages of an AnnData's cells. Its arrays are read-only."""

    obs_names: pd.Index
    positions: Array
    """K × D, in the embedding."""
    cells: Cells
    """The dimensions that were fitted, to be read block by block."""
    rss: float
    r2: float
    flags: pd.DataFrame
    """Reasons for doubt: `archetype` (missing where it is the whole fit), `flag`, `message`."""
    traits: pd.DataFrame | None
    """Archetypes × columns in their own units, for a table of traits or for niches."""
    programs: Array | None
    """K × genes, where the optimizer has them."""
    state: Mapping[str, Array]
    _support: Any

    @property
    def usage(self) -> Array:
        """Cells × K. Cells left out of the fit have NaN."""
        return self.values

    @cached_property
    def embedding(self) -> Array:
        """Cells × D: the dimensions that were fitted."""
        return self.cells.load()

    @cached_property
    def support(self) -> sparse.csr_matrix | None:
        """Cells × K: the shares of the cells that each archetype is a mixture of."""
        if self._support is None:
            return None
        return sparse.csr_matrix(Source.of(self._support).read(), copy=True)

    @property
    def unit(self) -> str:
        """What was fitted, in the plural."""
        if "niches" in self.record:
            return "neighbourhoods"
        return "cells" if self.traits is None else "rows"

    def nearest(self, n: int = 3) -> pd.DataFrame:
        """Return the `n` cells or rows closest to each archetype: their `name` and `distance`."""
        rows, tables = self.rows, []
        cells = self.cells if len(rows) == len(self.cells) else self.cells.subset(rows)
        for name, point in zip(self.names, self.positions, strict=True):
            best = highest(cells, partial(_closeness, point), n)[::-1]
            distances = np.linalg.norm(cells.take(best) - point, axis=1)
            labels = list(self.obs_names[rows[best]])
            tables.append(pd.DataFrame({"archetype": name, "name": labels, "distance": distances}))
        return with_archetypes(pd.concat(tables, ignore_index=True), self.names)

    def flag_sentences(self) -> list[str]:
        """Return each flag as a sentence."""
        pairs = zip(self.flags["archetype"], self.flags["message"], strict=True)
        return [message if pd.isna(name) else f"{name} {message}" for name, message in pairs]

    def summary(self) -> str:
        """Describe the fit and its flags."""
        head = (
            f"{self.n_archetypes} archetypes explain {self.r2:.1%} of the variance of "
            f"{self.record['n_cells']:,} {self.unit} in {self.positions.shape[1]} dimensions of "
            f"{self.record['use_rep']}."
        )
        flags = [f"Flag: {sentence}" for sentence in self.flag_sentences()]
        traits = (
            []
            if self.traits is None
            else [self.traits.T.to_string(float_format="{:.4g}".format, max_rows=40)]
        )
        return "\n".join([head, *flags, *traits])

    def __repr__(self) -> str:
        return self.summary()


def get_fit(adata: AnnData, key: str = "archetypes") -> Fit:
    """Return the stored fit, with usages for the cells that `adata` now holds."""
    return current_fit(Lineage(adata), key)


def current_fit(lineage: Lineage, key: str) -> Fit:
    """Return the fit under `key`, provided that there is one and that it is current."""
    adata = lineage.adata
    if read_entry(adata, key).get("role") != "fit" or key not in adata.obsm:
        others = [name for name, role in get_keys(adata).items() if role == "fit"]
        hint = f", or pass one of the keys {', '.join(map(repr, others))}" if others else ""
        raise NoFitError(f"There is no fit under {key!r}. Call paretope.fit first{hint}.")
    lineage.require(key)
    return read_fit(adata, key)


def read_fit(adata: AnnData, key: str) -> Fit:
    """Return a fit that is known to be current."""
    entry = read_entry(adata, key)
    names, record = read_header(entry)
    space = Space.recorded(adata, record)
    if "id" not in record:  # format 1
        record |= {"id": fit_id(entry["positions"]), **space.record}
    return Fit(
        key,
        names,
        "usages",
        record,
        adata.obsm[key],
        {},
        adata.obs_names,
        read_only(entry["positions"]),
        space.all_cells(adata),
        float(entry["rss"]),
        float(entry["r2"]),
        unpack_table(entry["flags"]),
        _traits(entry, names),
        read_only(np.asarray(adata.varm[key]).T) if key in adata.varm else None,
        unpack_state(entry),
        adata.obsm.get(key + SUPPORT),
    )


def get_placement(adata: AnnData, key: str | None = None) -> Placement:
    """Return the fit or the mapper's result under `key`.

    By default that is the first fit or, in a tissue without one, the first mapper's result.
    """
    lineage = Lineage(adata)
    if not (keys := get_keys(adata)):
        raise NoFitError("There are no archetypes. Call paretope.fit or paretope.project first.")
    key = next(iter(keys)) if key is None else key
    if key not in keys:
        raise unknown("key", key, keys)
    return current_placement(lineage, key)


def current_placement(lineage: Lineage, key: str) -> Placement:
    """Return the mapper's result under `key`, or else the fit, provided that it is current."""
    if get_keys(lineage.adata).get(key) != "projection":
        return current_fit(lineage, key)
    lineage.require(key)
    return read_projection(lineage.adata, key)


def pack_traits(traits: pd.DataFrame) -> dict[str, Array]:
    """Return archetypes × columns as a fit's entry holds them."""
    return {"columns": np.array(traits.columns.map(str), dtype=object), "values": traits.to_numpy()}


def _traits(entry: Mapping[str, Any], names: tuple[str, ...]) -> pd.DataFrame | None:
    if "traits" not in entry:
        return None
    columns = pd.Index(list(entry["traits"]["columns"]), dtype=object)
    return pd.DataFrame(
        entry["traits"]["values"], pd.Index(names, name="archetype"), columns, copy=True
    )


def _closeness(point: Array, block: Block) -> Array:
    return -block.squared_distances(point)


def write_fit(
    adata: AnnData,
    key: str,
    model: Model,
    space: Space,
    rows: Array,
    flags: pd.DataFrame,
    traits: pd.DataFrame | None,
    counts: Sequence[str | None],
    read: Iterable[str],
    **record: Any,
) -> None:
    """Store a model of the cells in `rows`, and drop what was derived from the fit before it.

    `counts` lists the layer that the optimizer read, if it read one, and `read` its other
    inputs. A fit that repeats the stored one keeps that one's names and findings.
    """
    old, identity = read_entry(adata, key), fit_id(model.positions)
    earlier = [fit_id(old["positions"])] if "positions" in old else []
    repeats = earlier == [identity] and "names" in old
    default_names = archetype_names(len(model.positions))
    names = tuple(map(str, old["names"])) if repeats else default_names
    flags = with_archetypes(flags, default_names)
    flags["archetype"] = flags["archetype"].cat.rename_categories(pd.Index(names, dtype=object))
    usage = for_all_cells(model.usage, rows, adata.n_obs, np.nan)
    everyone = model.cells if len(rows) == adata.n_obs else space.all_cells(adata)
    fingerprints = everyone.fingerprints(salt(identity, np.int64))
    obsm = {key: usage, key + FINGERPRINT: fingerprints[:, None]}
    if model.support is not None:
        archetypes, members, shares = model.support
        obsm[key + SUPPORT] = sparse.csr_matrix((shares, (rows[members], archetypes)), usage.shape)
    for layer in counts:
        record["matrix"], obsm[key + MATRIX] = describe(adata, layer, "counts", identity)
    record |= {"id": identity, "n_cells": len(rows), "metrics": model.metrics, **space.record}
    record["own_usage"] = model.own_usage is not None
    record["inputs"] = Inputs(adata, obsm[key + FINGERPRINT]).record(read)
    entry = {
        "role": "fit",
        "positions": model.positions,
        "names": np.array(names, dtype=object),
        "rss": model.rss,
        "r2": model.r2,
        "flags": pack_table(flags),
        "state": pack_state(model.state),
        "record": to_record(**record),
        "replaces": " ".join(dict.fromkeys([*old.get("replaces", "").split(), *earlier])),
    }
    if traits is not None:
        entry["traits"] = pack_traits(traits)
    if model.state and model.programs is not None:  # the state is laid out by these genes
        entry["genes"] = np.array(adata.var_names.unique(), dtype=object)
    if SELECTION in old and not Lineage(adata).problem(key, SELECTION):
        entry[SELECTION] = old[SELECTION]
    if repeats and FINDINGS in old:
        entry[FINDINGS] = old[FINDINGS]
    winners = dominant(usage, names)
    # Nothing above changes `adata`, and nothing below can fail.
    adata.obs[key + DOMINANT] = winners
    if not repeats:
        drop_columns(adata, own_columns(old))
        for derived in projections_of(adata, key):
            drop_columns(adata, own_columns(adata.uns.pop(derived)))
            adata.obsm.pop(derived, None)
            adata.obsm.pop(derived + MATRIX, None)
        adata.uns.pop(key + DOMINANT + "_colors", None)
    adata.obsm.pop(key + SUPPORT, None)
    adata.obsm.pop(key + MATRIX, None)
    adata.varm.pop(key, None)
    adata.obsm.update(obsm)
    if counts:
        adata.var[GENE_ID] = gene_ids(adata)
    if model.programs is not None:
        adata.varm[key] = per_gene(adata, model.programs.T)
    write_entry(adata, key, entry)
    hooks.hook.paretope_stored(adata=adata, key=key)


def for_all_cells(values: Array, rows: Array, n_cells: int, fill: float) -> Array:
    """Spread the values of the cells in `rows` over all cells."""
    if len(rows) == n_cells:
        return values

    def part(start: int) -> Array:
        own = slice(*np.searchsorted(rows, [start, start + BLOCK_ROWS]))
        block = np.full((min(BLOCK_ROWS, n_cells - start), values.shape[1]), fill, values.dtype)
        block[rows[own] - start] = values[own]
        release(values[own])
        return block

    return joined(map(part, range(0, n_cells, BLOCK_ROWS)), n_cells, spill=is_mapped(values))


def per_gene(adata: AnnData, values: Array) -> Array:
    """Spread values for the unique genes over `var`; a repeated name's later rows get zeros."""
    spread = np.zeros((adata.n_vars, *values.shape[1:]), values.dtype)
    spread[~adata.var_names.duplicated()] = values
    return spread
