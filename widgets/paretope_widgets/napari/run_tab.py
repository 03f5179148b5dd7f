"""The dock's tab that runs plugins."""

from collections.abc import Callable
from typing import Any

from qtpy.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QVBoxLayout,
    QWidget,
)

from paretope import defaults
from paretope.errors import InputError
from paretope_widgets.interactive import actions
from paretope_widgets.interactive.analysis import Job
from paretope_widgets.interactive.calls import ADATA, Call, located, step
from paretope_widgets.interactive.settings import SettingsForms
from paretope_widgets.napari.form import Form, Menu, PluginForm, plain_label
from paretope_widgets.napari.scene import Scene
from paretope_widgets.results import key_added

_ACTIONS = {
    "optimizer": "Fit archetypes here",
    "mapper": "Map archetypes onto this tissue",
    "characterizer": "Describe the archetypes",
}


class RunTab(QWidget):
    """A form for any plugin that fits, maps or describes archetypes."""

    def __init__(self, scene: Scene, guarded: Callable[..., Any]) -> None:
        super().__init__()
        self._scene = scene
        self.action = Menu([(label, kind) for kind, label in _ACTIONS.items()])
        self.fit = fit = SettingsForms(Form, PluginForm, scene.analysis)
        self.plugins = {"optimizer": fit.plugins["optimizer"]} | {
            kind: PluginForm(kind, first, lambda: scene.analysis.adata)
            for kind, first in (
                ("mapper", defaults.MAPPER),
                ("characterizer", defaults.CHARACTERIZER),
            )
        }
        more, unfold = QWidget(visible=False), QCheckBox("More options")
        unfold.toggled.connect(more.setVisible)
        self.criterion = PluginForm("criterion", None, lambda: scene.analysis.adata)
        starts = self.criterion, fit.plugins["initializer"], fit.plugins["coreset"]
        _stack(
            more,
            fit.options,
            *starts,
            plain_label("Preprocessing"),
            fit.embedder,
            fit.preprocessing,
        )
        self._fit_rows = _stack(QWidget(), fit.k, unfold, more)
        self.reference = QLineEdit(placeholderText="a result, or a table of profiles")
        self._reference_row, self.run = QWidget(), QPushButton("Run")
        line = QHBoxLayout(self._reference_row)
        line.setContentsMargins(0, 0, 0, 0)
        line.addWidget(self.reference)
        for label, ask in (
            ("File…", lambda: QFileDialog.getOpenFileName(self)[0]),
            ("Store…", lambda: QFileDialog.getExistingDirectory(self)),
        ):
            line.addWidget(button := QPushButton(label))
            button.clicked.connect(
                lambda *_, ask=ask: self.reference.setText(ask() or self.reference.text())
            )
        layout = QVBoxLayout(self)
        for widget in (
            self.action,
            self._reference_row,
            *self.plugins.values(),
            self._fit_rows,
            self.run,
        ):
            layout.addWidget(widget)
        layout.addStretch()
        self.action.currentIndexChanged.connect(guarded(self.refresh))
        self.run.clicked.connect(guarded(lambda: scene.analysis.start(self._steps())))

    def refresh(self) -> None:
        """Show the chosen action's form."""
        kind = self.action.value
        (self.fit if kind == "optimizer" else self.plugins[kind]).refresh()
        self.criterion.refresh()
        for each, form in self.plugins.items():
            form.setVisible(each == kind)
        self._fit_rows.setVisible(kind == "optimizer")
        self._reference_row.setVisible(kind == "mapper")

    def _steps(self) -> Job:
        kind, analysis, placed = self.action.value, self._scene.analysis, self._scene.placed
        if kind == "optimizer" and self.criterion.menu.value is not None:
            settings, criterion = self.fit.read(), self.criterion.argument
            return actions.comparing(analysis.adata, analysis.key, settings, criterion)
        if kind == "optimizer":
            return actions.fitting(analysis.adata, analysis.key, self.fit.read())
        plugin = self.plugins[kind].argument
        if kind == "mapper":
            if not (path := self.reference.text().strip()):
                raise InputError("Choose the result or table of profiles to map from.")
            return [
                step("project", Call("widgets.read_reference", (located(path),)), ADATA, plugin)
            ]
        if placed is None:
            raise InputError("There are no archetypes yet. Fit or map some first.")
        added = key_added(self.plugins[kind].menu.value)
        return [step("characterize", ADATA, plugin, key=placed.key, **added)]


def _stack(parent: QWidget, *widgets: QWidget) -> QWidget:
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return parent
