"""One tissue's layers in a viewer. It needs no Qt, and works on napari's `ViewerModel` too."""

import os
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

import paretope as pt
from paretope.toolkit import Array
from paretope_widgets.current import placement_of
from paretope_widgets.interactive import summaries
from paretope_widgets.interactive.analysis import Analysis, Source
from paretope_widgets.interactive.regions import Outline, within
from paretope_widgets.napari.rasters import CellRaster, LabelRaster, OutlineRaster
from paretope_widgets.plots.colouring import Colouring, Kind
from paretope_widgets.plots.tissue import named

MAX_POINTS = 15_000  # software rendering draws these in a sixth of a second
_CHANNELS = ("gray", "green", "magenta", "cyan", "yellow", "red")
_MAX_SAMPLED = 1024  # pixels a side, for an image's contrast


class Scene:
    """What is shown of a tissue: one section, one result, a colouring and a selection."""

    def __init__(
        self,
        source: Source,
        *,
        image: str | os.PathLike[str] | None = None,
        key: str | None = None,
        section: str | None = None,
    ) -> None:
        self.analysis = Analysis(source)
        adata = self.analysis.adata
        self.sections = pt.get_sections(adata)
        self.section = named(self.sections, section)
        self.placed = pt.get_placement(adata, key) if key else placement_of(adata)
        self.threshold: float | None = None
        self.selection: Array | None = None
        self.drawn: dict[str, list[Outline]] = {}
        """The outlines that make the selection, by section."""
        self.viewer: Any = None
        self.layers: dict[str, Any] = {}
        self._images = [] if image is None else pt.read_image(image)
        self._rasters: dict[str, CellRaster | LabelRaster] = {}
        self._shown = np.arange(0)  # the section's cells that are points now
        self._loaded: tuple[Array, Array] | None = None  # the middle and half-size of their area
        self.colour_by(None, None)

    def layer_data(self) -> list[tuple[Any, dict[str, Any], str]]:
        """Return the section's layers as napari's readers do, each tagged with this scene."""
        section = self.section
        pictures = [*section.images, *self._images]
        layers = [_picture(image, number) for number, image in enumerate(pictures)]
        self._rasters, self._loaded = {}, None
        if section.segmentation is not None:
            self._rasters["segmentation"] = LabelRaster(*section.segmentation, section.diameter)
        elif section.read_outlines is not None:
            self._rasters["outlines"] = OutlineRaster(section, section.read_outlines)
        elif len(section.rows) > MAX_POINTS:
            self._rasters["cells from afar"] = CellRaster(section)
        self._recolour_rasters()
        for name, raster in self._rasters.items():
            levels = raster.levels if len(raster.levels) > 1 else raster.levels[0]
            layers.append((levels, {"name": name, "rgb": True, **raster.placing}, "image"))
        self._shown = np.arange(len(section.rows) if len(section.rows) <= MAX_POINTS else 0)
        points = {"name": "cells", "size": section.diameter, "border_width": 0, "ndim": 2}
        as_discs = not self._rasters.keys() & {"segmentation", "outlines"}
        points |= {"visible": as_discs, "face_color": self._colours(), "features": self._features()}
        layers.append((self._places(), {**points, "antialiasing": 0.5}, "points"))
        return [(d, {**k, "metadata": {"paretope": (self, k["name"])}}, t) for d, k, t in layers]

    def add_to(self, viewer: Any) -> None:
        """Add the layers to a viewer."""
        for data, options, kind in self.layer_data():
            getattr(viewer, f"add_{kind}")(data, **options)
        self.attach(viewer)

    def attach(self, viewer: Any) -> None:
        """Take charge of this scene's layers, which are already in `viewer`."""
        tags = [(layer.metadata.get("paretope", (None, None)), layer) for layer in viewer.layers]
        self.layers = {name: layer for (scene, name), layer in tags if scene is self}
        self.layers["cells"].editable = False
        if self.viewer is not viewer:
            self.viewer = viewer
            viewer.scene.camera.events.connect(self._follow)
            viewer.canvas.events.size.connect(self._resized)
        self.frame()

    def frame(self) -> None:
        """Move the camera to the section's cells, which may be a small part of its picture."""
        low, high = self.section.bounds[:, ::-1]
        camera = self.viewer.scene.camera
        camera.center = (0, *((low + high) / 2))
        camera.zoom = float(
            min(self.viewer.canvas.size / (1.08 * (high - low) + 2 * self.section.diameter))
        )
        self._framed = camera.center

    def _resized(self, _: Any) -> None:
        """Keep the cells in view while the window settles, until the user moves the camera."""
        camera = self.viewer.scene.camera
        if np.allclose(self._framed, camera.center):
            self.frame()

    def show_section(self, section: pt.Section) -> None:
        """Replace the layers by another section's."""
        self.remove_layers(*self.layers)
        self.section = section
        vars(self).pop("_tree", None)
        self.add_to(self.viewer)

    def remove_layers(self, *names: str) -> None:
        """Take those of the layers out of the viewer that are in it."""
        for layer in [self.layers.pop(name) for name in names if name in self.layers]:
            if layer in self.viewer.layers:
                self.viewer.layers.remove(layer)

    def show_result(self, placed: pt.Placement | None) -> None:
        """Take another fit or map, and put its values in the cells' features table."""
        self.placed = placed
        if "cells" in self.layers:
            self.layers["cells"].features = self._features()

    def colour_by(self, name: str | None, kind: Kind | None) -> None:
        """Change the colouring, and drop the threshold."""
        adata, self.threshold = self.analysis.adata, None
        if name is None and self.placed is None:
            self.colouring = Colouring.plain(adata.n_obs)
        else:
            self.colouring = Colouring.of(adata, self.placed, name, kind)
        self.redraw()

    def redraw(self) -> None:
        """Apply the colouring, the threshold and the selection to the layers."""
        self.shown_colouring = self.colouring.above(self.threshold).lighting(self.selection)
        self._recolour_rasters()
        for name in self._rasters.keys() & self.layers.keys():
            self.layers[name].refresh()
        if "cells" in self.layers and len(self._shown):
            self.layers["cells"].face_color = self._colours()

    def describe(self, position: Any) -> str:
        """Return the name and values of the cell at a world position, or nothing."""
        reach = max(self.section.diameter / 2, 3 / self.viewer.scene.camera.zoom)
        distance, place = self._tree.query(np.asarray(position)[:-3:-1], distance_upper_bound=reach)
        if np.isinf(distance):
            return ""
        row, placed = self.section.rows[place], self.placed
        values = "" if placed is None else f": {summaries.of_values(placed, placed.values[row])}"
        return f"{self.analysis.adata.obs_names[row]}{values}"

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.section.coordinates[:, :2], 64, compact_nodes=False, balanced_tree=False)

    def _places(self) -> Array:
        return self.section.coordinates[self._shown, 1::-1]

    def _features(self) -> pd.DataFrame:
        rows, placed = self.section.rows[self._shown], self.placed
        table = pd.DataFrame({"cell": self.analysis.adata.obs_names[rows].to_numpy(object)})
        if placed is not None and placed.returns == "usages":
            table["dominant"] = placed.dominant[rows]
        if placed is not None:
            table[list(placed.names)] = placed.values[rows]
            table = table.assign(**{name: each[rows] for name, each in placed.per_cell.items()})
        return table

    def _colours(self) -> Any:
        return (
            self.shown_colouring.rgba(self.section.rows[self._shown])
            if len(self._shown)
            else "white"
        )

    def _recolour_rasters(self) -> None:
        for raster in self._rasters.values():
            raster.recolour(self.shown_colouring.pixels[self.section.rows])
            for level in raster.levels:
                level.repaint()

    def _follow(self, _: Any = None) -> None:
        """Show points where few cells are in view, and the raster where many are."""
        if "cells" not in self.layers or len(self.section.rows) <= MAX_POINTS:
            return
        camera = self.viewer.scene.camera
        middle, half = (
            np.array(camera.center[:-3:-1]),
            np.array(self.viewer.canvas.size[::-1]) / camera.zoom / 2,
        )
        if (
            self._loaded is not None
            and (np.abs(middle - self._loaded[0]) + half <= self._loaded[1]).all()
        ):
            return
        half = 1.2 * half + self.section.diameter  # a small move then needs no new points
        near = np.flatnonzero(within(self.section.coordinates[:, :2], middle - half, middle + half))
        close = len(near) <= MAX_POINTS
        self._loaded = (middle, half) if close else None
        if close or len(self._shown):
            self._shown, points = near if close else near[:0], self.layers["cells"]
            points.data = self._places()
            points.features = self._features()
            points.size, points.border_width = self.section.diameter, 0
            points.selected_data = set()
            if len(self._shown):
                points.face_color = self._colours()
        if (raster := self.layers.get("cells from afar")) is not None and raster.visible == close:
            raster.visible = not close


def _picture(image: pt.Image, number: int) -> tuple[Any, dict[str, Any], str]:
    options: dict[str, Any] = {"name": image.name, "affine": image.affine, "rgb": image.is_colour}
    coarsest = image.levels[-1]
    if not image.is_colour or coarsest.dtype != np.uint8:
        # Given no limits, napari would read the whole image to find them.
        top, left = (max(side - _MAX_SAMPLED, 0) // 2 for side in coarsest.shape[:2])
        middle = np.asarray(coarsest[top : top + _MAX_SAMPLED, left : left + _MAX_SAMPLED])
        low, high = (0, middle.max()) if image.is_colour else np.nanpercentile(middle, [0.1, 99.9])
        options["contrast_limits"] = float(low), float(high if high > low else low + 1)
    if not image.is_colour:
        options |= {"colormap": _CHANNELS[number % len(_CHANNELS)], "blending": "additive"}
    options |= {"opacity": 0.8 if image.is_colour else 0.6, "visible": number < 3}
    return image.levels if len(image.levels) > 1 else image.levels[0], options, "image"
