"""An embedding of tissue, whose archetypes are compartments. `docs/methods.md` describes it."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
from pydantic import Field

from paretope.errors import InputError
from paretope.plugins import Context, Embedder, Embedding, Expression, ObsColumn, create
from paretope.toolkit import Array
from paretope.toolkit.counts import eligible_genes
from paretope.toolkit.neighbours import means_within, require_radius
from paretope.toolkit.strata import stratum_means
from paretope.toolkit.tissue import SectionKey
from paretope.toolkit.variable_genes import N_TOP_GENES
from paretope_plugins.embedders.spatial_pca.likeness import (
    Neighbours,
    Sections,
    spatial_axes,
    spatial_genes,
)

_MIN_GENES = 50  # no more than there are components, so that choosing among them gains nothing
_MIN_CELLS = 20
_APART = 0.2  # of the variance; sections that differ by more tend to get archetypes of their own


@dataclass(frozen=True)
class SpatialPca(Embedder):
    """Find compartments: smooth the components of spatially variable genes over the tissue."""

    contract = 1

    radius: Annotated[
        float | None,
        Field(
            gt=0,
            description="Cells up to this distance are averaged, in the units of the positions. "
            "By default the data decide.",
        ),
    ] = None
    section_key: SectionKey = "auto"
    n_top_genes: Annotated[
        int, Field(ge=1, le=10_000, description="At most this many genes go into the PCA.")
    ] = N_TOP_GENES
    batch_key: Annotated[
        ObsColumn | None,
        Field(
            description="Each batch in this column is centred, which suits batches of like tissue."
        ),
    ] = None

    def embed(self, expression: Expression, context: Context) -> Embedding:
        """Return the smoothed components, with those that neighbours share most first."""
        sections, batches = self._sections(expression), self._batches(expression)
        neighbours = Neighbours.of(sections, expression.n_cells)
        plain, methods = self._components(expression, neighbours, context)
        own = np.array(plain.coordinates)
        own -= stratum_means(own, batches).astype(own.dtype)[batches]
        # What parts whole sections is no evidence of compartments within them.
        offsets = stratum_means(own, neighbours.section_of).astype(own.dtype)[neighbours.section_of]
        own -= offsets
        n_cells = neighbours.worth_averaging(own)
        radii = [self.radius or neighbours.radius(each, n_cells) for each in range(len(sections))]
        smooth, mass = own.copy(), np.ones(len(own))
        with context.progress("Smoothing", len(sections)) as advance:
            for (rows, points), radius in zip(sections, radii, strict=True):
                if radius > 0:
                    means = means_within(points, points, own[rows], radius, tapered=True)
                    smooth[rows], mass[rows] = means
                advance()
        axes, table = spatial_axes(own, smooth, neighbours.pairs(n_cells))
        n_signal = int(table["kept"].sum())
        smooth += offsets
        sizes = " to ".join(dict.fromkeys(f"{each:.4g}" for each in (min(radii), max(radii))))
        methods += (
            f" They were smoothed within a radius of {sizes}, and in {n_signal} of "
            f"{len(table)} dimensions neighbours were more alike than by chance."
        )
        methods += f" Each batch in {self.batch_key} was centred." * bool(self.batch_key)
        context.note(methods)
        # Smoothed noise comes in lumps that any half of the cells shares, and would replicate.
        axes = axes[:, : n_signal or None].astype(own.dtype)
        coordinates = smooth @ axes
        if (share := np.sum((offsets @ axes) ** 2) / (np.sum(coordinates**2) or 1)) > _APART:
            context.note(
                f"{share:.0%} of the variance lies between whole sections. If they are of like "
                "tissue, give their column as batch_key."
            )
        return Embedding(
            coordinates,
            range(n_signal),
            variable=plain.variable,
            dimensions=table,
            weights=mass / (mass + np.median(mass)),  # a cell with few neighbours stays noisy
            extra_dims=1,
            eligible=plain.eligible,
            methods=methods,
        )

    def _sections(self, expression: Expression) -> Sections:
        sections = list(expression.annotations.sections(self.section_key).values())
        if n_lost := expression.n_cells - sum(len(rows) for rows, _ in sections):
            raise InputError(f"{n_lost:,} cells have no position or section. Remove those cells.")
        largest = max((points for _, points in sections), key=len)
        if len(largest) < _MIN_CELLS:
            raise InputError(f"No section has {_MIN_CELLS} cells. Is section_key the right column?")
        if self.radius is not None:
            require_radius(largest, self.radius)
        return sections

    def _components(
        self, expression: Expression, neighbours: Neighbours, context: Context
    ) -> tuple[Embedding, str]:
        """Return each cell's own components, and a sentence on how they were made."""
        eligible = expression.of_genes(np.flatnonzero(eligible_genes(expression)))
        genes = eligible.genes[spatial_genes(eligible, neighbours)]
        pca = create(
            Embedder,
            "paretope:depth_free_pca",
            genes=tuple(genes[: self.n_top_genes]) if len(genes) > _MIN_GENES else (),
            n_top_genes=self.n_top_genes,
            n_dims=1,  # this skips its test against noise
        )
        plain = pca.embed(expression, replace(context, quiet=True))
        which = "spatially variable" if len(genes) > _MIN_GENES else "variable"
        n_genes = np.asarray(plain.variable).sum()
        return plain, f"Principal components were computed from {n_genes:,} {which} genes."

    def _batches(self, expression: Expression) -> Array:
        if self.batch_key is None:
            return np.zeros(expression.n_cells, np.intp)
        codes = expression.annotations.column(self.batch_key).factorize()[0]
        if n_lost := np.count_nonzero(codes < 0):
            raise InputError(f"{n_lost:,} cells have no {self.batch_key!r}. Remove or label them.")
        return codes
