"""The contracts that use a fit: characterizer and mapper."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from paretope._data.cells import Cells
from paretope._data.expression import Expression
from paretope._types import Array
from paretope.errors import unknown
from paretope.plugins._base import Plugin
from paretope.plugins._context import Context

if TYPE_CHECKING:
    import pandas as pd
    from scipy import sparse


Sections = Callable[[str | None], Mapping[str, tuple[Array, Array]]]


class Network(NamedTuple):
    """A stored model's ways from counts to usages and back, with archetypes in the fit's order."""

    genes: "pd.Index"
    encode: Callable[["sparse.csr_array"], Array]
    decode: Callable[[Array], Array]


@dataclass(frozen=True)
class Subject:
    """A fit together with its cells. Every per-cell value covers the same cells, in one order."""

    names: tuple[str, ...]
    positions: Array
    usage: Array
    cells: Cells
    obs: "pd.DataFrame"
    """The user's annotations, without paretope's own columns."""
    read_expression: Callable[[], Expression]
    counts: Callable[[str | None], Expression]
    """Returns the raw counts in a layer, or for None in `X`. Other values are refused."""
    programs: Array | None = None
    read_network: Callable[[], Network | None] = lambda: None
    sections: Sections = lambda _: {}
    """Given a section column, None or `auto`, returns each section's rows and coordinates."""
    _record_column: Callable[[str], None] = lambda _: None

    @cached_property
    def network(self) -> Network | None:
        """The optimizer's own encoder and decoder, if it has them."""
        return self.read_network()

    @cached_property
    def expression(self) -> Expression:
        """The cells' genes, or their traits."""
        return self.read_expression()

    def column(self, name: str) -> "pd.Series":
        """Return a column of `obs`. The findings then go out of date when that column changes."""
        if name not in self.obs:
            raise unknown("obs column", name, self.obs.columns)
        self._record_column(name)
        return self.obs[name]


@dataclass(frozen=True)
class Published:
    """Archetypes known only by their profiles. Plugins that support `profiles` may get these."""

    names: tuple[str, ...]
    profiles: "pd.DataFrame"
    """Archetypes × genes."""


@dataclass(frozen=True)
class Projection:
    """Cells that a mapper placed. Characterizers that support `projections` may get these."""

    names: tuple[str, ...]
    usage: Array
    """The mapper's values: usages, or scores."""
    obs: "pd.DataFrame"
    sections: Sections


@dataclass(frozen=True)
class Findings:
    """What a characterizer returns."""

    table: "pd.DataFrame"
    """Tidy: `archetype`, `feature`, `score`, and with a test `p_value` and `p_adjusted`."""
    details: Mapping[str, "pd.DataFrame"] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    """Filled by the core from `context.note`."""
    record: Mapping[str, Any] = field(default_factory=dict)
    """Filled by the core with the plugin, its parameters and its version."""

    def top(self, n: int = 10) -> "pd.DataFrame":
        """Return each archetype's `n` highest positive scores, among the significant ones.

        Those are the rows marked `enriched` or, without that column, with `p_adjusted` ≤ 0.05.
        """
        positive = self.table[self.table["score"] > 0]
        if "enriched" in positive:
            positive = positive[positive["enriched"]]
        elif "p_adjusted" in positive:
            positive = positive[positive["p_adjusted"] <= 0.05]
        ranked = positive.sort_values(
            ["archetype", "score"], ascending=[True, False], kind="stable"
        )
        return ranked.groupby("archetype", observed=True).head(n).reset_index(drop=True)

    def wide(self, column: str = "score") -> "pd.DataFrame":
        """Return one column as an archetypes × features table."""
        table = self.table.pivot(index="archetype", columns="feature", values=column)
        rows, columns = (list(self.table[name].unique()) for name in ("archetype", "feature"))
        return table.reindex(index=rows, columns=columns)


class Characterizer(Plugin):
    """Says what the archetypes do. May support `profiles` and `projections` besides fits."""

    kind = "characterizer"

    @abstractmethod
    def characterize(self, subject: Subject, context: Context) -> Findings:
        """Return the findings."""


class Mapper(Plugin):
    """Places other cells among the archetypes. May support `profiles`, as characterizers do."""

    kind = "mapper"
    returns: ClassVar[Literal["usages", "scores"]] = "scores"

    @abstractmethod
    def map(self, reference: Subject, target: Expression, context: Context) -> Array:
        """Return target cells × archetypes, with NaN for a cell that cannot be placed."""
