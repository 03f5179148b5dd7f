"""Opening napari from Python."""

import os
from typing import Any

from paretope.errors import import_extra
from paretope_widgets.interactive.analysis import Source
from paretope_widgets.napari.scene import Scene


def view(
    source: Source,
    *,
    image: str | os.PathLike[str] | None = None,
    key: str | None = None,
    section: str | None = None,
    viewer: Any = None,
) -> Any:
    """Show a tissue in napari with the archetypes' dock, and return the viewer.

    In a script, call `napari.run()` afterwards.

    Args:
        source: An AnnData with `obsm["spatial"]`, or a path to open lazily.
        image: The path of an OME-Zarr image to put behind the cells.
        key: The fit or the mapper's result to show first.
        section: The section to show first.
        viewer: A napari viewer to add to. By default a new one is opened.

    Returns:
        The napari viewer.

    Example:
        >>> import paretope as pt
        >>> viewer = pt.widgets.view(pt.testing.planted())
        >>> list(viewer.window.dock_widgets)
        ['Archetypes (paretope)']
        >>> viewer.close()
    """
    napari = import_extra("napari", "napari", "Viewing tissue")
    scene = Scene(source, image=image, key=key, section=section)
    viewer = napari.Viewer(title="paretope") if viewer is None else viewer
    scene.add_to(viewer)
    open_dock(viewer)
    return viewer


def open_dock(viewer: Any) -> Any:
    """Return the viewer's dock, opening it if need be."""
    return viewer.window.add_plugin_dock_widget("paretope", "Archetypes")[1]
