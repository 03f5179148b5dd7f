"""The dock widget."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import napari
from napari.utils.notifications import show_error
from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import (
    QFileDialog,
    QHBoxLayout,
    QOpenGLWidget,
    QProgressBar,
    QPushButton,
    QScrollArea,
    QTabWidget,
    QVBoxLayout,
    QWidget,
)

import paretope as pt
from paretope_widgets.interactive.analysis import showing
from paretope_widgets.interactive.calls import ADATA, step
from paretope_widgets.napari.findings_tab import FindingsTab
from paretope_widgets.napari.form import plain_label
from paretope_widgets.napari.run_tab import RunTab
from paretope_widgets.napari.scene import Scene
from paretope_widgets.napari.view_tab import ViewTab
from paretope_widgets.results import explained

_EMPTY = (
    "Open an h5ad file, a zarr store or a SpatialData store with the File menu, or try "
    "File › Open Sample › Simulated tissue."
)
_N_NOTES = 3


class Dock(QWidget):
    """Controls the tissue whose layer is selected, which at first is the one opened last."""

    _heard = Signal(str)  # carries a job's news from its thread to Qt's
    view: ViewTab
    runner: RunTab
    findings: FindingsTab

    def __init__(self, napari_viewer: "napari.Viewer") -> None:
        super().__init__()
        self.viewer = napari_viewer
        self.scene: Scene | None = None
        self.tabs, self.status, self.progress = QTabWidget(), plain_label(_EMPTY), QProgressBar()
        self.cancel, self.save = QPushButton("Cancel"), QPushButton("Save results")
        self.undo = QPushButton("Undo")
        layout, line = QVBoxLayout(self), QHBoxLayout()
        layout.addWidget(self.tabs, 1)
        layout.addWidget(self.status)
        layout.addLayout(line)
        for widget in (self.progress, self.cancel, self.undo, self.save):
            line.addWidget(widget)
            widget.hide()
        self.setMinimumWidth(370)
        self._heard.connect(self._hear, Qt.ConnectionType.QueuedConnection)
        self.cancel.clicked.connect(self._cancel)
        self.undo.clicked.connect(self._guarded(self._undo))
        self.save.clicked.connect(self._guarded(self._save))
        self._soon = QTimer(self, singleShot=True, interval=0)
        self._soon.timeout.connect(self._guarded(self._adopt))
        self.viewer.layers.events.inserted.connect(self._notice_layer)
        self.viewer.layers.selection.events.active.connect(self._notice_layer)
        self.viewer.layers.events.removing.connect(self._prepare_removal)
        self._adopt()

    def _notice_layer(self, _: Any) -> None:
        self._soon.start()

    def _prepare_removal(self, _: Any) -> None:
        """Make the canvas's OpenGL context the current one.

        napari frees a layer's buffers in whichever that is, and would crash at a later draw.
        """
        window: QWidget = self
        while (parent := window.parentWidget()) is not None:
            window = parent
        for canvas in window.findChildren(QOpenGLWidget):
            canvas.makeCurrent()

    def _adopt(self) -> None:
        layers = self.viewer.layers
        tags = [layer.metadata.get("paretope", (None, None)) for layer in layers]
        whole = [scene for scene, name in tags if name == "cells"]
        active = [layer.metadata.get("paretope", (None,))[0] for layer in layers.selection]
        wanted = (*active, self.scene, *reversed(whole))
        scene = next((each for each in wanted if each in whole), None)
        if scene is None or scene is self.scene:
            return
        if self.scene is not None:
            self.scene.analysis.listeners.remove(self._tell)
            self.viewer.mouse_move_callbacks.remove(self.view.show_hover)
        self.scene = scene
        scene.attach(self.viewer)
        scene.analysis.listeners.append(self._tell)
        self.view, self.runner = ViewTab(scene, self._guarded), RunTab(scene, self._guarded)
        self.findings = FindingsTab(scene, self._guarded)
        self.view.key.currentIndexChanged.connect(self._guarded(self.findings.refresh))
        self.tabs.clear()
        for title, tab in (("View", self.view), ("Run", self.runner), ("Findings", self.findings)):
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
                with showing:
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
        self.undo.setVisible(not analysis.busy)
        self.undo.setEnabled(analysis.can_undo)
        self.runner.run.setEnabled(not analysis.busy)
        self.progress.setRange(0, (task and task.total) or 0)
        self.progress.setValue(task.done if task else 0)
        self.status.setText(f"{task.label}…" if task else " ".join(analysis.notes[-_N_NOTES:]))

    def _show_results(self) -> None:
        assert self.scene is not None
        analysis = self.scene.analysis
        if analysis.error is not None:
            show_error(analysis.error)
            analysis.error = None
        if is_new := analysis.stored not in (
            None,
            self.view.key.value,
        ) and analysis.stored in pt.get_keys(analysis.adata):
            self.tabs.setCurrentIndex(0)
        self.view.refresh(analysis.stored if is_new else self.view.key.value)
        self.runner.refresh()
        self.findings.refresh()
        if analysis.stored and [each.call.function for each in analysis.latest] == ["characterize"]:
            self.tabs.setCurrentIndex(2)
        analysis.stored = None

    def _cancel(self) -> None:
        assert self.scene is not None
        self.scene.analysis.cancel()

    def _undo(self) -> None:
        assert self.scene is not None
        self.scene.analysis.undo()

    def _save(self) -> None:
        assert self.scene is not None
        analysis = self.scene.analysis
        if self.scene.drawn:
            self.view.keep_selection()
        if analysis.has_store():
            analysis.start([analysis.saving()])
        elif path := QFileDialog.getSaveFileName(self, "Save as", "result.zarr", "*.zarr *.h5ad")[
            0
        ]:
            analysis.start([step("write", ADATA, path)])
