"""What napari's File menu calls."""

from collections.abc import Callable
from typing import Any

import paretope as pt
from paretope.errors import InputError


def get_reader(path: str | list[str]) -> Callable[[str], list[Any]] | None:
    """Return the reader if a plugin finds cells at the path, and leave the rest to others."""
    if not isinstance(path, str) or "://" in path:  # an address may as well hold an image
        return None
    try:
        pt.find_reader(path)
    except InputError:
        return None
    return _layers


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
