"""The groups of cells that a column of `obs` names, each as an AnnData with its own results."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._data.names import assembled
from paretope._data.source import Source
from paretope._data.splitting import split
from paretope._store import packing
from paretope._store.embeddings import KEY, ROLE
from paretope._store.entries import (
    digest,
    keys_with_role,
    load_annotations,
    read_entry,
    read_record,
    require_free,
    to_record,
    write_entry,
)
from paretope._store.matrices import GENE_ID, derived, gene_ids
from paretope._store.naming import free_name
from paretope._store.origin import RAW, stored_matrix
from paretope._store.places import Place, holds, results_in
from paretope._types import Array
from paretope.errors import InputError, unknown
from paretope.plugins import hooks
from paretope.toolkit.quiet import quietly

GROUPS = "groups"  # the role of the entry


def stored_groupings(adata: AnnData) -> list[str]:
    """List the columns whose groups have been analysed."""
    load_annotations(adata)
    records = (read_record(read_entry(adata, key)) for key in keys_with_role(adata, GROUPS))
    return [record["groupby"] for record in records if record]


class Grouping:
    """One column's groups. It remembers what it has read, so it serves one state of the AnnData.

    Results belong to a group's cells and not to its name, so they follow a label that is renamed.
    """

    def __init__(self, adata: AnnData, groupby: str) -> None:
        known = stored_groupings(adata)
        if not isinstance(groupby, str) or groupby not in (*adata.obs.columns, *known):
            raise unknown("obs column", groupby, adata.obs.columns)
        self.adata, self.groupby, stem = adata, groupby, free_name(groupby, ()).lower()
        self.key = f"{KEY}_by_{stem}" + f"_{digest(groupby)[:6]}" * (stem != groupby)
        self.entry = read_entry(adata, self.key)
        self.record = read_record(self.entry)
        self._parted: dict[Place, list[Any]] = {}

    @cached_property
    def rows(self) -> dict[str, Array]:
        """The rows of each group. A cell without a label is in none."""
        if self.groupby in self.adata.obs:
            labels = self.adata.obs[self.groupby].astype("category").cat
            codes, names = labels.codes.to_numpy(), labels.categories
        else:
            codes, names = self._numbers, [each["name"] for each in self.record["groups"]]
        merged, names = pd.Index(map(str, names), dtype=object).factorize()
        codes = np.append(merged, -1)[codes]
        ends = np.cumsum(np.bincount(codes + 1, minlength=len(names) + 1))
        parts = np.split(np.argsort(codes, kind="stable"), ends)[1:-1]
        return {name: rows for name, rows in zip(names, parts, strict=True) if len(rows)}

    @property
    def places(self) -> list[Place]:
        """Where the stored results lie outside `uns`."""
        places = [("obsm", self.key)]
        for number, group in enumerate(self.record.get("groups", ())):
            places += packing.sources(self.key, number, group["layout"]).values()
        return [place for place in dict.fromkeys(places) if holds(self.adata, place)]

    @property
    def latest_embedding(self) -> dict[str, Any]:
        """The record of the latest embedding of any group. It is empty if there is none."""
        entries = (e for own in self.entry.get("results", {}).values() for e in own.values())
        records = [read_record(entry) for entry in entries if entry["role"] == ROLE]
        return max(records, key=lambda record: record["order"], default={})

    def problem(self, name: str) -> str | None:
        """Say why the stored results are not those of this group, if they are not."""
        if not self.record or self._number(name) is not None:
            return None
        return (
            f"The results of the group {name!r} are out of date: it holds other cells than were "
            f"analysed, or a part of them is gone. Call paretope.fit with groupby={self.groupby!r}."
        )

    def failure(self, name: str) -> str | None:
        """Say why the latest analysis of a group failed, if it did."""
        number = self._number(name)
        return None if number is None else self.record["groups"][number]["failure"]

    def results(self, name: str) -> packing.Results:
        """Return the stored results of a group."""
        if (number := self._number(name)) is None:
            return {}
        layout = self.record["groups"][number]["layout"]
        entries = self.entry.get("results", {}).get(str(number), {})
        outside = packing.unpacked(self.key, number, layout, partial(self._take, name))
        return {**outside, **{("uns", key): entry for key, entry in entries.items()}}

    def subset(self, name: str) -> AnnData:
        """Return a group's cells, with its own results in place of those of all cells."""
        adata, rows = self.adata, self.rows[name]
        parts: dict[str, Any] = {"obs": self._own("obs"), "var": self._own("var")}
        for part in ("obsm", "obsp", "varm", "layers", "uns"):
            parts[part] = {each: self._take(name, (part, each)) for each in self._own(part)}
        obs, var = adata.obs.iloc[rows][parts.pop("obs")].copy(), adata.var[parts.pop("var")].copy()
        for column in obs.select_dtypes("category"):
            before, obs[column] = obs[column].dtype, obs[column].cat.remove_unused_categories()
            if obs[column].dtype != before:
                parts["uns"].pop(f"{column}_colors", None)
        if adata.raw is not None:
            parts["raw"] = {"X": self._take(name, ("layers", RAW)), "var": adata.raw.var}
        with quietly():  # anndata warns again of names that repeat
            group = assembled(obs, X=self._take(name, ("layers", "")), var=var, **parts)
        for (part, each), value in self.results(name).items():
            getattr(group, part)[each] = value
        return group

    def store(self, results: Mapping[str, packing.Results], failures: Mapping[str, str]) -> None:
        """Replace the results of all groups."""
        adata, key = self.adata, self.key
        groups = [(rows, results.get(name, {})) for name, rows in self.rows.items()]
        elements = packing.packed(adata, key, groups, spill=_on_disk(stored_matrix(adata, None)))
        numbers = np.full((adata.n_obs, 1), -1, np.int32)
        described, entries = [], {}
        for number, (name, (rows, own)) in enumerate(zip(self.rows, groups, strict=True)):
            numbers[rows] = number
            layout = packing.layout_of(own)
            described.append({"name": name, "failure": failures.get(name), "layout": layout})
            entries[str(number)] = {n: value for (part, n), value in own.items() if part == "uns"}
        history = [*self.record.get("history", ()), digest(described, _texts(entries))]
        record = to_record(groupby=self.groupby, groups=described, history=history)
        for part, name in self.places:
            del getattr(adata, part)[name]
        for (part, name), value in {**elements, ("obsm", key): numbers}.items():
            getattr(adata, part)[name] = value
        adata.var[GENE_ID] = gene_ids(adata)
        write_entry(adata, key, {"role": GROUPS, "record": record, "results": entries})
        hooks.hook.paretope_stored(adata=adata, key=key)

    def require_free(self) -> None:
        """Refuse an AnnData that holds something else where the results would go."""
        if self.key in self.adata.uns:  # concatenating drops the entry, and leaves the rest
            require_free(self.adata, self.key, GROUPS)

    @cached_property
    def _numbers(self) -> Array:
        """The number of the group that each cell was analysed in, or -1."""
        if self.key not in self.adata.obsm:
            return np.full(self.adata.n_obs, -1)
        numbers = np.asarray(Source.of(self.adata.obsm[self.key]).read())[:, 0]
        return np.where(numbers < len(self.record.get("groups", ())), numbers, -1).astype(int)

    def _number(self, name: str) -> int | None:
        """Return the number of the stored group that has just this group's cells."""
        rows = self.rows[name]
        number = int(self._numbers[rows[0]])
        if number < 0 or not np.array_equal(np.flatnonzero(self._numbers == number), rows):
            return None
        places = packing.sources(self.key, number, self.record["groups"][number]["layout"])
        return number if all(holds(self.adata, place) for place in places.values()) else None

    @cached_property
    def _of_all_cells(self) -> set[Place]:
        return set(results_in(self.adata))

    def _own(self, part: str) -> list[Any]:
        """List the elements of one part that are no results."""
        kept = (GENE_ID, f"{KEY}_origin")
        return [
            name
            for name in getattr(self.adata, part)
            if name is not None
            and (part, name) not in self._of_all_cells
            and (name in kept or not str(name).startswith(f"{KEY}_"))
        ]

    def _take(self, name: str, place: Place) -> Any:
        """Return an element with only a group's cells. `X` is the layer without a name."""
        (part, own), adata, rows = place, self.adata, self.rows[name]
        value = stored_matrix(adata, own or None) if part == "layers" else getattr(adata, part)[own]
        if value is None or part in ("varm", "uns"):
            return value
        if hasattr(value, "iloc"):
            return value.iloc[rows]
        if _on_disk(value):
            value = self._split(place, value)[list(self.rows).index(name)]
        else:
            value = value[rows]
        return value[:, rows] if part == "obsp" else value

    def _split(self, place: Place, value: Any) -> list[Any]:
        if place not in self._parted:
            groups = list(self.rows.values())
            parted = partial(split, value, groups)
            if place[0] == "layers":  # it is kept for the next verb
                key = GROUPS, digest(*groups, *map(len, groups))
                parted = partial(derived, self.adata, place[1] or None, key, parted)
            self._parted[place] = parted()
        return self._parted[place]


