"""The regions on a tissue, as Shapes layers: those being drawn, and those that were kept."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from paretope.toolkit import Array
from paretope_widgets.interactive import summaries
from paretope_widgets.interactive.regions import Outline, enclosed, kept_regions, shortened_outline
from paretope_widgets.napari.scene import Scene


class Regions:
    """Shows the regions of the scene's section, and calls `on_change` when the user draws."""

    def __init__(self, scene: Scene, on_change: Callable[[], None]) -> None:
        self._scene, self._on_change = scene, on_change

    def show(self) -> None:
        """Make the layers anew, as after a change of section or result."""
        scene = self._scene
        scene.remove_layers("region", "kept regions")
        kept = [
            (name, outline)
            for name, by_section in kept_regions(scene.analysis.adata).items()
            for outline in by_section.get(scene.section.name, ())
        ]
        if kept:
            names, outlines = zip(*kept, strict=True)
            features = self._features(outlines).assign(region=names)
            text = {"string": "region", "color": "white", "size": 11}
            self._add("kept regions", outlines, features=features, text=text).editable = False
        if scene.section.name in scene.drawn:
            self._drawing()

    def begin(self) -> None:
        """Let the user draw a further outline."""
        layer = self._scene.layers.get("region")
        if layer is None or layer not in self._scene.viewer.layers:
            layer = self._drawing()
        self._scene.viewer.layers.selection.active = layer
        layer.mode = "add_polygon_lasso"

    def clear(self) -> None:
        """Forget the outlines of all sections, apart from those that were kept."""
        self._scene.drawn = {}
        self._scene.remove_layers("region")

    def _drawing(self) -> Any:
        outlines = self._scene.drawn.get(self._scene.section.name, [])
        layer = self._add("region", outlines, features=self._features(outlines))
        layer.events.data.connect(self._read)
        return layer

    def _add(self, name: str, outlines: Any, **options: Any) -> Any:
        scene = self._scene
        scene.layers[name] = scene.viewer.add_shapes(
            [np.array(outline)[:, ::-1] for outline in outlines] or None,
            shape_type="polygon",
            name=name,
            ndim=2,
            face_color="transparent",
            edge_color="white",
            edge_width=2 / scene.viewer.scene.camera.zoom,
            metadata={"paretope": (scene, name)},
            **options,
        )
        return scene.layers[name]

    def _read(self, event: Any) -> None:
        if event.action in ("adding", "changing", "removing"):  # a second event follows
            return
        scene, layer = self._scene, event.source
        outlines: list[Outline] = [
            shortened_outline(_outline(*each)[:, ::-1])
            for each in zip(layer.data, layer.shape_type, strict=True)
        ]
        layer.features = self._features(outlines)
        drawn = scene.drawn | {scene.section.name: [each for each in outlines if len(each) > 2]}
        scene.drawn = {section: each for section, each in drawn.items() if each}
        self._on_change()

    def _features(self, outlines: Sequence[Outline]) -> pd.DataFrame:
        """Give each outline its number of cells, and their mean usages."""
        section, placed = self._scene.section, self._scene.placed
        groups = [section.rows[enclosed(section.coordinates[:, :2], each)] for each in outlines]
        table = pd.DataFrame({"n_cells": np.array([len(rows) for rows in groups], int)})
        if placed is not None:
            means = [summaries.mean_values(placed, rows) for rows in groups]
            table[list(placed.names)] = np.reshape(means, (len(groups), placed.n_archetypes))
        return table


def _outline(corners: Array, shape: str) -> Array:
    if shape != "ellipse":
        return corners
    angles = np.linspace(0, 2 * np.pi, 100)[:, None]  # napari keeps an ellipse as its box
    axes = (corners[1] - corners[0]) / 2, (corners[3] - corners[0]) / 2
    return corners.mean(axis=0) + np.cos(angles) * axes[0] + np.sin(angles) * axes[1]
