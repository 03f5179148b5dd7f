"""Archetypal analysis and Pareto task inference for single-cell and spatial data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

# Each name is imported on first use, which keeps `import paretope` instant.
_MODULES = {
    "errors": "paretope.errors",
    "pl": "paretope_widgets.plots",
    "plugins": "paretope.plugins",
    "simulate": "paretope.simulate",
    "widgets": "paretope_widgets",
}
_OBJECTS = {
    "Archetypes": "_fitting.estimator",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(_MODULES[name])
    if name in _OBJECTS:
        return getattr(import_module(f"paretope.{_OBJECTS[name]}"), name)
    raise AttributeError(f"module 'paretope' has no attribute {name!r}")
