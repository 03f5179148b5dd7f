"""The contract that gives cells coordinates: embedder."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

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
    methods: str = ""
    """Sentences for the report's methods. By default the plugin's summary is shown."""


class Embedder(Plugin):
    """Gives cells the coordinates in which archetypes are fitted."""

    kind = "embedder"
    obsm_key: ClassVar[str | None] = None
    """Where the coordinates go unless the user says. By default, `X_` and the plugin's name."""

    @abstractmethod
    def embed(self, expression: Expression, context: Context) -> Embedding:
        """Return coordinates for all cells. `expression.annotations` has samples and positions."""

    def place(self, state: Mapping[str, Array], block: ExpressionBlock) -> Array:
        """Return the coordinates of new cells. Only an embedder that returns `state` defines it."""
        raise NotImplementedError
