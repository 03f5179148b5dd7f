"""A MuData as one AnnData, which keeps all that is needed to take it apart again."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from paretope.errors import InputError
from paretope.toolkit import Array
from paretope.toolkit.counts import side_by_side

MODALITY = "modality"  # var
KEPT = "paretope_modalities"  # uns: all but the modalities' matrices; obsm, var: places in them
RAW = "raw"  # the layer that stands for the modalities' `raw`
ALIGNED = ("obsm", "obsp", "varm", "varp")

_BITS, _WHOLE = "_bits_of_", ("int32", "uint32", "int64", "uint64")
_UPDATE = "The MuData does not list its modalities' cells and features. Call its update() first."


def joined(mdata: Any, *, on_disk: bool) -> AnnData:
    """Return every cell of a MuData. A cell has zeros in a modality that lacks it."""
    if mdata.axis != 0 or not all(isinstance(each, AnnData) for each in mdata.mod.values()):
        raise InputError(
            "The modalities must be AnnData of the same cells (axis=0). Analyse one of them."
        )
    mods = dict(mdata.mod)
    rows = {name: _rows(mdata, name) for name in mods}
    order = _feature_order(mdata)
    obs, var = _own_columns(mdata, "obs"), _own_columns(mdata, "var").iloc[order].copy()
    var.index = pd.Index(np.concatenate([each.var_names for each in mods.values()]))
    extra = borrowed(mods, rows)
    for table, columns in ((obs, extra["obs"]), (var, extra["var"])):
        for name in [name for name in columns if name not in table]:
            table[name] = columns[name].array
    var[MODALITY] = extra["var"][MODALITY].array
    var[KEPT] = np.concatenate([np.arange(each.n_vars) for each in mods.values()])

    def matrix(layer: str | None) -> Any:
        matrices = [_matrix(each, layer) for each in mods.values()]
        return side_by_side(matrices, list(rows.values()), on_disk=on_disk)

    layers = [name for each in mods.values() for name in each.layers if name]
    layers += [RAW] * any(_raw(each) is not None for each in mods.values())
    own = {
        part: dict(
            _from_floats(*each) for each in getattr(mdata, part).items() if each[0] not in mods
        )
        for part in ALIGNED
    }
    return AnnData(
        matrix(None),
        obs,
        var,
        {**mdata.uns, KEPT: {name: _kept(mods[name], place) for place, name in enumerate(mods)}},
        obsm={**extra["obsm"], **own["obsm"], KEPT: np.column_stack(list(rows.values()))},
        obsp={**extra["obsp"], **own["obsp"]},
        varm={name: take(each, order) for name, each in own["varm"].items()},
        varp={name: each[order][:, order] for name, each in own["varp"].items()},
        layers={name: matrix(name) for name in dict.fromkeys(layers)},
    )


def borrowed(mods: Mapping[str, AnnData], rows: Mapping[str, Array]) -> dict[str, dict[str, Any]]:
    """Return the modalities' annotations for all cells, as `rna:donor` and as plain `donor`."""
    found: dict[str, dict[str, Any]] = {"obs": {}, "obsm": {}, "obsp": {}}
    for name, mod in mods.items():
        places = rows[name]
        for column, values in mod.obs.reset_index(drop=True).items():
            values = _storable(values.reindex(places))
            found["obs"][f"{name}:{column}"] = values
            if not str(column).startswith("paretope"):
                found["obs"].setdefault(column, values)
        if places.min(initial=0) >= 0:
            for key, each in mod.obsm.items():
                found["obsm"][f"{name}:{key}"] = each = take(each, places)
                if key == "spatial":
                    found["obsm"].setdefault(key, each)
            found["obsp"] |= {f"{name}:{k}": v[places][:, places] for k, v in mod.obsp.items()}
    var = pd.concat([each.var for each in mods.values()], ignore_index=True)
    found["var"] = {n: _storable(var[n]) for n in var if not str(n).startswith("paretope")}
    names = np.repeat(list(mods), [each.n_vars for each in mods.values()])
    found["var"][MODALITY] = pd.Series(pd.Categorical(names, list(mods)))
    return found


@contextmanager
def write_back(adata: AnnData, mdata: Any) -> Iterator[None]:
    """Make the changes that the block makes to the joined `adata` in `mdata` too."""
    parts = "obs", "var", "obsm", "varm", "uns"
    before = {part: dict(getattr(adata, part).items()) for part in parts}
    yield
    back = np.argsort(_feature_order(mdata))
    for part in parts:
        ours, theirs = getattr(adata, part), getattr(mdata, part)
        changed = [name for name in ours if not _is_same(ours[name], before[part].get(name))]
        if changed and mdata.is_view:
            raise InputError("The MuData is a view, which cannot hold results. Pass its copy().")
        for name in [name for name in before[part] if name not in ours]:
            if (key := _as_floats(name, before[part][name], part)[0]) in theirs:
                del theirs[key]
        for name in changed:
            put(mdata, part, name, take(ours[name], back) if part.startswith("var") else ours[name])


