"""The contracts that make and judge a fit: initializer, coreset, optimizer and criterion."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np

from paretope import defaults
from paretope._data.annotations import Annotations
from paretope._data.cells import Cells
from paretope._data.expression import Expression
from paretope._types import Array
from paretope.plugins._base import Plugin
from paretope.plugins._basis import Basis
from paretope.plugins._context import Context
from paretope.toolkit.sampling import Sample
from paretope.toolkit.usage import usage_solver

if TYPE_CHECKING:
    import pandas as pd
    from scipy import sparse


class Support(NamedTuple):
    """Archetypes as mixtures of cells: entry i gives `archetypes[i]` a share of cell `rows[i]`."""

    archetypes: Array
    """Each entry's archetype, from 0."""
    rows: Array
    """Each entry's cell, as a row number."""
    shares: Array
    """Each entry's share. Those of one archetype sum to one."""

    @classmethod
    def of_cells(cls, rows: Array) -> "Support":
        """Put one archetype on each of the given cells."""
        return cls(np.arange(len(rows)), np.asarray(rows), np.ones(len(rows)))

    def positions(self, cells: Cells) -> Array:
        """Return the K × D mixtures."""
        positions = np.zeros((self.archetypes.max() + 1, cells.n_dims))
        np.add.at(positions, self.archetypes, self.shares[:, None] * cells.take(self.rows))
        return positions


@dataclass(frozen=True)
class Problem:
    """What an optimizer is asked to solve."""

    cells: Cells
    """The cells to fit, with their weights."""
    start: Array
    """The rows of the cells that the archetypes start from."""
    centre: Array
    """The mean of all cells; it differs from `cells.mean` on a coreset."""
    delta: float = 0.0
    """Archetypes may be scaled about `centre` by a factor within 1 ± delta."""
    counts: Expression | None = None
    """The same cells' raw counts, for an optimizer that supports `counts`."""
    annotations: Annotations = field(default_factory=Annotations)
    """The same cells' samples, positions, graphs and other columns."""
    initial: Array | None = None
    """The K × D archetypes to go on from, for an optimizer that an embedder named as `refiner`."""

    @property
    def n_archetypes(self) -> int:
        """K."""
        return len(self.start)


@dataclass(frozen=True)
class Solution:
    """What an optimizer returns: `positions`, `usage`, `programs`, or several of them."""

    positions: Array | None = None
    """K × D, in the embedding. Without them, they follow from `programs` or from `usage`."""
    support: Support | None = None
    """The cells that the archetypes are mixtures of, before scaling by delta."""
    usage: Array | None = None
    """Cells × K. Without it, each cell gets its nearest point in the polytope."""
    programs: Array | None = None
    """Each gene's expected share of an archetype's counts, as K × genes."""
    state: Mapping[str, Array] = field(default_factory=dict)
    """Numeric arrays to store with the fit, such as a network's weights."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Figures to store. A `reconstruction_loss` ranks restarts in place of the residuals."""


@dataclass(frozen=True)
class Model:
    """A checked solution, with its archetypes in canonical order.

    What has a value for each cell is computed when it is first read.
    """

    cells: Cells
    """The cells that the model describes."""
    positions: Array
    """The archetypes in the embedding, as K × D."""
    own_usage: Array | None = None
    """The optimizer's usages, where they are not the nearest points of the polytope."""
    support: Support | None = None
    """The cells that the archetypes are mixtures of, if the optimizer gave them."""
    programs: Array | None = None
    """Each gene's share of an archetype's counts, as K × genes, if the optimizer gave them."""
    state: Mapping[str, Array] = field(default_factory=dict)
    """The arrays that the optimizer needs to place further cells."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """The optimizer's own figures, by name."""

    @cached_property
    def usage(self) -> Array:
        """Cells × K."""
        if self.own_usage is not None:
            return self.own_usage
        solve = usage_solver(self.positions, self.cells.n_dims)
        return self.cells.stack(lambda block: solve(block.values).usage)

    @cached_property
    def residuals(self) -> Array:
        """Each cell's squared distance from its mixture."""
        misfit, per_cell = self._misfit()
        return self.cells.stack(misfit, *per_cell)

    @cached_property
    def rss(self) -> float:
        """The weighted sum of the residuals."""
        misfit, per_cell = self._misfit()
        return self.cells.sum(
            lambda block, *own: block.weighted_sum(misfit(block, *own)), *per_cell
        )

    @property
    def r2(self) -> float:
        """One minus `rss` over the sum of squares about the mean."""
        return self.cells.r2(self.rss)

    def _misfit(self) -> tuple[Callable[..., Array], list[Array]]:
        positions, solve = self.positions, usage_solver(self.positions, self.cells.n_dims)
        if self.own_usage is None:
            return lambda block: solve(block.values).residuals, []
        return lambda block, usage: np.sum((block.values - usage @ positions) ** 2, 1), [self.usage]


