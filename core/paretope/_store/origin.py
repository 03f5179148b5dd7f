"""What a reader or writer knew and the matrix does not tell, such as where the images are."""

import json
from pathlib import Path
from typing import Any

from anndata import AnnData

from paretope._store.entries import read_entry, to_record, write_entry

KEY = "paretope_origin"


def read_origin(adata: AnnData) -> dict[str, Any]:
    """Return the recorded facts, or none."""
    return json.loads(read_entry(adata, KEY).get("record", "{}"))


def table_path(adata: AnnData, store: Path) -> Path:
    """Return where `adata` lies in a store: at its table, if that is a SpatialData store."""
    table = read_origin(adata).get("table")
    return store / "tables" / table if table is not None and (store / "tables").is_dir() else store


def write_origin(adata: AnnData, **facts: Any) -> None:
    """Add facts to those recorded."""
    write_entry(adata, KEY, {"role": "origin", "record": to_record(**read_origin(adata) | facts)})
