"""The dock's tab that runs plugins."""

from collections.abc import Callable, Container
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

import paretope as pt
from paretope import defaults
from paretope.errors import InputError
from paretope_widgets.interactive import actions
from paretope_widgets.interactive.analysis import Job
from paretope_widgets.interactive.calls import ADATA, Call, free_name, located, step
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
        self.reference = QLineEdit(placeholderText="a reference, a result, or a table of profiles")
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
        self.question, self.key = plain_label(), QLineEdit()
        self._asking = _stack(QWidget(visible=False), self.question, self.key)
        layout = QVBoxLayout(self)
        for widget in (
            self.action,
            self._reference_row,
            *self.plugins.values(),
            self._fit_rows,
            self._asking,
            self.run,
        ):
            layout.addWidget(widget)
        layout.addStretch()
        self.action.currentIndexChanged.connect(guarded(self.refresh))
        self.run.clicked.connect(guarded(self._run))
        self.key.returnPressed.connect(self.run.click)
        self.key.textChanged.connect(guarded(self._label_button))
        for kind in ("mapper", "characterizer"):
            self.plugins[kind].menu.currentIndexChanged.connect(guarded(self._stop_asking))

    def refresh(self) -> None:
        """Show the chosen action's form."""
        kind = self.action.value
        (self.fit if kind == "optimizer" else self.plugins[kind]).refresh()
        self.criterion.refresh()
        for each, form in self.plugins.items():
            form.setVisible(each == kind)
        self._fit_rows.setVisible(kind == "optimizer")
        self._reference_row.setVisible(kind == "mapper")
        self._stop_asking()

    def _run(self) -> None:
        """Start the job, or first ask for a key if its usual one holds a result."""
        usual, taken = self._keys()
        asked = not self._asking.isHidden()
        if not (key := self.key.text().strip() if asked else usual):
            raise InputError("The result needs a key.")
        job = self._steps(key)
        if key in taken and not asked:
            self.question.setText(
                f"There is a result under {key!r}. Store the new one under this key, or type that "
                "one to replace it."
            )
            self._asking.show()
            self.key.setText(free_name(key, taken))
            self.key.setFocus()
        else:
            self._stop_asking()
            self._scene.analysis.start(job)

    def _keys(self) -> tuple[str, Container[str]]:
        """Return the key that the chosen action usually writes, and those that are taken."""
        kind, analysis, placed = self.action.value, self._scene.analysis, self._scene.placed
        if kind == "optimizer":
            return analysis.key, pt.get_keys(analysis.adata)
        name = pt.plugins.find(kind, chosen := self.plugins[kind].menu.value).name
        if kind == "mapper":
            return f"archetypes_{name}", pt.get_keys(analysis.adata)
        found = {} if placed is None else pt.get_findings(analysis.adata, placed.key)
        return key_added(chosen).get("key_added", name), found

    def _label_button(self) -> None:
        replaces = not self._asking.isHidden() and self.key.text().strip() in self._keys()[1]
        self.run.setText("Run and replace" if replaces else "Run")

    def _stop_asking(self) -> None:
        self._asking.hide()
        self._label_button()

    def _steps(self, key: str) -> Job:
        kind, analysis, placed = self.action.value, self._scene.analysis, self._scene.placed
        if kind == "optimizer" and self.criterion.menu.value is not None:
            settings, criterion = self.fit.read(), self.criterion.argument
            return actions.comparing(analysis.adata, key, settings, criterion)
        if kind == "optimizer":
            return actions.fitting(analysis.adata, key, self.fit.read())
        plugin = self.plugins[kind].argument
        if kind == "mapper":
            if not (path := self.reference.text().strip()):
                raise InputError("Choose the reference, result or table of profiles to map from.")
            reference = Call("widgets.read_reference", (located(path),))
            return [step("project", reference, ADATA, plugin, key_added=key)]
        if placed is None:
            raise InputError("There are no archetypes yet. Fit or map some first.")
        return [step("characterize", ADATA, plugin, key=placed.key, key_added=key)]


def _stack(parent: QWidget, *widgets: QWidget) -> QWidget:
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return parent
