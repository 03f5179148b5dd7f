"""What napari's File menu calls."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import paretope as pt

_SIGNS = (
    "obs",
    "tables",
    "spatial/scalefactors_json.json",
    "cell_feature_matrix.h5",
    "*cell_by_gene*",
)


def get_reader(path: str | list[str]) -> Callable[[str], list[Any]] | None:
    """Return the reader if the path holds cells, and leave other zarr stores to other plugins."""
    if not isinstance(path, str):
        return None
    folder = Path(path)
    holds_cells = path.lower().endswith(".h5ad") or any(any(folder.glob(s)) for s in _SIGNS)
    return _layers if holds_cells else None


def sample() -> list[Any]:
    """Return a simulated section, fitted."""
    tissue = pt.simulate.tissue()
    pt.preprocess(tissue)
    pt.fit(tissue, 4)
    return _layers(tissue)


def _layers(source: Any) -> list[Any]:
    import napari

    from paretope_widgets.napari.scene import Scene

    layers = Scene(source).layer_data()
    if (viewer := napari.current_viewer()) is not None:
        from qtpy.QtCore import QTimer

        from paretope_widgets.napari.window import open_dock

        QTimer.singleShot(0, lambda: open_dock(viewer))  # once napari has added the layers
    return layers
