"""An AnnData as a MuData: the one that it was joined from, or else one by its feature types."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from paretope.errors import InputError
from paretope.toolkit import Array
from paretope.toolkit.genes import feature_types
from paretope_plugins.readers.mu_data.joining import (
    ALIGNED,
    KEPT,
    MODALITY,
    RAW,
    borrowed,
    put,
    take,
)

_USUAL_NAMES = {"genes": "rna", "antibodies": "prot", "peaks": "atac"}


def split(adata: AnnData, make: Any) -> Any:
    """Return what `make`, the class MuData, makes of the modalities, with all annotations."""
    adata = adata.to_memory()
    was_joined = all(KEPT in part for part in (adata.uns, adata.obsm, adata.var))
    names = adata.var[MODALITY].astype(str).to_numpy() if was_joined else _names(adata)
    columns = {name: np.flatnonzero(names == name) for name in dict.fromkeys(names)}
    if was_joined:
        if lacking := set(columns) - set(adata.uns[KEPT]):
            raise InputError(f"var[{MODALITY!r}] was changed: {min(lacking)!r} is new. Undo that.")
        rows = {name: adata.obsm[KEPT][:, adata.uns[KEPT][name]["place"]] for name in columns}
        mods = {name: _restored(adata, name, rows[name], columns[name]) for name in columns}
        rows = {n: np.where(each < 0, -1, np.cumsum(each >= 0) - 1) for n, each in rows.items()}
    else:
        mods = {name: _cut(adata, name, columns[name]) for name in columns}
        rows = dict.fromkeys(mods, np.arange(adata.n_obs))
    mdata, order = make(mods), np.concatenate(list(columns.values()))
    cells = np.zeros(mdata.n_obs, int)  # mudata has its own order for the union of the cells
    for name, each in rows.items():
        places = np.ravel(mdata.obsmap[name]).astype(int)
        cells[places > 0] = np.flatnonzero(each >= 0)[places[places > 0] - 1]
    copies = borrowed(mods, rows)
    for part in ("obs", "var", *ALIGNED):
        chosen = cells if part.startswith("obs") else order
        for name, value in getattr(adata, part).items():
            ours = take(value, order) if part == "var" else value
            if name == KEPT or _is_copy(ours, copies.get(part, {}).get(name)):
                continue
            if name in mods and part in ("obsm", "varm"):
                raise InputError(f"{part}[{name!r}] has the name of a modality. Rename it.")
            value = take(value, chosen)
            put(mdata, part, name, value[:, chosen] if part.endswith("p") else value)
    mdata.uns.update({name: each for name, each in adata.uns.items() if name != KEPT})
    return mdata


def _names(adata: Any) -> Array:
    if MODALITY in adata.var:
        return adata.var[MODALITY].astype(str).to_numpy()
    kinds = feature_types(adata.var, adata.n_obs)
    return np.array([_USUAL_NAMES.get(kind, kind.replace("/", " ")) for kind in kinds], object)


def _cut(adata: AnnData, name: str, columns: Array) -> AnnData:
    """Return some features. Their columns of `var` go with them, and the results stay behind."""
    var = adata.var.iloc[columns].filter(regex="^(?!paretope)").copy()
    layers = {key: each[:, columns] for key, each in adata.layers.items() if key}
    matrix = None if adata.X is None else adata.X[:, columns]
    mod = AnnData(matrix, adata.obs[[]], var, layers=layers)
    if adata.raw is not None and (own := _names(adata.raw) == name).any():
        mod.raw = adata.raw.to_adata()[:, own].copy()
    return mod


def _restored(adata: AnnData, name: str, rows: Array, columns: Array) -> AnnData:
    """Return a modality as it came, for the cells and features that are left, under their names."""
    everything, cells = adata.uns[KEPT], np.flatnonzero(rows >= 0)
    kept = everything[name]
    mod = AnnData(**{part: kept[part] for part in ("obs", "var", "uns", *ALIGNED)})
    if "raw" in kept:
        mod.raw = AnnData(obs=mod.obs[[]], **kept["raw"])
    mod = mod[rows[cells], adata.var[KEPT].to_numpy()[columns]].copy()
    mod.obs_names, mod.var_names = adata.obs_names[cells], adata.var_names[columns]
    mod.obs.index.name, mod.var.index.name = kept["obs"].index.name, kept["var"].index.name
    forms: Mapping[str, str] = kept["forms"]
    if "X" in forms and adata.X is not None:
        mod.X = _as_before(adata.X[cells][:, columns], forms["X"])
    old = {form for each in everything.values() for form in each["forms"]} | {f"layer {RAW}"}
    for key, values in adata.layers.items():
        if key and ((form := f"layer {key}") in forms or form not in old):
            mod.layers[key] = _as_before(values[cells][:, columns], forms.get(form))
    return mod


def _as_before(values: Any, form: str | None) -> Any:
    """Give a matrix its earlier layout and, where that changes no value, its earlier type."""
    if form is None:
        return values
    layout, dtype = form.split()
    values = sparse.csr_matrix(values)
    if np.array_equal(values.data.astype(dtype), values.data, equal_nan=True):
        values = values.astype(dtype)
    return values.toarray() if layout == "dense" else values.asformat(layout)


def _is_copy(value: Any, original: Any) -> bool:
    """Say whether a modality holds an annotation already."""
    if original is None or np.shape(value) != np.shape(original):
        return False
    if sparse.issparse(value):
        return not (value != original).sum()
    ours, theirs = (pd.Series(np.asarray(each).ravel()) for each in (value, original))
    return bool(ours.equals(theirs) or ours.astype(str).equals(theirs.astype(str)))
