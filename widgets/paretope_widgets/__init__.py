"""All that a person looks at. It computes nothing: it calls the verbs and shows their results."""

from importlib import import_module
from typing import Any

_HOMES = {"report": "paretope_widgets.page"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'paretope.widgets' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
