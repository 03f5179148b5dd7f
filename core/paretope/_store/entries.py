"""Versioned entries of `uns`, and the encodings that survive h5ad and zarr."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope import __version__
from paretope._types import Array, read_only
from paretope.errors import InputError

FORMAT_VERSION = 2
# What follows a result's key, in the names of its parts.
DOMINANT, SUPPORT, NICHE = "_dominant", "_support", "_neighbourhoods"
FINGERPRINT, MATRIX = "_fingerprint", "_matrix"
_VERSION_KEY = "paretope_format"


def is_entry(value: Any) -> bool:
    """Say whether paretope wrote this value of `uns`."""
    return isinstance(value, Mapping) and _VERSION_KEY in value


def load_annotations(adata: AnnData) -> None:
    """Refuse anything but an AnnData, and load what anndata's `read_lazy` left of its tables."""
    if not isinstance(adata, AnnData):
        raise InputError(
            f"Expected an AnnData; got {type(adata).__name__}. Open a file with paretope.read, "
            "convert another container with paretope.as_anndata, or fit an array with "
            "paretope.Archetypes."
        )
    lazy = [part for part in ("obs", "var") if hasattr(getattr(adata, part), "to_memory")]
    for part in lazy:
        setattr(adata, part, getattr(adata, part).to_memory())
    if lazy:
        adata.uns.update({k: _loaded(v) for k, v in adata.uns.items() if is_entry(v)})


def read_entry(adata: AnnData, key: str) -> dict[str, Any]:
    """Return a shallow copy of an entry, or an empty one.

    Nested values are shared with views of `adata`, so they are replaced and never changed.
    """
    if not is_entry(entry := adata.uns.get(key)):
        return {}
    if entry[_VERSION_KEY] > FORMAT_VERSION:
        raise InputError(
            f"uns[{key!r}] has format version {entry[_VERSION_KEY]}, and this paretope reads up to "
            f"{FORMAT_VERSION}. Upgrade paretope."
        )
    return dict(entry)


