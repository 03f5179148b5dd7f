"""The dock widget."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import napari
from napari.utils.notifications import show_error, show_info
from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import (
    QFileDialog,
    QHBoxLayout,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

import paretope as pt
from paretope_widgets.interactive.analysis import ADATA, explained
from paretope_widgets.interactive.calls import step
from paretope_widgets.napari.form import plain_label
from paretope_widgets.napari.run_tab import RunTab
from paretope_widgets.napari.scene import Scene
from paretope_widgets.napari.view_tab import ViewTab

_EMPTY = (
    "Open an h5ad file, a zarr store or a SpatialData store with the File menu, or try "
    "File › Open Sample › Simulated tissue."
)


class Dock(QWidget):
    """Controls the tissue that was opened last."""

    _heard = Signal(str)  # carries a job's news from its thread to Qt's
    view: ViewTab
    runner: RunTab

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self.viewer = napari_viewer
        self.scene: Scene | None = None
        self.tabs, self.status, self.progress = QTabWidget(), plain_label(_EMPTY), QProgressBar()
        self.cancel, self.save = QPushButton("Cancel"), QPushButton("Save results")
        layout, line = QVBoxLayout(self), QHBoxLayout()
        layout.addWidget(self.tabs, 1)
        layout.addWidget(self.status)
        layout.addLayout(line)
        for widget in (self.progress, self.cancel, self.save):
            line.addWidget(widget)
            widget.hide()
        self.setMinimumWidth(370)
        self._heard.connect(self._hear, Qt.ConnectionType.QueuedConnection)
        self.cancel.clicked.connect(self._cancel)
        self.save.clicked.connect(self._guarded(self._save))
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._guarded(self._adopt))
        self.viewer.layers.events.inserted.connect(self._notice_layer)
        self._adopt()

    def _notice_layer(self, _: Any) -> None:
        self._soon.start()

    def _adopt(self) -> None:
        tags = [
            layer.metadata["paretope"]
            for layer in self.viewer.layers
            if "paretope" in layer.metadata
        ]
        scene = next((scene for scene, name in reversed(tags) if name == "cells"), self.scene)
        if scene is None or scene is self.scene:
            return
        if self.scene is not None:
            self.scene.analysis.listeners.remove(self._tell)
            self.viewer.mouse_move_callbacks.remove(self.view.show_hover)
        self.scene = scene
        scene.attach(self.viewer)
        scene.analysis.listeners.append(self._tell)
        self.view, self.runner = ViewTab(scene, self._guarded), RunTab(scene, self._guarded)
        self.tabs.clear()
        for title, tab in (("View", self.view), ("Run", self.runner)):
            area = QScrollArea(widgetResizable=True, frameShape=QScrollArea.Shape.NoFrame)
            area.setWidget(tab)
            self.tabs.addTab(area, title)
        self.viewer.mouse_move_callbacks.append(self.view.show_hover)
        self.view.refresh(None if scene.placed is None else scene.placed.key)
        self.runner.refresh()
        self.tabs.setCurrentIndex(int(scene.placed is None))
        self._hear("status")

    def _guarded(self, action: Callable[[], Any]) -> Callable[..., None]:
        """Return a slot that turns an error into a notification."""

        def slot(*_: Any) -> None:
            try:
                action()
            except Exception as error:
                show_error(explained(error))

        return slot

    def _tell(self, what: str) -> None:
        with suppress(RuntimeError):  # the window was closed while a job ran
            self._heard.emit(what)

    def _hear(self, what: str) -> None:
        assert self.scene is not None
        analysis, task = self.scene.analysis, self.scene.analysis.task
        if what == "data":
            self._guarded(self._show_results)()
            return
        if what == "columns":
            self._guarded(self.runner.refresh)()
            return
        for widget in (self.progress, self.cancel):
            widget.setVisible(analysis.busy)
        self.save.setVisible(not analysis.busy)
        self.runner.run.setEnabled(not analysis.busy)
        self.progress.setRange(0, (task and task.total) or 0)
        self.progress.setValue(task.done if task else 0)
        self.status.setText(f"{task.label}…" if task else "".join(analysis.notes[-1:]))

    def _show_results(self) -> None:
        assert self.scene is not None
        analysis = self.scene.analysis
        last = analysis.latest[-1].call if analysis.latest else None
        if analysis.error is not None:
            show_error(analysis.error)
            analysis.error = None
        elif last is not None and last.function in ("save", "write"):
            show_info(f"Saved to {last.arguments[1]}.")
        if is_new := analysis.stored not in (
            None,
            self.view.key.value,
        ) and analysis.stored in pt.get_keys(analysis.adata):
            self.tabs.setCurrentIndex(0)
        self.view.refresh(analysis.stored if is_new else self.view.key.value)
        self.runner.refresh()
        analysis.stored = None

    def _cancel(self) -> None:
        assert self.scene is not None
        self.scene.analysis.cancel()

    def _save(self) -> None:
        assert self.scene is not None
        analysis = self.scene.analysis
        if analysis.has_store():
            analysis.start([analysis.saving()])
        elif path := QFileDialog.getSaveFileName(self, "Save as", "result.zarr", "*.zarr *.h5ad")[
            0
        ]:
            analysis.start([step("write", ADATA, path)])
