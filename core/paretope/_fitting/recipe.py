"""The plugins and settings of a fit, checked against each other."""

import numbers
from dataclasses import dataclass
from typing import Any, get_args

from paretope._fitting.robust import Robust
from paretope.errors import InputError, unknown, whole_number
from paretope.plugins import Coreset, Initializer, Optimizer, Plugin, create
from paretope.plugins._registry import provenance
from paretope.toolkit.usage import MAX_ARCHETYPES


@dataclass(frozen=True)
class Recipe:
    """Everything about a fit but the cells and K."""

    initializer: Initializer
    optimizer: Optimizer
    coreset: Coreset | None
    delta: float
    n_restarts: int
    robust: Robust | None

    @classmethod
    def of(
        cls,
        initializer: str | Initializer,
        optimizer: str | Optimizer,
        coreset: str | Coreset | None,
        delta: float,
        n_restarts: int,
        robust: Robust | None,
    ) -> "Recipe":
        """Load the plugins, and refuse a combination that one of them does not support."""
        if not (isinstance(delta, numbers.Real) and 0 <= delta < 1):
            raise InputError(f"delta must be at least 0 and below 1; got {delta!r}.")
        if robust not in (None, *get_args(Robust)):
            raise unknown("robust weighting", robust, get_args(Robust))
        recipe = cls(
            create(Initializer, initializer),
            create(Optimizer, optimizer),
            None if coreset is None else create(Coreset, coreset),
            float(delta),
            whole_number("n_restarts", n_restarts, 1),
            robust,
        )
        if delta:
            _require_support(recipe.optimizer, "delta", "Set delta=0")
        for plugin in (recipe.initializer, recipe.optimizer):
            if coreset is not None:
                _require_support(plugin, "weights", "Fit without a coreset")
            if robust is not None:
                _require_support(plugin, "weights", "Set robust=None")
        return recipe

    @property
    def plugins(self) -> list[Plugin]:
        """The plugins in the order that they run."""
        return [p for p in (self.coreset, self.initializer, self.optimizer) if p is not None]

    def require_weights(self) -> None:
        """Raise an `InputError` unless every plugin honours the cells' weights."""
        for plugin in self.plugins:
            _require_support(plugin, "weights", "Fit without weights")

    def provenance(self) -> dict[str, Any]:
        """Return the recipe as JSON values."""
        settings = {"delta": self.delta, "n_restarts": self.n_restarts, "robust": self.robust}
        return {plugin.kind: provenance(plugin) for plugin in self.plugins} | settings


def archetype_count(value: object) -> int:
    """Return a valid number of archetypes."""
    return whole_number("n_archetypes", value, 1, MAX_ARCHETYPES)


def _require_support(plugin: Plugin, capability: str, remedy: str) -> None:
    if capability not in plugin.supports:
        raise InputError(
            f"The {plugin.kind} {provenance(plugin)['name']!r} does not support {capability}. "
            f"{remedy}, or choose another {plugin.kind}."
        )
