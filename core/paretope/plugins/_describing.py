"""The contracts that use a fit: characterizer and mapper."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from paretope._data.annotations import Annotations, Sections
from paretope._data.cells import Cells
from paretope._data.expression import Expression, ExpressionBlock
from paretope._types import Array
from paretope.plugins._base import Plugin
from paretope.plugins._basis import Basis
from paretope.plugins._context import Context

if TYPE_CHECKING:
    import pandas as pd

_ENOUGH_GENES = 0.95  # of a network's; a missing one reads as a zero


class Network(NamedTuple):
    """A stored model's ways from counts to usages and back, with archetypes in the fit's order."""

    genes: "pd.Index"
    """The counts have these genes as their columns."""
    encode: Callable[["sparse.csr_array"], Array]
    """This turns cells × genes counts into cells × K usages."""
    decode: Callable[[Array], Array]
    """This turns cells × K usages into each gene's expected share of each cell."""
    restricted: Callable[[Array], Callable[["sparse.csr_array"], Array] | None]
    """Given a mask of the genes that were measured, this returns an `encode` for them, or None."""

    def usage(self, expression: Expression, genes: "pd.Index") -> Array | None:
        """Encode other cells, whose columns are these `genes`, or return None if it cannot."""
        places, shape = self.genes.get_indexer(genes), (len(genes), len(self.genes))
        known = np.flatnonzero(places >= 0)
        encode = self.restricted(np.isin(np.arange(shape[1]), places))
        if encode is None and expression.whole and len(known) >= _ENOUGH_GENES * shape[1]:
            encode = self.encode
        if encode is None or expression.values != "counts":
            return None

        def visit(block: ExpressionBlock) -> Array:
            raw = block.raw
            arrays = raw.data, places[known].astype(np.int32)[raw.indices], raw.indptr
            return encode(sparse.csr_array(arrays, (raw.shape[0], shape[1])))

        return expression.of_genes(known).stack(visit)


class Encoder(NamedTuple):
    """An embedder's own way from expression to the dimensions that were fitted."""

    genes: "pd.Index"
    """A block must hold these genes, in this order."""
    depth: float | None
    """Each cell's counts were scaled to this total, if the embedder read counts."""
    place: Callable[[ExpressionBlock], Array]
    """This turns a block of those genes into the cells' coordinates."""


@dataclass(frozen=True)
class _Placed:
    """Cells with a value for each archetype."""

    names: tuple[str, ...]
    """These are the archetypes' names."""
    usage: Array
    """These are the usages as cells × K, or for some mappers scores."""
    annotations: Annotations
    """This gives the cells' samples, positions, graphs and other columns."""

    @property
    def obs(self) -> "pd.DataFrame":
        """The user's annotations, without paretope's own columns."""
        return self.annotations.obs

    def column(self, name: str) -> "pd.Series":
        """Return a column of `obs`. The findings then go out of date when that column changes."""
        return self.annotations.column(name)

    def sections(self, section_key: str | None = "auto") -> Sections:
        """Return each section's rows and coordinates, given their column, None or `auto`."""
        return self.annotations.sections(section_key)


class _Stored(Protocol):
    """The parts of a stored fit that are read only when a plugin asks."""

    def expression(self) -> Expression: ...

    def counts(self, layer: str | None) -> Expression: ...

    def basis(self) -> Basis: ...

    def sample(self, subject: "Subject") -> "Subject": ...

    def network(self) -> Network | None: ...

    def encoder(self) -> Encoder | None: ...

    def placer(self) -> Callable[[Array], Array]: ...

    def findings(self, plugin: "Characterizer") -> "Findings | None": ...


@dataclass(frozen=True)
class Subject(_Placed):
    """A fit together with its cells. Every per-cell value covers the same cells, in one order."""

    positions: Array
    """These are the archetypes, as K × D."""
    cells: Cells
    """These are the cells, in the dimensions that were fitted."""
    programs: Array | None
    """These are the K × genes shares of each archetype's counts, if the optimizer gave them."""
    _stored: _Stored

    @cached_property
    def expression(self) -> Expression:
        """The cells' genes, or their traits."""
        return self._stored.expression()

    def counts(self, layer: str | None = None) -> Expression:
        """Return the raw counts in a layer, or for None in `X`. Other values are refused."""
        return self._stored.counts(layer)

    @cached_property
    def basis(self) -> Basis:
        """The cells in their whole embedding, which does not depend on the number of archetypes."""
        return self._stored.basis()

    @cached_property
    def sample(self) -> "Subject":
        """The same fit with only the cells of `basis.sample`."""
        return self._stored.sample(self)

    @cached_property
    def network(self) -> Network | None:
        """The optimizer's own encoder and decoder of counts, if it has them."""
        return self._stored.network()

    @cached_property
    def encoder(self) -> Encoder | None:
        """The embedder's own way to place new cells, if its map is not linear."""
        return self._stored.encoder()

    @cached_property
    def place(self) -> Callable[[Array], Array]:
        """The function from new cells' coordinates to their usages, as this fit gives them."""
        return self._stored.placer()

    def findings(self, plugin: "Characterizer", context: Context) -> "Findings":
        """Return another characterizer's findings: those that are stored, or else new ones."""
        return self._stored.findings(plugin) or plugin.characterize(self, context)


