"""Where in an AnnData the parts of a result lie."""

from typing import Any

from anndata import AnnData

from paretope._store.embeddings import ROLE, Embedded
from paretope._store.entries import (
    DOMINANT,
    FINGERPRINT,
    MATRIX,
    NICHE,
    SUPPORT,
    keys_with_role,
    own_columns,
)

Place = tuple[str, str]  # such as ("obsm", "X_pca")


def holds(adata: AnnData, place: Place) -> bool:
    """Say whether `adata` has an element in this place."""
    return place[1] in getattr(adata, place[0])


def places_of(adata: AnnData, key: str, role: str) -> list[Place]:
    """List the parts of a result that lie outside `uns`."""
    if role == ROLE:
        places = Embedded.under(adata, key).places
    elif role == "fit":
        places = [("obsm", key + end) for end in ("", SUPPORT, FINGERPRINT, MATRIX, NICHE)]
        places += [("obs", key + DOMINANT), ("varm", key)]
    else:
        places = [("obsm", key), ("obsm", key + MATRIX)]
    return [place for place in places if holds(adata, place)]


def columns_of(adata: AnnData, entry: dict[str, Any]) -> list[Place]:
    """List the columns in which a result and its findings keep values for each cell."""
    return [("obs", name) for name in own_columns(entry) if name in adata.obs]


def results_in(adata: AnnData) -> dict[Place, Any]:
    """Return every part of the embeddings, fits and mapped results."""
    places: list[Place] = []
    for key in keys_with_role(adata, ROLE, "fit", "projection"):
        entry = adata.uns[key]
        places += [("uns", key), *places_of(adata, key, entry["role"]), *columns_of(adata, entry)]
    return {(part, name): getattr(adata, part)[name] for part, name in places}
