"""Millions of cell names, which as Python strings would take some seventy bytes each."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData, settings

from paretope._data.scratch import allocate, release, release_all

MAX_AS_OBJECTS = 4_000_000
_AT_ONCE = 1 << 18


def read_names(stored: Any, label: str | None) -> pd.Index:
    """Return a stored array of text as an index of Arrow strings, which lie in scratch files."""
    import pyarrow as pa

    step, parts, shelf = max((stored.chunks or (0,))[0], _AT_ONCE), [], np.empty(0, np.uint8)
    for start in range(0, stored.shape[0], step):
        part, buffers = pa.array(stored[start : start + step].tolist()).cast(pa.large_string()), []
        for buffer in part.buffers()[1:]:
            size = -(-buffer.size // 64) * 64  # Arrow aligns its buffers
            if size > len(shelf):
                n_left = -(-(stored.shape[0] - start) // step)
                shelf = allocate((2 * size * n_left,), np.uint8, spill=True)
            place, shelf = shelf[: buffer.size], shelf[size:]
            place[:] = np.frombuffer(buffer, np.uint8)
            release(place)
            buffers.append(pa.py_buffer(place))
        parts.append(pa.Array.from_buffers(part.type, len(part), [None, *buffers]))
    text = pd.array(pa.chunked_array(parts), dtype=pd.StringDtype("pyarrow", na_value=np.nan))
    return pd.Index(text, name=label)


def assembled(obs: pd.DataFrame, **elements: Any) -> AnnData:
    """Return an AnnData, without anndata's checks of very many names, which copy them all."""
    if len(obs) <= MAX_AS_OBJECTS:
        return AnnData(obs=obs, **elements)
    obsm, blank = elements.pop("obsm", {}), obs.copy(deep=False)
    blank.index = pd.CategoricalIndex(pd.Categorical.from_codes(np.zeros(len(obs), np.int8), [""]))
    with settings.override(check_uniqueness=False):
        adata = AnnData(obs=blank, **elements)
    adata.obs.index = obs.index
    adata.obsm.update(obsm)
    return adata


def stretches(n_names: int) -> Iterator[slice]:
    """Yield runs of names, and after each hand back the memory that reading it took."""
    for start in range(0, n_names, _AT_ONCE):
        yield slice(start, start + _AT_ONCE)
        release_all()


def same_cells_and_genes(first: AnnData, second: AnnData) -> bool:
    """Say whether two AnnData have the same names on both axes, in the same order."""
    return _same(first.obs_names, second.obs_names) and first.var_names.equals(second.var_names)


def _same(first: pd.Index, second: pd.Index) -> bool:
    runs = stretches(len(first))
    return len(first) == len(second) and all(first[run].equals(second[run]) for run in runs)