@dataclass(frozen=True)
class Published:
    """Archetypes known only by their profiles. Plugins that support `profiles` may get these."""

    names: tuple[str, ...]
    """These are the archetypes' names."""
    profiles: "pd.DataFrame"
    """These are the scores, as archetypes × genes."""


@dataclass(frozen=True, repr=False)
class Reference(Published):
    """A fit without its cells. Plugins that support `profiles` or `references` may get one."""

    spellings: list["pd.Index"]
    """These are the ways to name the genes, such as by identifier and by symbol."""
    programs: "pd.DataFrame | None"
    """These are the archetypes × genes shares of the counts, unless the values were scaled."""
    markers: "pd.DataFrame"
    """These are the leading rows of each archetype's marker test."""
    verdicts: "pd.DataFrame | None"
    """This gives each archetype's verdict, with its evidence."""
    record: Mapping[str, Any]
    """This says how the fit was made, and which mapper `state` is for."""
    state: Mapping[str, Array]
    """This is what `Mapper.learn` returned."""
    _network: Callable[[], Network | None]

    @cached_property
    def network(self) -> Network | None:
        """The optimizer's own encoder and decoder of counts, if it has them."""
        return self._network()

    def __repr__(self) -> str:
        genes, cells = len(self.spellings[0]), self.record["n_cells"]
        return f"Reference of {', '.join(self.names)} in {genes:,} genes, from {cells:,} cells"


@dataclass(frozen=True)
class Projection(Subject):
    """Cells that a mapper placed. Their coordinates are their values for the archetypes.

    Every characterizer may get usages in this way. Scores go to those that support `projections`.
    """


@dataclass(frozen=True)
class Findings:
    """What a characterizer returns.

    Example:
        >>> table = pd.DataFrame({"archetype": "A1", "feature": ["Alb", "Glul"], "score": [1, 3]})
        >>> pt.Findings(table).top(1)["feature"].tolist()
        ['Glul']
    """

    table: "pd.DataFrame"
    """This has `archetype`, `feature` and `score`, and after a test `p_value` and `p_adjusted`."""
    details: Mapping[str, "pd.DataFrame"] = field(default_factory=dict)
    """These are any further tables, by name."""
    notes: tuple[str, ...] = ()
    """The core fills this from `context.note`."""
    record: Mapping[str, Any] = field(default_factory=dict)
    """The core fills this with the plugin, its parameters and its version."""
    per_cell: Mapping[str, Array] = field(default_factory=dict)
    """Each of these named arrays has one value for each cell, and becomes a column of `obs`."""

    def top(self, n: int = 10) -> "pd.DataFrame":
        """Return each archetype's highest positive scores, among the significant ones.

        Args:
            n: Each archetype gets at most this many rows.

        Returns:
            Rows of `table` that are marked `enriched` or, without that column, have `p_adjusted` ≤
            0.05. Where nothing was tested, every row counts.
        """
        positive = self.table[self.table["score"] > 0]
        if "enriched" in positive.select_dtypes(bool):
            positive = positive[positive["enriched"]]
        elif "p_adjusted" in positive:
            positive = positive[positive["p_adjusted"] <= 0.05]
        ranked = positive.sort_values(
            ["archetype", "score"], ascending=[True, False], kind="stable"
        )
        return ranked.groupby("archetype", observed=True).head(n).reset_index(drop=True)

    def wide(self, column: str = "score") -> "pd.DataFrame":
        """Return one `column` of the table as archetypes × features."""
        table = self.table.pivot(index="archetype", columns="feature", values=column)
        rows, columns = (list(self.table[name].unique()) for name in ("archetype", "feature"))
        return table.reindex(index=rows, columns=columns)


class Characterizer(Plugin):
    """Says what the archetypes do. May support `profiles` and `projections` besides usages."""

    kind = "characterizer"

    @abstractmethod
    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return the findings."""


@dataclass(frozen=True)
class Mapped:
    """What a mapper returns if it has more to say of each cell than its place."""

    values: Array
    """These are the target's cells × archetypes, with NaN for a cell that cannot be placed."""
    per_cell: Mapping[str, Array] = field(default_factory=dict)
    """Each of these named arrays, such as a confidence, becomes a column of the target's `obs`."""
    unexplained: Array | None = None
    """This marks cells that are no mixture of the archetypes. Figures and tests set them apart."""


class Mapper(Plugin):
    """Places other cells among the archetypes. May support `profiles` and `references`."""

    kind = "mapper"
    returns: ClassVar[Literal["usages", "scores"]] = "scores"
    """This is `"usages"` if each cell's values are shares that sum to one."""

    @abstractmethod
    def map(self, reference: Subject, target: Expression, context: Context) -> Array | Mapped:
        """Return target cells × archetypes, with NaN for a cell that cannot be placed.

        `target.annotations` has the cells' positions and sections.
        """

    def learn(self, subject: Subject, context: Context) -> Mapping[str, Array]:
        """Return all that `map` needs of the fit's cells, to be saved as a reference's `state`.

        Only a mapper that supports `references` defines it.
        """
        raise NotImplementedError
