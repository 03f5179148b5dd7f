"""Names that a store can hold. In zarr each is a folder, and stores travel between systems."""

import re
import unicodedata
from collections.abc import Collection
from itertools import count

from anndata import AnnData

from paretope._store.origin import read_origin
from paretope.errors import InputError

_MAX_BYTES = 200
_NOT_IN_PATHS = r'[/\\<>:"|?*\x00-\x1f]'
_NOT_IN_SPATIAL_DATA = r"[^\w.-]"
_RESERVED = r"(?i)\..*|__.*|_index|zarr\.json|zmetadata|(con|prn|aux|nul|com\d|lpt\d)(\..*)?"


def require_column_name(adata: AnnData, name: str) -> None:
    """Raise an `InputError` if `name` could not be saved as a column of `adata.obs`.

    The message says why, and suggests a name that can be saved.
    """
    links = adata.uns.get("spatialdata_attrs", {})
    if name and name in (adata.obs.index.name, links.get("region_key"), links.get("instance_key")):
        raise InputError(f"{name!r} identifies the cells. Use another name, such as '{name}_2'.")
    require_name(name, adata.obs.columns, spatial_data=is_spatial_data(adata))


def is_spatial_data(adata: AnnData) -> bool:
    """Say whether `adata` is a table of a SpatialData store."""
    return "spatial_data" in read_origin(adata) or "spatialdata_attrs" in adata.uns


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
