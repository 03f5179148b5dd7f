"""How archetypes are laid out in tissue."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd
from anndata import AnnData
from pydantic import Field
from scipy import sparse

from paretope.errors import InputError, PluginError, install_command
from paretope.plugins import Characterizer, Context, Findings, Projection, Subject
from paretope.toolkit import Array
from paretope.toolkit.profiles import tidy
from paretope.toolkit.quiet import quietly
from paretope.toolkit.stats import adjust, skewed_p_value
from paretope.toolkit.tissue import SectionKey

_MIN_CELLS = 20


@dataclass(frozen=True)
class SpatialStructure(Characterizer):
    """Measure each archetype's Moran's I, and which archetypes are neighbours, in each section."""

    contract = 1
    supports = ("projections",)
    requires = {"squidpy": install_command("spatial")}  # noqa: RUF012
    doi = "10.1038/s41592-021-01358-2"

    section_key: SectionKey = "auto"
    n_neighbors: Annotated[
        int,
        Field(
            ge=1,
            le=100,
            description="Each cell or spot is compared with this many nearest neighbours.",
        ),
    ] = 6

    def characterize(self, subject: Subject | Projection, context: Context) -> Findings:
        """Return Moran's I with each section as a feature, and the pairs as `neighbours`."""
        tables, pairs, sections = [], [], subject.sections(self.section_key)
        with context.progress("Sections", len(sections)) as advance:
            for name, (rows, points) in sections.items():
                if len(rows) < max(_MIN_CELLS, 3 * self.n_neighbors):
                    context.note(f"The section {name} has only {len(rows)} cells, and is left out.")
                    continue
                values = np.asarray(subject.usage[rows], np.float64)
                graph, moran = _moran(points, values, self.n_neighbors)
                tables.append(
                    tidy(subject.names, pd.Index([name]), **moran, n_cells=np.array(len(rows)))
                )
                counts = _join_counts(graph, values.argmax(axis=1), len(subject.names))
                table = tidy(subject.names, pd.Index(subject.names), **counts)
                pairs.append(table.rename(columns={"feature": "receiver"}).assign(section=name))
                advance()
        if not tables:
            raise InputError(f"No section has {_MIN_CELLS} cells and three for each neighbour.")
        table = pd.concat(tables, ignore_index=True)
        table.insert(4, "p_adjusted", adjust(table["p_value"].to_numpy()))
        return Findings(table, {"neighbours": pd.concat(pairs, ignore_index=True)})


def _moran(points: Array, values: Array, n: int) -> tuple[sparse.csr_array, dict[str, Array]]:
    """Return the graph, with each edge counted both ways, and Moran's I as K × 1 columns."""
    with quietly():  # squidpy's imports warn of their docstrings
        import squidpy

        if not hasattr(squidpy.gr, "spatial_neighbors_knn"):
            raise PluginError(
                f"This squidpy is too old. Upgrade it with: {install_command('spatial')}"
            )
        section = AnnData(shape=(len(points), 0), obsm={"spatial": points, "values": values})
        squidpy.gr.spatial_neighbors_knn(section, n_neighs=n)
        found = squidpy.gr.spatial_autocorr(
            section, attr="obsm", layer="values", corr_method=None, copy=True
        ).sort_index()
    graph = sparse.csr_array(section.obsp["spatial_connectivities"], dtype=np.float64)
    graph = graph + graph.T
    moran = np.where(np.ptp(values, axis=0) > 0, found["I"], np.nan)
    z = (moran + 1 / (len(values) - 1)) / np.sqrt(found["var_norm"].to_numpy())
    # An archetype that few cells use gives I a long tail, in which the normal p-value is too low.
    centred = values - values.mean(axis=0)
    lean = np.mean(centred**3, axis=0) ** 2 / np.maximum(np.mean(centred**2, axis=0) ** 3, 1e-300)
    cubes, triangles = np.sum(graph.data**3) / 2, (graph @ graph).multiply(graph).sum()
    skew = (lean * cubes + triangles) / (np.sum(graph.data**2) / 2) ** 1.5
    columns = {"score": moran, "p_value": skewed_p_value(z, skew), "z": z}
    return graph, {name: column[:, None] for name, column in columns.items()}


def _join_counts(graph: sparse.csr_array, labels: Array, k: int) -> dict[str, Array]:
    """Return K × K edges between dominant archetypes, against their exact moments when shuffled.

    These are Cliff and Ord's formulas, which squidpy's permutations approach.
    """
    members = sparse.eye_array(k, format="csr")[labels]
    edges = (members.T @ graph @ members).toarray() / (1 + np.eye(k))
    total, squares = graph.sum() / 2, np.sum(graph.data**2) / 2
    sharing = (
        np.sum(graph.sum(axis=1) ** 2) - 2 * squares
    )  # ordered pairs of edges with one end alike
    apart = total**2 - squares - sharing
    sizes = np.bincount(labels, minlength=k).astype(float)

    def falling(n: Array | float, order: int) -> Array:
        return np.subtract.outer(n, np.arange(order)).prod(axis=-1)

    def chance(first: int, second: int) -> Array:
        """That so many given cells have the one archetype, and so many the other."""
        ways = np.outer(falling(sizes, first), falling(sizes, second))
        np.fill_diagonal(ways, falling(sizes, first + second))
        return ways / falling(float(len(labels)), first + second)

    orders = 2 - np.eye(k)
    expected = total * orders * chance(1, 1)
    square = squares * orders * chance(1, 1) + apart * orders**2 * chance(2, 2)
    square += sharing * (chance(1, 2) + chance(2, 1)) * orders / 2
    variance = square - expected**2
    z = (edges - expected) / np.sqrt(np.where(variance > 1e-9, variance, np.nan))
    return {"score": z, "n_edges": edges, "expected": expected}
