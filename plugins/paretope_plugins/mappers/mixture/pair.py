"""What the ways of placing cells are given, and what they return."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from paretope.plugins import Expression
from paretope.toolkit import Array


class Fitted(NamedTuple):
    """One modality of a fit's cells, with their usages and any programs that the fit has for it."""

    expression: Expression
    usage: Array
    programs: Array | None


@dataclass(frozen=True)
class Pair:
    """A reference's `state` and `genes` beside a target, whose genes have `places` among those."""

    state: Mapping[str, Array]
    genes: pd.Index
    places: Array
    target: Expression
    sample: Expression

    @cached_property
    def theirs(self) -> Array:
        """The target's columns of the shared genes that may shape archetypes."""
        return np.flatnonzero((self.places >= 0) & self.state["eligible"][self.places])

    @property
    def ours(self) -> Array:
        """The reference's rows of the same genes."""
        return self.places[self.theirs]

    def shared(self, name: str) -> Array:
        """Return those rows of an array of the state."""
        return self.state[name][self.ours].astype(np.float64)


class Placed(NamedTuple):
    """Each cell's usages and misfit, the misfit that it may have, and its counts."""

    usage: Array
    misfit: Array
    limit: Array | float
    counts: Array
    distant: bool
    """Whether the genes' levels alone leave in doubt that this is the reference's tissue."""
    notes: tuple[str, ...] = ()
