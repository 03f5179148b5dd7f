"""Archetypal analysis and Pareto task inference for single-cell and spatial data."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from paretope import defaults, errors, plugins, simulate, testing
    from paretope._data.images import Image
    from paretope._fitting.estimator import Archetypes
    from paretope._read import read
    from paretope._read.ome_zarr import read_image
    from paretope._store.drafts import Draft
    from paretope._store.files import locked, replacing
    from paretope._store.fits import Fit, get_fit, get_placement
    from paretope._store.lineage import outdated
    from paretope._store.naming import require_column_name
    from paretope._store.placements import Placement, get_columns, get_keys
    from paretope._store.preprocessing import Preprocessing, get_preprocessing
    from paretope._store.saving import can_save, save
    from paretope._store.tables import (
        Selection,
        get_ellipsoids,
        get_findings,
        get_selection,
    )
    from paretope._store.tissue import Section, get_sections, has_tissue
    from paretope._store.writing import require_writable, write
    from paretope._verbs.benchmark import Benchmark, benchmark
    from paretope._verbs.characterize import characterize
    from paretope._verbs.fit import fit
    from paretope._verbs.match import match
    from paretope._verbs.niches import niches
    from paretope._verbs.preprocess import preprocess
    from paretope._verbs.project import project
    from paretope._verbs.reconstruct import reconstruct
    from paretope._verbs.rename import rename
    from paretope._verbs.select import select
    from paretope._verbs.values import get_values
    from paretope.plugins import Findings

__version__ = "0.2.0"
__all__ = [
    "Archetypes",
    "Benchmark",
    "Draft",
    "Findings",
    "Fit",
    "Image",
    "Placement",
    "Preprocessing",
    "Section",
    "Selection",
    "benchmark",
    "can_save",
    "characterize",
    "defaults",
    "errors",
    "fit",
    "get_columns",
    "get_ellipsoids",
    "get_findings",
    "get_fit",
    "get_keys",
    "get_placement",
    "get_preprocessing",
    "get_sections",
    "get_selection",
    "get_values",
    "has_tissue",
    "locked",
    "match",
    "niches",
    "outdated",
    "plugins",
    "preprocess",
    "project",
    "read",
    "read_image",
    "reconstruct",
    "rename",
    "replacing",
    "require_column_name",
    "require_writable",
    "save",
    "select",
    "simulate",
    "testing",
    "write",
]

# Each name is imported on first use, which keeps `import paretope` instant.
_MODULES = {
    "defaults": "paretope.defaults",
    "errors": "paretope.errors",
    "pl": "paretope_widgets.plots",
    "plugins": "paretope.plugins",
    "simulate": "paretope.simulate",
    "testing": "paretope.testing",
    "widgets": "paretope_widgets",
}
_HOMES = {
    "_data.images": ["Image"],
    "_fitting.estimator": ["Archetypes"],
    "_read": ["read"],
    "_read.ome_zarr": ["read_image"],
    "_store.drafts": ["Draft"],
    "_store.files": ["locked", "replacing"],
    "_store.fits": ["Fit", "get_fit", "get_placement"],
    "_store.naming": ["require_column_name"],
    "_store.placements": ["Placement", "get_columns", "get_keys"],
    "_store.lineage": ["outdated"],
    "_store.preprocessing": ["Preprocessing", "get_preprocessing"],
    "_store.saving": ["can_save", "save"],
    "_store.tables": [
        "Selection",
        "get_ellipsoids",
        "get_findings",
        "get_selection",
    ],
    "_store.tissue": ["Section", "get_sections", "has_tissue"],
    "_store.writing": ["require_writable", "write"],
    "_verbs.benchmark": ["Benchmark", "benchmark"],
    "_verbs.characterize": ["characterize"],
    "_verbs.fit": ["fit"],
    "_verbs.match": ["match"],
    "_verbs.niches": ["niches"],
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
