"""A fit in an AnnData."""

from collections.abc import Mapping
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
    SUPPORT,
    read_entry,
    read_header,
    read_record,
    unpack_state,
    unpack_table,
    with_archetypes,
)
from paretope._store.foreign import takes_containers
from paretope._store.groups import stored_groupings
from paretope._store.lineage import SELECTION, Lineage, fit_id
from paretope._store.placements import Placement, get_keys, read_projection
from paretope._store.space import Space
from paretope._types import Array, read_only
from paretope.errors import NoFitError, unknown
from paretope.toolkit.sampling import highest


@dataclass(frozen=True, repr=False)
class Fit(Placement):
    """Archetypes, and the usages of an AnnData's cells. Its arrays are read-only."""

    obs_names: pd.Index
    """The cells' names."""
    positions: Array
    """The archetypes in the embedding, as K × D."""
    cells: Cells
    """The cells in the dimensions that were fitted, to be read block by block."""
    rss: float
    """The sum of squared distances from the polytope, or from an optimizer's own mixtures."""
    r2: float
    """The share of the variance in those dimensions that the archetypes explain."""
    traits: pd.DataFrame | None
    """Archetypes × columns in their own units, for a table of traits or for niches."""
    programs: Array | None
    """Each gene's share of an archetype's counts, as K × genes, if the fit used counts."""
    state: Mapping[str, Array]
    """The arrays that the optimizer needs to place further cells."""
    _entry: Mapping[str, Any]
    _support: Any

    @cached_property
    def flags(self) -> pd.DataFrame:
        """The reasons for doubt, as `archetype` (missing for the whole fit), `flag`, `message`."""
        return unpack_table(self._entry["flags"])

    @cached_property
    def verdicts(self) -> pd.DataFrame | None:
        """Each archetype's `verdict` with its `evidence`. A fit from version 0.2 has none."""
        return unpack_table(self._entry["verdicts"]) if "verdicts" in self._entry else None

    @property
    def usage(self) -> Array:
        """Cells × K. Cells left out of the fit have NaN."""
        return self.values

    @cached_property
    def embedding(self) -> Array:
        """The cells in the dimensions that were fitted, as cells × D."""
        return self.cells.load()

    @cached_property
    def support(self) -> sparse.csr_matrix | None:
        """The shares of the cells that each archetype is a mixture of, as cells × K."""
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

    def headline(self) -> str:
        """Say in one sentence what was found."""
        cells = f"{self.record['n_cells']:,} {self.unit}"
        if self.n_archetypes == 1:
            chosen = read_record(self._entry.get(SELECTION, {})).get("recommended") == 1
            start = "There are no reliable archetypes" if chosen else "There is one archetype"
            return f"{start}, so the fit is only the mean of the {cells} (K = 1)."
        return (
            f"{self.n_archetypes} archetypes explain {self.r2:.1%} of the variance of {cells} in "
            f"{self.positions.shape[1]} dimensions of {self.record['use_rep']}."
        )

    def verdict_sentences(self) -> list[str]:
        """Return each archetype's verdict and its evidence as a sentence."""
        if self.verdicts is None or self.n_archetypes == 1:
            return []
        rows = self.verdicts[["archetype", "verdict", "evidence"]].itertuples(index=False)
        return [f"{name} is {verdict}: {evidence}" for name, verdict, evidence in rows]

    def summary(self) -> str:
        """Describe the fit, with its verdicts and flags."""
        flags = [f"Flag: {sentence}" for sentence in self.flag_sentences()]
        traits = (
            []
            if self.traits is None
            else [self.traits.T.to_string(float_format="{:.4g}".format, max_rows=40)]
        )
        return "\n".join([self.headline(), *self.verdict_sentences(), *flags, *traits])

    def __repr__(self) -> str:
        return self.summary()


@takes_containers
def get_fit(adata: AnnData, key: str = "archetypes") -> Fit:
    """Return a stored fit, provided that it is current.

    Args:
        adata: An AnnData with a fit.
        key: The name that the fit was stored under.

    Returns:
        The fit, with usages for the cells that `adata` now holds.

    Example:
        >>> import paretope as pt
        >>> pt.get_fit(pt.testing.planted()[:10]).usage.shape
        (10, 3)
    """
    return current_fit(Lineage(adata), key)


def current_fit(lineage: Lineage, key: str) -> Fit:
    """Return the fit under `key`, provided that there is one and that it is current."""
    adata = lineage.adata
    if read_entry(adata, key).get("role") != "fit" or key not in adata.obsm:
        others = [name for name, role in get_keys(adata).items() if role == "fit"]
        hint = f", or pass one of the keys {', '.join(map(repr, others))}" if others else ""
        if stored_groupings(adata):
            hint += ", or take one group of paretope.get_groups(adata)"
        raise NoFitError(f"There is no fit under {key!r}. Call paretope.fit first{hint}.")
    lineage.require(key)
    return read_fit(adata, key)


def read_fit(adata: AnnData, key: str) -> Fit:
    """Return a fit that is known to be current."""
    return as_fit(adata, key, read_entry(adata, key), adata.obsm, adata.varm.get(key))


def as_fit(
    adata: AnnData, key: str, entry: Mapping[str, Any], obsm: Mapping[str, Any], programs: Any
) -> Fit:
    """Return the fit that has these parts, which need not be stored yet."""
    names, record = read_header(entry)
    space = Space.recorded(adata, record)
    if "id" not in record:  # format 1
        record |= {"id": fit_id(entry), **space.record}
    return Fit(
        key,
        names,
        "usages",
        record,
        obsm[key],
        {},
        adata.obs_names,
        read_only(entry["positions"]),
        space.all_cells(adata),
        float(entry["rss"]),
        float(entry["r2"]),
        _traits(entry, names),
        None if programs is None else read_only(np.asarray(programs).T),
        unpack_state(entry),
        entry,
        obsm.get(key + SUPPORT),
    )


@takes_containers
def get_placement(adata: AnnData, key: str | None = None) -> Placement:
    """Return a stored fit or a mapper's result, provided that it is current.

    Args:
        adata: An AnnData with either.
        key: The name that it was stored under. By default the first fit is taken or, in a tissue
            without one, the first mapper's result.

    Returns:
        A value for each cell and archetype.

    Example:
        >>> import paretope as pt
        >>> pt.get_placement(pt.testing.planted()).names
        ('A1', 'A2', 'A3')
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
