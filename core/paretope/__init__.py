"""Archetypal analysis and Pareto task inference for single-cell and spatial data."""

from importlib import import_module
from typing import Any

import lazy_loader

__version__ = "0.2.0"

_lazy, _, __all__ = lazy_loader.attach_stub(__name__, __file__)
_WIDGETS = {"pl": "paretope_widgets.plots", "widgets": "paretope_widgets"}


def __getattr__(name: str) -> Any:
    return import_module(_WIDGETS[name]) if name in _WIDGETS else _lazy(name)


def __dir__() -> list[str]:
    return sorted({*__all__, *_WIDGETS})