def take_groups(adata: AnnData, merged: AnnData, groupby: str) -> list[Place]:
    """Put the results of a column's groups in the place of those in `merged`, and say where."""
    ours = Grouping(adata, groupby)
    places = ours.places
    if groupby in adata.obs and groupby not in merged.obs:
        merged.obs[groupby] = adata.obs[groupby].array
        places.append(("obs", groupby))
    if groupby in (*merged.obs, *stored_groupings(merged)):
        (theirs := Grouping(merged, groupby)).require_free()
        if theirs.record and theirs.record["history"][-1] not in ours.record["history"]:
            raise InputError(
                f"The store has other results for the groups of {groupby!r}, which this would "
                "drop. Read the store again, or use paretope.write."
            )
        for part, name in theirs.places:
            del getattr(merged, part)[name]
    for part, name in [*ours.places, ("uns", ours.key)]:
        value = getattr(adata, part)[name]
        getattr(merged, part)[name] = value.array if part == "obs" else value
    return places


def _on_disk(value: Any) -> bool:
    is_matrix = len(getattr(value, "shape", ())) == 2
    return is_matrix and Source(value, range(0)).on_disk


def _texts(value: Any) -> list[str]:
    """List the records and names in nested entries, which tell one analysis from another."""
    if isinstance(value, Mapping):
        own = [str(value.get("record")), *map(str, value.get("names", ()))]
        return [*own, *(text for name in sorted(value) for text in _texts(value[name]))]
    return []