def read_record(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return the parameters of an entry. Concatenating can leave an entry without any."""
    return json.loads(entry.get("record", "{}"))


def read_header(entry: Mapping[str, Any]) -> tuple[tuple[str, ...], dict[str, Any]]:
    """Return the archetypes' names and the record of a fit or a mapped result."""
    return tuple(map(str, entry["names"])), read_record(entry)


def own_columns(entry: Mapping[str, Any]) -> list[str]:
    """List the columns of `obs` that hold the values for each cell of a result or its findings."""
    parts = [entry, *entry.get("findings", {}).values()]
    return [column for part in parts for column in str(part.get("columns", "")).splitlines()]


def keys_with_role(adata: AnnData, *roles: str) -> list[str]:
    """List the keys of the entries that have one of these roles."""
    return [key for key, value in adata.uns.items() if is_entry(value) and value["role"] in roles]


def digest(*parts: Any) -> str:
    """Return a short text that tells these arrays, numbers and texts from any others."""
    hasher = hashlib.blake2b(digest_size=8)
    for part in parts:
        hasher.update(part.tobytes() if isinstance(part, np.ndarray) else f"{part}\0".encode())
    return hasher.hexdigest()


def salt(identity: str | None, dtype: type) -> Any:
    """Return a `digest` as a number to mix into fingerprints. No digest changes nothing."""
    return np.uint64(int(identity or "0", 16)).astype(dtype)


def _loaded(value: Any) -> Any:
    for method in ("to_memory", "compute"):
        if hasattr(value, method):
            return getattr(value, method)()
    return {k: _loaded(v) for k, v in value.items()} if isinstance(value, Mapping) else value


def write_entry(adata: AnnData, key: str, entry: Mapping[str, Any]) -> None:
    """Replace an entry."""
    adata.uns[key] = versioned(entry)


def versioned(entry: Mapping[str, Any]) -> dict[str, Any]:
    """Return an entry with the mark of this format."""
    return {**entry, _VERSION_KEY: FORMAT_VERSION}


def require_plain_key(key: object) -> None:
    """Refuse a key that h5ad or zarr would read as a path."""
    if not (isinstance(key, str) and re.fullmatch(r"\w[\w .+-]*", key)) or key.startswith("__"):
        raise InputError(f"The key {key!r} may hold only letters, digits, spaces and _ . + -")


def require_free(adata: AnnData, key: str, role: str) -> None:
    """Refuse a key that holds something of the user's, or a result with another `role`."""
    load_annotations(adata)
    require_plain_key(key)
    if (held := read_entry(adata, key).get("role", role)) != role:
        raise InputError(f"The key {key!r} already holds a {held}. Choose another key.")
    marks = key + FINGERPRINT, key + MATRIX, f"paretope_{key}{MATRIX}"
    if isinstance(adata.uns.get(key, {}), Mapping) and any(mark in adata.obsm for mark in marks):
        return  # an earlier result, even if concatenating dropped its entry or a part of it
    if not read_entry(adata, key) and (key in adata.uns or key in adata.obsm or key in adata.varm):
        raise InputError(f"The AnnData already holds other data under {key!r}. Choose another key.")


def to_record(**values: Any) -> str:
    """Return parameters as JSON text, with paretope's version."""
    return json.dumps({"paretope": __version__, **values}, ensure_ascii=False)


def escape(name: object) -> str:
    """Return a name that is safe as an h5ad or zarr key; `unquote` restores it."""
    reserved = r"[%/\\\x00-\x1f]|^[._]|^z(?=arr\.json$)"
    return re.sub(reserved, lambda match: f"%{ord(match[0]):02X}", str(name))


def pack_table(table: pd.DataFrame) -> pd.DataFrame:
    """Return a copy with safe column names and text as categories. The index is dropped."""
    columns = {}
    for name, column in table.reset_index(drop=True).items():
        if column.dtype.kind in "biuf" and not isinstance(column.dtype, np.dtype):
            column = column.astype(np.float64 if column.hasnans else column.dtype.numpy_dtype)
        elif column.dtype.kind not in "biuf":
            column = column.astype("category")
            labels = pd.Index([str(label) for label in column.cat.categories], dtype=object)
            column = column.cat.rename_categories(labels)
        columns[escape(name)] = column
    return pd.DataFrame(columns)


def unpack_table(table: pd.DataFrame) -> pd.DataFrame:
    """Undo `pack_table`. Only columns of archetypes, which are ordered, stay categorical."""
    return pd.DataFrame({unquote(name): _unpacked(column.array) for name, column in table.items()})


def _unpacked(values: Any) -> Any:
    if isinstance(values, pd.Categorical) and values.ordered:
        return pd.Categorical.from_codes(values.codes, dtype=_ordered(values.categories))
    return np.asarray(values)


def _ordered(names: Iterable[str]) -> pd.CategoricalDtype:
    return pd.CategoricalDtype(pd.Index(list(names), dtype=object), ordered=True)


def pack_state(state: Mapping[str, Any]) -> dict[str, Array]:
    """Return a plugin's arrays under names that are safe to store."""
    return {escape(name): np.asarray(value) for name, value in state.items()}


def unpack_state(entry: Mapping[str, Any]) -> dict[str, Array]:
    """Return the arrays that a plugin had stored in an entry, read-only."""
    return {unquote(name): read_only(value) for name, value in entry.get("state", {}).items()}


def pack_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Pack named tables."""
    return {escape(name): pack_table(table) for name, table in tables.items()}


def unpack_tables(tables: Mapping[str, pd.DataFrame]) -> dict[str, pd.DataFrame]:
    """Unpack named tables."""
    return {unquote(name): unpack_table(table) for name, table in tables.items()}


def with_archetypes(table: pd.DataFrame, names: tuple[str, ...]) -> pd.DataFrame:
    """Return `table` with its `archetype` and `receiver` columns as ordered categories."""
    columns, kind = [name for name in ("archetype", "receiver") if name in table], _ordered(names)
    return table.assign(**{name: table[name].astype(object).astype(kind) for name in columns})
