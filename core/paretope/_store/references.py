"""A reference as a small AnnData, whose rows are the archetypes. `docs/format.md` describes it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from paretope._store.entries import (
    pack_state,
    pack_table,
    read_record,
    to_record,
    unpack_state,
    unpack_table,
    with_archetypes,
)
from paretope._types import Array
from paretope.errors import InputError

REFERENCE_VERSION = 1
_KEY = "paretope_reference"
_SPELLING = "spelling_"


class Saved(NamedTuple):
    """The fields of a `Reference`, and the arrays that its optimizer encodes cells with."""

    names: tuple[str, ...]
    profiles: pd.DataFrame
    spellings: list[pd.Index]
    programs: pd.DataFrame | None
    markers: pd.DataFrame
    verdicts: pd.DataFrame | None
    record: dict[str, Any]
    state: Mapping[str, Array]
    network: Mapping[str, Array] | None


def is_reference(adata: AnnData) -> bool:
    """Say whether an AnnData is a saved reference, and not cells.

    Args:
        adata: What `paretope.read` returned.

    Returns:
        True if its rows are archetypes.

    Example:
        >>> import paretope as pt
        >>> pt.is_reference(pt.testing.planted())
        False
    """
    return _KEY in adata.uns


def pack_reference(saved: Saved) -> AnnData:
    """Return the AnnData to be written."""
    genes, *others = saved.spellings
    var = pd.DataFrame({f"{_SPELLING}{n}": list(each) for n, each in enumerate(others)}, genes)
    entry: dict[str, Any] = {
        "version": REFERENCE_VERSION,
        "record": to_record(**saved.record),
        "markers": pack_table(saved.markers),
        "state": pack_state(saved.state),
    }
    if saved.verdicts is not None:
        entry["verdicts"] = pack_table(saved.verdicts)
    if saved.network is not None:
        entry["network"] = {"state": pack_state(saved.network)}
    layers = {} if saved.programs is None else {"programs": saved.programs.to_numpy(np.float32)}
    obs = pd.DataFrame(index=pd.Index(saved.names, dtype=object, name="archetype"))
    profiles = saved.profiles.reindex(columns=genes).to_numpy()
    return AnnData(profiles, obs, var, {_KEY: entry}, layers=layers)


def unpack_reference(adata: AnnData) -> Saved:
    """Undo `pack_reference`."""
    entry, names = adata.uns[_KEY], tuple(adata.obs_names)
    if entry["version"] > REFERENCE_VERSION:
        raise InputError(
            f"The reference has format version {entry['version']}, and this paretope reads up to "
            f"{REFERENCE_VERSION}. Upgrade paretope."
        )
    record, adata = read_record(entry), adata.to_memory()
    if list(adata.shape) != record["shape"]:
        raise InputError("Archetypes or genes were taken out of the reference. Use it whole.")
    genes = pd.Index(adata.var_names, dtype=object)
    others = [pd.Index(adata.var[n], dtype=object) for n in adata.var if n.startswith(_SPELLING)]

    def table(name: str) -> pd.DataFrame:
        return with_archetypes(unpack_table(entry[name]), names)

    def by_gene(values: Any) -> pd.DataFrame:
        return pd.DataFrame(np.asarray(values, np.float64), list(names), genes)

    return Saved(
        names,
        by_gene(adata.X),
        [genes, *others],
        by_gene(adata.layers["programs"]) if "programs" in adata.layers else None,
        table("markers"),
        table("verdicts") if "verdicts" in entry else None,
        record,
        unpack_state(entry),
        unpack_state(entry["network"]) if "network" in entry else None,
    )
