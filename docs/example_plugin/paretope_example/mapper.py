"""An example mapper."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from paretope.plugins import Context, Expression, Mapped, Mapper, Subject, create
from paretope.toolkit.neighbours import neighbourhood_means


@dataclass(frozen=True)
class Smoothed(Mapper):
    """Map each cell to usages, and average those over its neighbours in the section."""

    contract = 1
    returns = "usages"

    n_neighbors: Annotated[int, Field(ge=1, description="This many cells are averaged.")] = 6

    def map(self, reference: Subject, target: Expression, context: Context) -> Mapped:
        """Return the averages, and as a confidence how much of its own usages a cell keeps."""
        own = create(Mapper, "paretope:simplex").map(reference, target, context)
        usage, placed = own.copy(), ~np.isnan(own[:, 0])
        sections = {} if target.annotations.spatial is None else target.annotations.sections()
        for rows, points in sections.values():
            if (known := placed[rows]).any():
                members, values = points[known], own[rows[known]]
                usage[rows] = neighbourhood_means(points, members, values, self.n_neighbors)
        return Mapped(usage, {"confidence": np.minimum(own, usage).sum(axis=1)})
