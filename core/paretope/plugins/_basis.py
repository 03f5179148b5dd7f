"""The embedding that archetypes are fitted in, whatever their number."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from paretope._data.annotations import Annotations
from paretope._data.cells import Cells
from paretope._data.expression import Expression
from paretope._types import Array
from paretope.toolkit.sampling import bounded_rows


@dataclass(frozen=True)
class Basis:
    """Cells in all the dimensions of their embedding, for plugins that try several K."""

    cells: Cells
    """The cells in every dimension that a fit may use, with the embedder's weights."""
    n_signal: int | None
    """How many dimensions stand above noise, if that is known."""
    dims: Callable[[int], list[int]]
    """Returns the dimensions that a given number of archetypes is fitted in."""
    annotations: Annotations = field(default_factory=Annotations)
    """The cells' samples, positions, graphs and other columns."""
    relearn: Callable[[Expression, Array, int], Array | None] = lambda *_: None
    """The embedder's `relearn`, which returns None for an embedding that cannot be made anew."""
    memory: dict[Any, Any] = field(default_factory=dict)
    """Small results to reuse. It is kept between calls for as long as the cells stay the same."""
    _read_expression: Callable[[], Expression | None] = lambda: None

    @cached_property
    def expression(self) -> Expression | None:
        """The cells' genes or traits, or None if there is only an embedding."""
        return self._read_expression()

    @cached_property
    def sample_rows(self) -> Array:
        """The rows of the cells in `sample`."""
        return bounded_rows(len(self.cells))

    @cached_property
    def sample(self) -> "Basis":
        """The same for at most 20,000 random cells, whose expression is in memory."""
        rows, everyone = self.sample_rows, len(self.sample_rows) == len(self.cells)

        def read() -> Expression | None:
            if (expression := self.expression) is None or not expression.on_disk:
                return expression if expression is None or everyone else expression.subset(rows)
            if Basis not in self.memory:  # picking these cells reads the whole store
                self.memory[Basis] = expression.subset(rows).loaded().matrix
            return replace(expression.subset(rows), matrix=self.memory[Basis])

        cells = Cells(
            self.cells.take(rows), self.cells.weights[rows] if self.cells.weighted else None
        )
        annotations = self.annotations if everyone else self.annotations.subset(np.asarray(rows))
        return replace(self, cells=cells, annotations=annotations, _read_expression=read)
