"""Signals between archetypes whose cells are neighbours. `docs/methods.md` describes the test."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Annotated, Any

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import sparse, special

from paretope.errors import InputError
from paretope.plugins import (
    Characterizer,
    Context,
    Expression,
    ExpressionBlock,
    Findings,
    Subject,
)
from paretope.toolkit import Array
from paretope.toolkit.neighbours import nearest_others
from paretope.toolkit.stats import adjust
from paretope.toolkit.tissue import SectionKey, tiles
from paretope_plugins.characterizers.crosstalk.pairs import (
    Encoding,
    Resource,
    planted_pairs,
    read_pairs,
)

_MAX_TILES, _MIN_TILE = 32, 24  # tiles in a section, and cells in a tile
_MIN_TILES = 4  # that hold both partners, for a test

Levels = Callable[[ExpressionBlock], sparse.csr_array]


@dataclass(frozen=True)
class SpatialCrosstalk(Characterizer):
    """Test whether an archetype's cells with a ligand lie beside another's with its receptor."""

    contract = 1

    resource: Resource = "consensus"
    section_key: SectionKey = "auto"
    n_neighbors: Annotated[
        int, Field(ge=1, le=100, description="A cell signals to this many nearest neighbours.")
    ] = 6
    min_fold: Annotated[
        float,
        Field(
            ge=0,
            description="A ligand or receptor counts for an archetype if it is so many times as "
            "high in its cells as in the others.",
        ),
    ] = 1.5
    min_fraction: Annotated[
        float, Field(gt=0, le=1, description="It must also be seen in this share of those cells.")
    ] = 0.05
    encoding: Encoding = None

    @classmethod
    def example_parameters(cls, adata: Any) -> dict[str, Any]:
        """Pair the planted markers with each other."""
        return {"resource": planted_pairs(adata)}

    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return a row for each pair, sender and receiver, with the sender as `archetype`."""
        if len(subject.names) < 2:
            raise InputError("spatial_crosstalk needs at least 2 archetypes.")
        sections = subject.sections(self.section_key).values()
        pairs, subunits = read_pairs(
            self.resource, self.encoding, subject.expression.spellings, context
        )
        partners, genes, levels = _partners(subject.expression, subunits)
        dominant = np.argmax(subject.usage, axis=1)
        sizes = np.bincount(dominant, minlength=len(subject.names))
        # A role is one partner in the cells of one archetype.
        owners, columns = np.nonzero(self._has_role(genes, levels, dominant, sizes))
        roles = pd.DataFrame({"partner": partners[columns], "owner": owners}).reset_index()
        is_owner = sparse.eye_array(len(sizes), dtype=np.float32, format="csr")[:, owners]
        played = genes.stack(lambda b, own: levels(b)[:, columns].multiply(is_owner[own]), dominant)
        tests = pairs.merge(roles.set_axis(["sent", "ligand", "archetype"], axis=1)).merge(
            roles.set_axis(["received", "receptor", "receiver"], axis=1)
        )
        if tests.empty:
            context.note(
                "No pair has a ligand and a receptor that are each high in an archetype. Lower "
                "min_fold or min_fraction to test more."
            )
        sent, received = tests["sent"].to_numpy(), tests["received"].to_numpy()
        signal, sums = np.zeros(len(tests)), []
        with context.progress("Sections", len(sections)) as advance:
            for rows, points in sections:
                if len(rows) > self.n_neighbors:
                    own, graph = played[rows], _graph(points, self.n_neighbors)
                    for tile in tiles(points, _MAX_TILES, _MIN_TILE):
                        context.check()
                        near = graph[tile]
                        signal += _paired(own[tile], near @ own, sent, received)
                        sums.append(_in_tile(own[tile], near[:, tile], sent, received))
                advance()
        if not sums:
            raise InputError(f"No section has more than n_neighbors = {self.n_neighbors} cells.")
        seen, expected = np.stack(sums, axis=1)
        names, p_value = np.array(subject.names, object), _p_value(seen, expected)
        with np.errstate(divide="ignore", invalid="ignore"):
            enrichment = seen.sum(axis=0) / expected.sum(axis=0)
        table = pd.DataFrame(
            {
                "archetype": names[tests["archetype"]],
                "feature": tests["ligand"] + " → " + tests["receptor"],
                "score": np.sqrt(signal / sizes[tests["archetype"]]),
                "p_value": p_value,
                "p_adjusted": adjust(p_value),
                "ligand": tests["ligand"],
                "receptor": tests["receptor"],
                "receiver": names[tests["receiver"]],
                "enrichment": enrichment,
            }
        )
        return Findings(table.sort_values(["p_value", "score"], ascending=[True, False]))

    def _has_role(self, genes: Expression, levels: Levels, dominant: Array, sizes: Array) -> Array:
        """Return archetypes × partners: whether the partner is high in that archetype's cells."""
        k, sizes = len(sizes), sizes[:, None]

        def visit(block: ExpressionBlock, own: Array) -> Array:
            values = levels(block)
            places = own.repeat(np.diff(values.indptr)) * values.shape[1] + values.indices
            sums = (np.bincount(places, each, k * values.shape[1]) for each in (values.data, None))
            return np.reshape(list(sums), (2, k, -1))

        sums, seen = genes.sum(visit, dominant)
        rest = (sums.sum(axis=0) - sums) / (sizes.sum() - sizes).clip(min=1)
        return (sums > self.min_fold * rest * sizes) & (seen >= self.min_fraction * sizes)


