"""What a `cells=` argument means."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._store.placements import Placement
from paretope._types import Array
from paretope.errors import InputError, unknown

CellChoice: TypeAlias = (
    Array | pd.Series | pd.Index | Sequence[int] | Sequence[str] | Sequence[bool]
)

_FORMS = "cells must be a mask, row numbers or names of the cells"


def chosen_rows(adata: AnnData, fit: Placement, cells: CellChoice | None) -> Array:
    """Return the rows of the fitted cells among `cells`."""
    return fit.rows if cells is None else np.intersect1d(fit.rows, _rows(adata, cells))


def chosen_mask(adata: AnnData, cells: CellChoice | None) -> Array | None:
    """Return a mask of `cells`, or None if that is all of them."""
    if cells is None:
        return None
    mask = np.zeros(adata.n_obs, bool)
    mask[_rows(adata, cells) if np.size(cells) else []] = True
    if not mask.any():
        raise InputError("cells chooses no cell.")
    return None if mask.all() else mask


def _rows(adata: AnnData, cells: CellChoice) -> Array:
    if np.ndim(cells) != 1:
        raise InputError(f"{_FORMS}, in one dimension; got the shape {np.shape(cells)}.")
    chosen = pd.Series(cells)
    known = pd.Series(np.asarray(chosen.dropna())).infer_objects()
    if known.dtype.kind not in "biuf":
        for name in pd.Index(known).difference(adata.obs_names)[:1]:
            raise unknown("cell", name, adata.obs_names)
        return np.flatnonzero(adata.obs_names.isin(known))
    # Row numbers do not repeat, so more than two zeros and ones are a mask.
    if known.dtype.kind == "b" or (len(known) > 2 and known.isin((0, 1)).all()):
        return _masked(adata, chosen.isin([1, True]))
    if known.dtype.kind == "f" or known.duplicated().any():
        raise InputError(
            f"{_FORMS}, and these numbers are fractional or repeat. To choose a cluster, compare "
            "its column with a value."
        )
    try:
        return np.arange(adata.n_obs)[known]
    except IndexError as error:
        raise InputError(f"{_FORMS}: {error}") from None


def _masked(adata: AnnData, mask: pd.Series) -> Array:
    """Return the rows that a mask marks. Its index holds the cells' names or their row numbers."""
    names = pd.RangeIndex(adata.n_obs) if mask.index.dtype.kind in "iu" else adata.obs_names
    if mask.index.equals(names):
        return np.flatnonzero(mask)
    if names is not adata.obs_names and len(mask) != adata.n_obs:
        raise InputError(f"The mask in cells has {len(mask):,} values for {adata.n_obs:,} cells.")
    if not (mask.index.is_unique and names.is_unique):
        raise InputError("The mask in cells has another order than the cells, whose names repeat.")
    if not names.isin(mask.index).all():
        for name in mask.index.difference(names)[:1]:
            raise unknown("cell", name, names)
    return np.flatnonzero(mask.reindex(names, fill_value=False))