@dataclass(frozen=True)
class Sweep:
    """What a criterion judges: one model for each number of archetypes."""

    cells: Cells
    """The cells that the models were fitted to."""
    models: Mapping[int, Model]
    """The model for each K. It is empty for a criterion that supports `search`."""
    refit: Callable[[Cells, int, Context], Model]
    """Fits these cells with other weights, or other cells, with the sweep's plugins and effort."""
    basis: Basis
    """The cells in their whole embedding."""
    candidates: Sequence[int] | None
    """The K that were asked for. A criterion that supports `search` chooses its own for None."""


@dataclass(frozen=True)
class Verdict:
    """What a criterion returns."""

    table: "pd.DataFrame"
    """Indexed by the number of archetypes, with a column for each statistic."""
    preferred: int | None = None
    """The K to recommend. The first criterion that prefers one leads the choice."""
    ruled_out: tuple[int, ...] = ()
    """The K that this criterion objects to, whichever another prefers."""
    reason: str = ""
    """A clause that explains `preferred` or `ruled_out`, such as "R² levels off at 4"."""
    details: Mapping[str, "pd.DataFrame"] = field(default_factory=dict)
    """Further tables to store with the selection, by name."""
    costs: Mapping[int, float] = field(default_factory=dict)
    """For each K, a figure to minimise that also compares different optimizers."""


class Initializer(Plugin):
    """Chooses the cells that the archetypes start from. May support `weights`."""

    kind = "initializer"

    @abstractmethod
    def initialize(self, cells: Cells, n_archetypes: int, context: Context) -> Array:
        """Return `n_archetypes` distinct row numbers."""


class Coreset(Plugin):
    """Chooses a weighted sample to fit in place of all cells. May support `weights`."""

    kind = "coreset"

    @abstractmethod
    def sample(self, cells: Cells, context: Context) -> Sample:
        """Return row numbers and their positive weights."""


class Optimizer(Plugin):
    """Finds the archetypes. May support `weights`, `delta` and `counts`."""

    kind = "optimizer"
    criteria: ClassVar[tuple[str, ...]] = defaults.CRITERIA
    """What `select` judges this optimizer's fits by, unless the user says."""

    @abstractmethod
    def optimize(self, problem: Problem, context: Context) -> Solution:
        """Return the archetypes."""

    def place(self, state: Mapping[str, Array], coordinates: Array) -> Array:
        """Return the usages of new cells from their coordinates, as through a kernel.

        An optimizer that returns its own `usage` may define this. Without it, cells outside a
        coreset, and mapped cells, get the usages of the nearest fitted cells.
        """
        raise NotImplementedError

    def encode(self, state: Mapping[str, Array], counts: "sparse.csr_array") -> Array:
        """Return the usages of new cells from their counts. It needs `state` and `programs`."""
        raise NotImplementedError

    def restrict(self, state: Mapping[str, Array], measured: Array) -> Mapping[str, Array] | None:
        """Return a state for `encode` that reads only a mask of the genes, if the model allows."""
        return None

    def decode(self, state: Mapping[str, Array], usage: Array) -> Array:
        """Return cells × genes expected shares. It is defined together with `encode`."""
        raise NotImplementedError


class Criterion(Plugin):
    """Judges each number of archetypes.

    One that supports `search` gets no `models`. It fits the `basis` itself, returns a row for each
    K that it tried, and may prefer 1.
    """

    kind = "criterion"

    @abstractmethod
    def evaluate(self, sweep: Sweep, context: Context) -> Verdict:
        """Return statistics for each K, and the K it prefers or those it rules out."""


def usual_criteria(optimizer: Optimizer, of_embedder: Sequence[str] | None) -> Sequence[str]:
    """Say which criteria `select` uses when the user names none.

    Args:
        optimizer: The optimizer, whose own criteria come first if it has any.
        of_embedder: The embedder's `criteria`, which come next.

    Returns:
        The criteria's names.

    Example:
        >>> from paretope.plugins import Optimizer, create, usual_criteria
        >>> usual_criteria(create(Optimizer, "pcha"), ["bootstrap"])
        ['bootstrap']
    """
    own = optimizer.criteria != defaults.CRITERIA
    return optimizer.criteria if own or not of_embedder else of_embedder
