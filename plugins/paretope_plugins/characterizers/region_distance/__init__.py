"""Usage against the distance from a region of the tissue."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse
from scipy.spatial import KDTree

from paretope.errors import InputError, unknown
from paretope.plugins import Characterizer, Context, Findings, ObsColumn, Subject
from paretope.toolkit import Array
from paretope.toolkit.profiles import tidy
from paretope.toolkit.stats import adjust
from paretope.toolkit.threads import N_THREADS
from paretope.toolkit.tissue import SectionKey
from paretope_plugins.characterizers.region_distance.trend import trend

_MIN_CELLS = 24


@dataclass(frozen=True)
class RegionDistance(Characterizer):
    """Test in each section whether an archetype's usage rises or falls towards a region."""

    contract = 1
    supports = ("projections",)

    region: Annotated[
        ObsColumn,
        Field(description="This column of obs marks the region, by True or by a label."),
    ]
    label: Annotated[
        str | int | None,
        Field(description="The region's cells have this value, unless the column is a mask."),
    ] = None
    max_distance: Annotated[
        float | None,
        Field(gt=0, description="Cells beyond this are left out. It is in the positions' units."),
    ] = None
    n_bins: Annotated[
        int, Field(ge=2, le=100, description="The curves have this many steps of distance.")
    ] = 10
    section_key: SectionKey = "auto"

    @classmethod
    def example_parameters(cls, adata: Any) -> dict[str, Any]:
        """Take one donor's cells as the region."""
        return {"region": "donor", "label": "d0", "section_key": None}

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return the tests with each section as a feature, and the mean usages as `curves`."""
        inside, sections = self._inside(subject), subject.sections(self.section_key)
        distance, tables, shown = np.full(len(inside), np.nan), [], {}
        with context.progress("Sections", len(sections)) as advance:
            for name, (rows, points) in sections.items():
                if inside[rows].any():
                    tree = KDTree(points[inside[rows]], balanced_tree=False)
                    distance[rows] = tree.query(points, workers=N_THREADS)[0]
                near = distance[rows] <= (self.max_distance or np.inf)
                if (around := near & ~inside[rows]).sum() < _MIN_CELLS:
                    context.note(
                        f"The section {name} is left out, as it lacks the region or {_MIN_CELLS} "
                        "cells around it."
                    )
                else:
                    own, shown[name] = rows[around], rows[near]
                    r, p_value = trend(points[around], distance[own], subject.usage[own])
                    columns = {"score": r[:, None], "p_value": p_value[:, None]}
                    columns["n_cells"] = np.array(len(own))
                    tables.append(tidy(subject.names, pd.Index([name]), **columns))
                advance()
        if not tables:
            raise InputError(
                f"No section has {_MIN_CELLS} cells outside the region"
                f"{' and within max_distance of it' * bool(self.max_distance)}."
            )
        table = pd.concat(tables, ignore_index=True)
        table.insert(4, "p_adjusted", adjust(table["p_value"].to_numpy()))
        curves = self._curves(subject, shown, distance, inside)
        return Findings(table, {"curves": curves}, per_cell={"distance": distance})

    def _inside(self, subject: Subject) -> Array:
        column = subject.column(self.region)
        values = pd.Index(column.dropna().unique())
        if self.label is None:
            if not set(values.astype(str)) <= {"True", "False", "0", "1", "0.0", "1.0"}:
                raise InputError(
                    f"{self.region!r} is not a mask of True and False, so the region needs a "
                    f"label, such as label={str(values[0])!r}."
                )
            chosen = values[values.astype(str).isin(["True", "1", "1.0"])]
        else:  # forms and the command line give any label as text
            chosen = values[values.astype(str).isin([str(self.label), f"{self.label}.0"])]
            if chosen.empty:
                raise unknown("label", self.label, values.astype(str))
        if chosen.empty:
            raise InputError(f"The mask {self.region!r} marks none of these cells.")
        return column.isin(chosen).to_numpy()

    def _curves(
        self, subject: Subject, shown: dict[str, Array], distance: Array, inside: Array
    ) -> pd.DataFrame:
        """Return the mean usages inside, and in steps of distance that all sections share."""
        outside = np.concatenate([distance[rows[~inside[rows]]] for rows in shown.values()])
        edges, tables = np.quantile(outside, np.arange(1, self.n_bins) / self.n_bins), []
        for name, rows in shown.items():
            steps = np.where(inside[rows], -1, np.searchsorted(edges, distance[rows]))
            _, steps, sizes = np.unique(steps, return_inverse=True, return_counts=True)
            means = sparse.csr_array((1 / sizes[steps], (steps, np.arange(len(rows)))))
            columns = {"mean": (means @ subject.usage[rows]).T, "n_cells": sizes}
            table = tidy(subject.names, pd.Index(means @ distance[rows]), **columns)
            tables.append(table.rename(columns={"feature": "distance"}).assign(section=name))
        return pd.concat(tables, ignore_index=True).astype({"distance": float})
