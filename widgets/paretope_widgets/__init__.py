"""All that a person looks at. It computes nothing: it calls the verbs and shows their results."""

from importlib import import_module
from typing import Any

_PANELS = ("Fit", "ChooseK", "Space", "Archetype", "Conditions", "Crosstalk", "Tissue")
_HOMES = {
    "report": "page",
    "get_results": "results",
    "inside": "interactive.regions",
    "read_reference": "interactive.reference",
    "view": "napari.window",
    "explore": "jupyter",
    **{f"{name}Panel": "jupyter" for name in _PANELS},
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'paretope.widgets' has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
