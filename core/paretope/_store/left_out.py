"""Results that leave their large matrices in the input, and finding those again.

The results record each matrix's store, its stamp and a digest of its content. An equal stamp costs
no reading. Where it differs, as after copying, the digest decides.
"""

import hashlib
import os
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._data import names
from paretope._data.held import stamp
from paretope._data.matrix import Matrix
from paretope._store.files import PathLike, is_url
from paretope._store.origin import read_origin, table_path, write_origin
from paretope._store.stores import open_lazily
from paretope.errors import InputError
from paretope.plugins import hooks

Facts = dict[str, str | None]

_REMEDY = "Put the original back and read the results again, or analyse the input anew"


def matrices(adata: AnnData) -> dict[str, Any]:
    """Return the matrices that results may leave out, by their place in a store."""
    found = {"X": adata.X, "raw": None if adata.raw is None else adata.raw.X}
    for part in ("layers", "obsp", "varp"):
        found |= {f"{part}/{name}": each for name, each in getattr(adata, part).items() if name}
    return {name: each for name, each in found.items() if each is not None}


def without_input(adata: AnnData, input_path: PathLike, path: Path) -> AnnData:
    """Return what to write to `path`: all but the matrices that the input holds the same."""
    place, path = str(input_path), path.resolve()
    if not is_url(input_path):
        given = Path(input_path).expanduser().resolve()
        if given.is_relative_to(path):
            raise InputError(
                f"Writing {path} without its expression would lose it. Use paretope.save."
            )
        place = str(table_path(adata, given))
    kept = matrices(adata)
    # What `read` could not find is still worth looking for.
    left_out = {n: f for n, f in read_origin(adata).get("left_out", {}).items() if n not in kept}
    if (source := _opened(place)) is None or not names.same_cells_and_genes(source, adata):
        hooks.hook.paretope_note(
            text=f"{_public(place)} is no AnnData store of these cells and genes, "
            "so the matrices are written with the results."
        )
        return adata
    inherited = _attach(source, place)  # the input may be such a result itself
    for name, theirs in matrices(source).items():
        home = inherited.get(name, {}).get("path") or place
        if name not in kept or Path(home).is_relative_to(path):
            continue
        if is_url(place):
            facts: Facts | None = {} if _address(kept[name]) == _address(theirs) != "" else None
        else:
            facts = _facts_if_same(adata, source, name)
            with suppress(ValueError):  # Windows has no way from one drive to another
                facts = facts and facts | {"relative": os.path.relpath(home, path.parent)}
        if facts is not None:
            left_out[name] = facts | {"path": _public(home)}
            del kept[name]
    parts = {name: dict(getattr(adata, name)) for name in ("uns", "obsm", "varm")}
    light = names.assembled(adata.obs, var=adata.var, **parts)
    for name in kept:
        _take(light, adata, name)
    write_origin(light, expression=_public(place), left_out=left_out)
    return light


def with_input(adata: AnnData, path: PathLike) -> AnnData:
    """Give results that were read from `path` the matrices that they left out, still on disk."""
    _attach(adata, str(path))
    return adata


def _attach(adata: AnnData, path: str, seen: tuple[str, ...] = ()) -> dict[str, Facts]:
    """Attach what can be found, and return where it was. The record keeps the rest, and why."""
    origin, opened = read_origin(adata), cache(_opened)
    if "expression" not in origin or is_url(path) or path in seen:
        return {}
    wanted = origin.get("left_out")
    if wanted is None:  # version 0.2 recorded only the path, so only names can be compared
        if adata.X is not None:
            return {}
        home = origin["expression"]
        home = home if is_url(home) else str(table_path(adata, Path(home)))
        layers = []
        if not is_url(home) and (source := opened(home)) is not None:
            _attach(source, home, (*seen, path))
            layers = [name for name in matrices(source) if name.startswith("layers/")]
        wanted = {name: {"path": home} for name in ("X", *layers)}
    found, missing = {}, {}
    for name in [name for name in wanted if name not in matrices(adata)]:
        facts = wanted[name]
        if is_url(facts["path"]):  # an address in a file from someone else is not followed
            missing[name] = facts | {"missing": ". Open that, and take it from there"}
            continue
        beside = Path(path).resolve().parent / facts.get("relative", facts["path"])
        why = f", which is gone or cannot be read. {_REMEDY}"
        for home in dict.fromkeys([facts["path"], os.path.normpath(beside)]):
            if (source := opened(home)) is None:
                continue
            if not names.same_cells_and_genes(source, adata):
                why = f", which now has other cells or genes than these results. {_REMEDY}"
            elif not _still_holds(source, name, facts):
                why = f", where it has changed since. {_REMEDY}"
            else:
                _take(adata, source, name)
                found[name] = facts | {"path": home}
                break
        else:
            missing[name] = facts | {"missing": why}
    write_origin(adata, left_out=missing)
    return found


def _opened(place: str) -> AnnData | None:
    with suppress(Exception):  # each library has errors of its own for a damaged file
        return open_lazily(place if is_url(place) else Path(place))
    return None


def _public(place: str) -> str:
    """Return a path, or an address without the password or token that must not travel."""
    url = urlsplit(place)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}" if is_url(place) else place


def _address(matrix: Any) -> str:
    return str(getattr(getattr(matrix, "group", matrix), "store_path", ""))


def _take(adata: AnnData, source: AnnData, name: str) -> None:
    part, _, key = name.partition("/")
    if key:
        getattr(adata, part)[key] = getattr(source, part)[key]
    elif name == "X":
        adata.X = source.X
    else:
        raw = source.raw  # anndata's setter would copy the matrix into memory
        adata._raw = type(raw)(adata, X=raw.X, var=raw.var, varm=dict(raw.varm))


def _facts_if_same(adata: AnnData, source: AnnData, name: str) -> Facts | None:
    ours, theirs = matrices(adata)[name], matrices(source)[name]
    numeric = all(
        getattr(getattr(each, "dtype", 0), "kind", "O") in "biuf" for each in (ours, theirs)
    )
    if not numeric or ours.shape != theirs.shape or 0 in ours.shape:
        return None
    if name == "raw" and (adata.raw.varm or not adata.raw.var.equals(source.raw.var)):
        return None
    digest, stamped = _digest(source, name), stamp(theirs)
    if (stamped is not None and stamp(ours) == stamped) or _digest(adata, name) == digest:
        return {"stamp": stamped, "digest": digest}
    return None


def _still_holds(source: AnnData, name: str, facts: Facts) -> bool:
    if (matrix := matrices(source).get(name)) is None:
        return False
    if "digest" not in facts or (facts["stamp"] is not None and facts["stamp"] == stamp(matrix)):
        return True
    return _digest(source, name) == facts["digest"]


def _digest(adata: AnnData, name: str) -> str:
    """Read a matrix once. Dense or sparse, and however it is stored, its values give one text."""
    matrix = Matrix.of(matrices(adata)[name])
    sums = list(matrix.blocks.anywhere(matrix.visiting(_checksums)))
    genes = pd.Index(adata.raw.var_names).tolist() if name == "raw" else None
    return hashlib.sha256(repr((len(matrix.places), sums, genes)).encode()).hexdigest()[:32]


def _checksums(rows: slice, block: Any) -> list[int]:
    block.eliminate_zeros()
    places = (each.astype(np.int32, copy=False) for each in (block.indices, block.indptr))
    return [zlib.crc32(each) for each in (block.data, *places)]