def _partners(expression: Expression, subunits: pd.Series) -> tuple[Array, Expression, Levels]:
    """Return the measured partners, their genes, and the way to each one's lowest subunit."""
    if expression.values not in ("counts", "log"):
        raise InputError(f"spatial_crosstalk needs counts or log values, not {expression.values}.")
    whole = subunits[subunits.groupby(level=0).transform("min") >= 0]
    if whole.empty:
        raise InputError("No ligand or receptor of the resource has all its subunits in the data.")
    genes, columns = np.unique(whole, return_inverse=True)
    # Partners × subunits, in which a smaller complex repeats its last.
    table = pd.Series(columns, [whole.index, whole.groupby(level=0).cumcount()]).unstack()
    ranks = table.ffill(axis=1).to_numpy(int).T

    def levels(block: ExpressionBlock) -> sparse.csr_array:
        values = block.linear
        lowest = reduce(sparse.csr_array.minimum, (values[:, each] for each in ranks))
        lowest.eliminate_zeros()
        return lowest

    return table.index.to_numpy(), expression.of_genes(genes), levels


def _graph(points: Array, n: int) -> sparse.csr_array:
    """Return the matrix that averages each cell's nearest neighbours."""
    nearest = nearest_others(points, np.arange(len(points)), n)[1].ravel()
    parts = np.full(len(nearest), 1 / n), nearest, np.arange(0, len(nearest) + 1, n)
    return sparse.csr_array(parts, (len(points),) * 2)


def _paired(left: sparse.csr_array, right: sparse.csr_array, sent: Array, received: Array) -> Array:
    return left[:, sent].multiply(right[:, received]).sum(axis=0, dtype=np.float64)


def _in_tile(own: sparse.csr_array, graph: sparse.csr_array, sent: Array, received: Array) -> Array:
    """Return the signal along a tile's own edges, and its mean if the tile's cells are shuffled."""
    n, totals = own.shape[0], own.sum(axis=0, dtype=np.float64)
    apart = totals[sent] * totals[received] - _paired(own, own, sent, received)
    return np.array([_paired(own, graph @ own, sent, received), apart * graph.sum() / n / (n - 1)])


def _p_value(seen: Array, expected: Array) -> Array:
    """Test the excess of signal, with the tiles that hold both partners as the replicates."""
    held = expected > 1e-6 * expected.max(axis=0)
    excess, n = np.ma.array(seen - expected, mask=~held), held.sum(axis=0)
    t = (excess.mean(axis=0) / excess.std(axis=0, ddof=1) * np.sqrt(n)).filled(np.nan)
    return np.where(n >= _MIN_TILES, special.stdtr(n - 1, -t), np.nan)
