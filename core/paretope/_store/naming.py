"""Names that a store can hold. In zarr each is a folder, and stores travel between systems."""

import json
import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from itertools import count
from typing import Any
from urllib.parse import unquote

import pandas as pd
from anndata import AnnData

from paretope._store.entries import is_entry
from paretope._store.origin import read_origin
from paretope.errors import InputError
from paretope.plugins import hooks

_MAX_BYTES = 200
_NOT_IN_PATHS = r'[/\\<>:"|?*\x00-\x1f]'
_NOT_IN_SPATIAL_DATA = r"[^\w.-]"
_RESERVED = r"(?i)\..*|__.*|_index|zarr\.json|zmetadata|(con|prn|aux|nul|com\d|lpt\d)(\..*)?"
_BREAKS_H5AD = r"(?s).*[/\x00].*|\.?"
_BREAKS_ZARR = r"(?s).*[/\\\x00].*|\.{0,2}|zarr\.json|\.z(array|attrs|group|metadata)"


def require_column_name(adata: AnnData, name: str) -> None:
    """Raise an `InputError` if `name` could not be saved as a column of `adata.obs`.

    Args:
        adata: The cells that would get the column.
        name: The column's name.

    Returns:
        Nothing. The error says why the name is refused, and suggests one that can be saved.

    Example:
        >>> import paretope as pt
        >>> pt.require_column_name(pt.simulate.counts(50, 60, 2), "T/NK")  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        paretope.errors.InputError: The name 'T/NK' cannot be saved: ... such as 'T_NK'.
    """
    links = adata.uns.get("spatialdata_attrs", {})
    if name and name in (adata.obs.index.name, links.get("region_key"), links.get("instance_key")):
        raise InputError(f"{name!r} identifies the cells. Use another name, such as '{name}_2'.")
    require_name(name, adata.obs.columns, spatial_data=is_spatial_data(adata))


def is_spatial_data(adata: AnnData) -> bool:
    """Say whether `adata` is a table of a SpatialData store."""
    return "table" in read_origin(adata) or "spatialdata_attrs" in adata.uns


def require_name(name: str, beside: Collection[str], *, spatial_data: bool = False) -> None:
    """Refuse a name that cannot be stored `beside` others on every system."""
    twins = [other for other in beside if other != name and folded(other) == folded(name)]
    if not isinstance(name, str) or not name.strip():
        reason = "a name must be some text"
    elif found := re.search(_NOT_IN_PATHS, name):
        reason = f"it becomes a folder's name, which cannot hold {found[0]!r}"
    elif spatial_data and re.search(_NOT_IN_SPATIAL_DATA, name):
        reason = "SpatialData allows only letters, digits and _ . -"
    elif re.fullmatch(_RESERVED, name):
        reason = "zarr, anndata or Windows reserves it"
    elif name != name.rstrip(" ."):
        reason = "Windows drops a space or a full stop at the end"
    elif len(name.encode()) > _MAX_BYTES:
        reason = "it is too long"
    elif twins:
        reason = f"it differs only in case from {twins[0]!r}, and macOS and Windows confuse the two"
    else:
        return
    raise InputError(
        f"The name {name!r} cannot be saved: {reason}. "
        f"Use another, such as {free_name(name, beside)!r}."
    )


def free_name(name: object, beside: Collection[str]) -> str:
    """Return a name like `name` that every store can hold `beside` others."""
    stem = re.sub(rf"{_NOT_IN_SPATIAL_DATA}+", "_", str(name).replace("+", "_pos"))
    stem = stem[: _MAX_BYTES // 5].strip("_.") or "unnamed"
    stem = f"my_{stem}" if re.fullmatch(_RESERVED, stem) else stem
    taken = set(map(folded, beside))
    candidates = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    return next(each for each in candidates if folded(each) not in taken)


def folded(name: object) -> str:
    """Return what macOS and Windows compare when they look for a file."""
    return unicodedata.normalize("NFC", str(name)).casefold()


def used_by_results(adata: AnnData) -> Callable[[str], bool]:
    """Return a test for the names that paretope's results have, or refer to."""
    entries = {key: entry for key, entry in adata.uns.items() if is_entry(entry)}
    records = "".join(str(entry.get("record")) for entry in entries.values())
    return lambda name: (
        name.startswith((*entries, "paretope")) or json.dumps(name, ensure_ascii=False) in records
    )


def storable(
    value: Any, place: str, in_zarr: bool, is_used: Callable[[str], bool], ours: bool = False
) -> Any:
    """Return a table or a mapping with names that the store can hold, and say which changed.

    A user's name gets a suffix. The key of a result is refused, since other things refer to it.
    """
    if not isinstance(value, Mapping | pd.DataFrame):
        return value
    if is_table := isinstance(value, pd.DataFrame):
        value = _with_its_index(value)
    ours, given = ours or is_entry(value), [str(name) for name in value]
    breaks, compared = (_BREAKS_ZARR, folded) if in_zarr else (_BREAKS_H5AD, str)
    index = value.index.name if is_table else None
    taken = {compared(index)} if index is not None and index not in given else set()
    taken |= {"_index"} if is_table else set()
    names = list(given)
    for number in sorted(range(len(given)), key=lambda number: not is_used(given[number])):
        name = given[number]
        if compared(name) in taken or re.fullmatch(breaks, name):
            if ours and is_table:  # `unpack_table` undoes this
                names[number] = "".join(f"%{byte:02X}" for byte in unquote(name).encode())
            else:
                if ours or (not is_table and is_entry(value.get(name))):
                    require_name(name, given)
                names[number] = free_name(name, [*names, *taken])
                hooks.hook.paretope_note(
                    text=f"A store cannot hold the name {name!r} beside the others in {place}, "
                    f"so it is written as {names[number]!r}."
                )
        taken.add(compared(names[number]))
    if is_table:
        return value if names == list(value) else value.set_axis(names, axis=1)
    return {
        name: storable(each, f"{place}/{name}", in_zarr, is_used, ours)
        for name, each in zip(names, value.values(), strict=True)
    }


def _with_its_index(table: pd.DataFrame) -> pd.DataFrame:
    """Mend an index that anndata reads and then refuses to write."""
    if "_index" in table and list(map(str, table.index)) == list(map(str, range(len(table)))):
        return table.set_index("_index").rename_axis(None)  # as SeuratDisk leaves `raw.var`
    name = table.index.name
    differs = name in table and not table.index.to_series().equals(table[name])
    return table.rename_axis(None) if differs or "/" in str(name) or name == "_index" else table
