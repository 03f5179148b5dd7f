"""The contract that gives cells coordinates: embedder."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from paretope._data.baselines import Baselines
from paretope._data.expression import Expression, ExpressionBlock
from paretope._types import Array
from paretope.plugins._base import Plugin
from paretope.plugins._context import Context

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Embedding:
    """What an embedder returns."""

    coordinates: Array
    """The cells' coordinates, as cells × dimensions."""
    dims: Sequence[int] | None = None
    """The dimensions that stand above noise, counted from 0. By default all of them are fitted."""
    loadings: Array | None = None
    """Genes × dimensions, if the coordinates are the centred log values times this matrix."""
    state: Mapping[str, Array] = field(default_factory=dict)
    """The numeric arrays that `Embedder.place` needs, if the map is not linear."""
    variable: Array | None = None
    """A mask of the genes that were used. By default all of them were."""
    corrected: Array | None = None
    """The coordinates with batches merged. They are stored too, and are the ones to be fitted."""
    dimensions: "pd.DataFrame | None" = None
    """The evidence for `dims`, with a row for each dimension."""
    weights: Array | None = None
    """How much each cell counts in a fit, such as less for a noisy one."""
    extra_dims: int | None = None
    """If set, K archetypes are fitted in the first K − 1 + `extra_dims` dimensions, not `dims`."""
    eligible: Array | None = None
    """A mask of the genes that may shape the archetypes, for later steps that read expression."""
    refiner: str | None = None
    """The name of an optimizer that corrects the usages of each fit from the expression."""
    methods: str = ""
    """Sentences for the report's methods. By default the plugin's summary is shown."""
    relearnable: bool = True
    """False says that `Embedder.relearn` does not give coordinates like these."""
    baselines: Baselines | None = None
    """What was taken out for each sample. The `refiner` and a `Basis` get expression over them."""


class Embedder(Plugin):
    """Gives cells the coordinates in which archetypes are fitted.

    One that supports `modalities` also reads `expression.other_modalities()`.
    """

    kind = "embedder"
    obsm_key: ClassVar[str | None] = None
    """Where the coordinates go unless the user says. By default, `X_` and the plugin's name."""
    criteria: ClassVar[tuple[str, ...] | None] = None
    """What `select` judges fits in this embedding by, in place of the default."""

    @abstractmethod
    def embed(self, expression: Expression, context: Context) -> Embedding:
        """Return coordinates for all cells. `expression.annotations` has samples and positions."""

    def place(self, state: Mapping[str, Array], block: ExpressionBlock) -> Array:
        """Return the coordinates of new cells. Only an embedder that returns `state` defines it."""
        raise NotImplementedError

    def relearn(self, expression: Expression, rows: Array, n_dims: int) -> Array | None:
        """Return all cells' coordinates on `n_dims` axes that only the cells in `rows` decided.

        It is optional. With it, halves of the data are compared without sharing their noise.
        """
        return None
