"""Figures, on matplotlib. Each takes `ax=` and returns the axes that it drew on."""

from importlib import import_module
from typing import Any

# Views use this package's modules, so their plots are imported on first use.
_MODULES = {
    "plots.cells": ["archetypes", "embedding", "mds", "simplex", "weights"],
    "plots.choices": ["selection", "splits"],
    "plots.findings": ["bars", "heatmap"],
    "plots.groups": ["expression", "usage"],
    "plots.style": ["colors"],
    "plots.tissue": ["spatial"],
    "views.conditions": ["distances", "samples"],
    "views.crosstalk": ["crosstalk"],
    "views.pca": ["dimensions"],
    "views.quantile": ["enrichment"],
    "views.region_distance": ["gradient"],
    "views.spatial_structure": ["neighbours"],
    "views.stability": ["consensus"],
    "views.transitions": ["transitions"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'paretope.pl' has no attribute {name!r}")
    return getattr(import_module(f"paretope_widgets.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
