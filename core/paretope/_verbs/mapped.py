"""A mapper's result as characterizers see it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NoReturn

import numpy as np

from paretope._data.annotations import Annotations
from paretope._data.cells import Cells
from paretope._data.expression import Expression
from paretope._fitting.placing import nearest_mixture
from paretope._store.annotating import annotations_of
from paretope._store.candidates import X
from paretope._store.embeddings import Embedded
from paretope._store.entries import MATRIX
from paretope._store.expression import read_counts, read_expression
from paretope._store.lineage import Lineage
from paretope._store.matrices import locate
from paretope._store.placements import Placement
from paretope._store.tables import reusable
from paretope._types import Array
from paretope.errors import InputError
from paretope.plugins import Characterizer, Context, Findings, Projection, Subject
from paretope.plugins._registry import provenance


def explained_rows(placed: Placement, rows: Array, context: Context) -> Array:
    """Leave out the cells that the reference cannot explain, whose usages mean nothing."""
    kept = rows[~placed.unexplained[rows]]
    if len(kept) < min(len(rows), 2):
        raise InputError(
            f"The reference explains {len(kept)} of these {len(rows):,} cells, so there is nothing "
            "to describe. Map them onto a reference of their own tissue."
        )
    if len(kept) < len(rows):
        context.note(f"Left out {len(rows) - len(kept):,} cells that the reference cannot explain.")
    return kept


def mapped_subject(
    lineage: Lineage, placed: Placement, rows: Array, context: Context
) -> Projection:
    """Return the cells in `rows`, in the space whose corners are the archetypes."""
    annotations, values = annotations_of(lineage.adata, context, rows), placed.values[rows]
    stored = _StoredProjection(lineage, placed, rows, annotations, context)
    corners = np.eye(placed.n_archetypes)
    return Projection(placed.names, values, annotations, corners, Cells(values), None, stored)


@dataclass(frozen=True)
class _StoredProjection:
    lineage: Lineage
    placed: Placement
    rows: Array
    annotations: Annotations
    context: Context

    def expression(self) -> Expression:
        return self._read(partial(read_expression, all_rows=True), None)

    def counts(self, layer: str | None) -> Expression:
        return self._read(read_counts, layer)

    def findings(self, plugin: Characterizer) -> Findings | None:
        made_by, read = provenance(plugin), self.annotations.read
        return reusable(self.lineage, self.placed, len(self.rows), made_by, read)

    def basis(self) -> NoReturn:
        raise InputError(
            f"This step needs a fit and its embedding, and {self.placed.key!r} holds a mapper's "
            "result. Run it on the reference's own cells."
        )

    def sample(self, subject: Subject) -> NoReturn:
        self.basis()

    def network(self) -> None:
        return None

    def encoder(self) -> None:
        return None

    def placer(self) -> Callable[[Array], Array]:
        return partial(nearest_mixture, np.eye(self.placed.n_archetypes))

    def _read(self, reader: Callable[..., Expression], layer: str | None) -> Expression:
        adata, record = self.lineage.adata, self.placed.record
        self.annotations.read.update(["genes", *[f"layers/{layer}"] * bool(layer)])
        if layer is None and "matrix" in record:  # which the result is already tied to
            layer = locate(adata, record["matrix"], self.placed.key + MATRIX)[0] or X
        found = reader(adata, self.context, Embedded.find(adata), layer)
        return replace(found.subset(self.rows), annotations=self.annotations)