def put(mdata: Any, part: str, name: str, value: Any) -> None:
    """Store a column, or an element of a mapping such as `obsm`, whose rows are the MuData's."""
    key, value = _as_floats(name, value, part)
    getattr(mdata, part)[key] = value.array if isinstance(value, pd.Series) else value


def take(values: Any, rows: Array) -> Any:
    """Return rows of a table or a matrix."""
    if np.array_equal(rows, np.arange(values.shape[0])):
        return values
    return values.iloc[rows] if hasattr(values, "iloc") else values[rows]


def _as_floats(name: str, value: Any, part: str) -> tuple[str, Any]:
    """Spell the results' integers in floats, 32 bits each. mudata's `update` fails on integers."""
    whole = part.endswith("m") and isinstance(value, np.ndarray) and value.dtype.name in _WHOLE
    if whole and (name.startswith("paretope") or name.endswith(("_fingerprint", "_matrix"))):
        words = np.ascontiguousarray(value).reshape(len(value), -1).view(np.uint32)
        return f"{name}{_BITS}{value.dtype.name}", words.astype(np.float64)
    return name, value


def _from_floats(key: str, value: Any) -> tuple[str, Any]:
    name, _, dtype = key.rpartition(_BITS)
    if name and dtype in _WHOLE:
        return name, np.ascontiguousarray(np.nan_to_num(value), np.uint32).view(dtype)
    return key, value


def _own_columns(mdata: Any, part: str) -> pd.DataFrame:
    """Return `obs` or `var` without the copies that mudata has made of the modalities' columns."""
    copies = [f"{name}:{each}" for name, mod in mdata.mod.items() for each in getattr(mod, part)]
    table = getattr(mdata, part).drop(columns=copies, errors="ignore")
    for name in table.select_dtypes(object):
        table[name] = _storable(table[name]).array
    return table


def _is_same(new: Any, old: Any) -> bool:
    return new is old or (isinstance(new, pd.Series) and old is not None and new.equals(old))


def _storable(column: pd.Series) -> pd.Series:
    """Give a column in which missing values have joined text or booleans a type that holds both."""
    if column.dtype != object:
        return column
    if pd.api.types.infer_dtype(column) == "boolean":
        return column.astype("boolean")
    return column.map(str, na_action="ignore").astype("category")


def _rows(mdata: Any, name: str) -> Array:
    """Return each cell's row in a modality, or -1."""
    names = mdata.mod[name].obs_names
    if names.equals(mdata.obs_names):
        return np.arange(len(names))
    unique = names.is_unique and mdata.obs_names.is_unique
    stored = np.ravel(mdata.obsmap[name]).astype(int) - 1
    rows = names.get_indexer(mdata.obs_names) if unique else stored
    if np.count_nonzero(rows >= 0) != len(names):
        raise InputError(_UPDATE)
    return rows


def _feature_order(mdata: Any) -> Array:
    """Return the rows of the MuData's `var`, for one modality's features after another's."""
    places = [np.ravel(mdata.varmap.get(name, ())) for name in mdata.mod]
    if [np.count_nonzero(each) for each in places] != [each.n_vars for each in mdata.mod.values()]:
        raise InputError(_UPDATE)
    return np.concatenate([np.argsort(each)[np.count_nonzero(each == 0) :] for each in places])


def _raw(mod: AnnData) -> Any:
    """Return the columns of `raw` that are the modality's features, if it has them all."""
    if mod.raw is None or not mod.raw.var_names.is_unique:
        return None
    columns = mod.raw.var_names.get_indexer(mod.var_names)
    return None if (columns < 0).any() else mod.raw.X[:][:, columns]


def _matrix(mod: AnnData, layer: str | None) -> Any:
    """Return a layer. A modality without it gives its `X`."""
    found = mod.layers.get(layer) if layer else None
    found = _raw(mod) if found is None and layer == RAW else found
    found = mod.X if found is None else found
    return sparse.csr_matrix(mod.shape, dtype=np.float32) if found is None else found


def _kept(mod: AnnData, place: int) -> dict[str, Any]:
    matrices = {"X": mod.X, **{f"layer {n}": each for n, each in mod.layers.items() if n}}
    kept = {part: dict(getattr(mod, part)) for part in (*ALIGNED, "uns")}
    kept["forms"] = {
        name: f"{getattr(each, 'format', 'dense')} {each.dtype}"
        for name, each in matrices.items()
        if each is not None
    }
    if (raw := mod.raw) is not None:
        kept["raw"] = {"X": raw.X[:], "var": raw.var, "varm": dict(raw.varm)}
    return {**kept, "obs": mod.obs, "var": mod.var, "place": place}
