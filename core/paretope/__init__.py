"""Archetypal analysis and Pareto task inference for single-cell and spatial data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paretope import errors, plugins, simulate, testing
    from paretope._data.reading import read
    from paretope._fitting.estimator import Archetypes
    from paretope._store.files import replacing, write
    from paretope._store.fits import Fit, get_fit
    from paretope._store.preprocessing import Preprocessing, get_preprocessing
    from paretope._store.tables import Selection, get_ellipsoids, get_findings, get_selection
    from paretope._verbs.benchmark import Benchmark, benchmark
    from paretope._verbs.characterize import characterize
    from paretope._verbs.fit import fit
    from paretope._verbs.match import match
    from paretope._verbs.preprocess import preprocess
    from paretope._verbs.project import project
    from paretope._verbs.reconstruct import reconstruct
    from paretope._verbs.rename import rename
    from paretope._verbs.select import select
    from paretope._verbs.values import get_values
    from paretope.plugins import Findings

__version__ = "0.1.0"
__all__ = [
    "Archetypes",
    "Benchmark",
    "Findings",
    "Fit",
    "Preprocessing",
    "Selection",
    "benchmark",
    "characterize",
    "errors",
    "fit",
    "get_ellipsoids",
    "get_findings",
    "get_fit",
    "get_preprocessing",
    "get_selection",
    "get_values",
    "match",
    "plugins",
    "preprocess",
    "project",
    "read",
    "reconstruct",
    "rename",
    "replacing",
    "select",
    "simulate",
    "testing",
    "write",
]

# Each name is imported on first use, which keeps `import paretope` instant.
_MODULES = {
    "errors": "paretope.errors",
    "pl": "paretope_widgets.plots",
    "plugins": "paretope.plugins",
    "simulate": "paretope.simulate",
    "testing": "paretope.testing",
    "widgets": "paretope_widgets",
}
_HOMES = {
    "_data.reading": ["read"],
    "_fitting.estimator": ["Archetypes"],
    "_store.files": ["replacing", "write"],
    "_store.fits": ["Fit", "get_fit"],
    "_store.preprocessing": ["Preprocessing", "get_preprocessing"],
    "_store.tables": ["Selection", "get_ellipsoids", "get_findings", "get_selection"],
    "_verbs.benchmark": ["Benchmark", "benchmark"],
    "_verbs.characterize": ["characterize"],
    "_verbs.fit": ["fit"],
    "_verbs.match": ["match"],
    "_verbs.preprocess": ["preprocess"],
    "_verbs.project": ["project"],
    "_verbs.reconstruct": ["reconstruct"],
    "_verbs.rename": ["rename"],
    "_verbs.select": ["select"],
    "_verbs.values": ["get_values"],
    "plugins": ["Findings"],
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(_MODULES[name])
    for home, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"paretope.{home}"), name)
    raise AttributeError(f"module 'paretope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_MODULES})
