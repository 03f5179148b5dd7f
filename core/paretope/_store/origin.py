"""What a reader or writer knew and the matrix does not tell, such as where the images are."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from anndata import AnnData

from paretope._store.entries import read_entry, to_record, versioned
from paretope.errors import InputError

KEY = "paretope_origin"
RAW = "raw.X"  # stands for that matrix wherever a layer is named


def read_origin(adata: AnnData) -> dict[str, Any]:
    """Return the recorded facts, or none."""
    return json.loads(read_entry(adata, KEY).get("record", "{}"))


def table_path(adata: AnnData, store: Path) -> Path:
    """Return where `adata` lies in a store: at its table, if that is a SpatialData store."""
    table = read_origin(adata).get("table")
    return store / "tables" / table if table is not None and (store / "tables").is_dir() else store


def stored_matrix(adata: AnnData, layer: str | None) -> Any:
    """Return `X`, `raw.X` or a layer as it is stored, or None if it is absent."""
    if layer == RAW:
        return None if adata.raw is None else adata.raw.X
    with suppress(KeyError):  # anndata's backed mode expects every file to have an X
        return adata.X if layer is None else adata.layers.get(layer)
    return None


def require_found(adata: AnnData, layer: str | None) -> None:
    """Say why `X` or a layer is absent, if it was left in an input that `read` could not use."""
    matrix = stored_matrix(adata, layer)
    name = {None: "X", RAW: "raw"}.get(layer, f"layers/{layer}")
    if matrix is None and (facts := read_origin(adata).get("left_out", {}).get(name)):
        raise InputError(
            f"This step needs {name}, which was left out of these results. It was in "
            f"{facts['path']}{facts.get('missing', ', where paretope.read looks for it')}."
        )


def write_origin(adata: AnnData, **facts: Any) -> None:
    """Add facts to those recorded."""
    adata.uns[KEY] = with_facts(adata, **facts)


def with_facts(adata: AnnData, **facts: Any) -> dict[str, Any]:
    """Return the entry of the recorded facts, with further ones."""
    return versioned({"role": "origin", "record": to_record(**read_origin(adata) | facts)})
