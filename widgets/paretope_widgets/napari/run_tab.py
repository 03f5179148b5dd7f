"""The dock's tab that runs plugins."""

from collections.abc import Callable
from typing import Any

import pandas as pd
from qtpy.QtWidgets import (
    QCheckBox,
    QFileDialog,
    QHBoxLayout,
    QLineEdit,
    QPushButton,
    QTableWidget,
    QTableWidgetItem,
    QVBoxLayout,
    QWidget,
)

import paretope as pt
from paretope.errors import InputError
from paretope_widgets.interactive import actions
from paretope_widgets.interactive.calls import ADATA, Call, Step, located, step
from paretope_widgets.interactive.settings import SettingsForms
from paretope_widgets.napari.form import Form, Menu, PluginForm, plain_label
from paretope_widgets.napari.scene import Scene

_ACTIONS = {
    "optimizer": "Fit archetypes here",
    "mapper": "Map archetypes onto this tissue",
    "characterizer": "Describe the archetypes",
}
_N_TOP = 15


class RunTab(QWidget):
    """A form for any optimizer, mapper or characterizer, and the table of the last findings."""

    def __init__(self, scene: Scene, guarded: Callable[..., Any]) -> None:
        super().__init__()
        self._scene = scene
        self.action = Menu([(label, kind) for kind, label in _ACTIONS.items()])
        self.fit = fit = SettingsForms(Form, PluginForm, scene.analysis)
        self.plugins = {"optimizer": fit.plugins["optimizer"]} | {
            kind: PluginForm(kind, first, lambda: scene.analysis.adata)
            for kind, first in (("mapper", "ulm"), ("characterizer", "profiles"))
        }
        more, unfold = QWidget(visible=False), QCheckBox("More options")
        unfold.toggled.connect(more.setVisible)
        starts = fit.plugins["initializer"], fit.plugins["coreset"]
        _stack(more, fit.options, *starts, plain_label("Preprocessing"), fit.preprocessing)
        self._fit_rows = _stack(QWidget(), fit.k, unfold, more)
        self.reference = QLineEdit(placeholderText="a result, or a table of profiles")
        self._reference_row, self.run, self.table = QWidget(), QPushButton("Run"), QTableWidget()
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
        layout.addWidget(self.table, 1)
        self.table.verticalHeader().hide()
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.action.currentIndexChanged.connect(guarded(self.refresh))
        self.run.clicked.connect(guarded(lambda: scene.analysis.start(self._steps())))

    def refresh(self) -> None:
        """Show the chosen action's form, and the latest findings."""
        kind, placed = self.action.value, self._scene.placed
        (self.fit if kind == "optimizer" else self.plugins[kind]).refresh()
        for each, form in self.plugins.items():
            form.setVisible(each == kind)
        self._fit_rows.setVisible(kind == "optimizer")
        self._reference_row.setVisible(kind == "mapper")
        found = (
            []
            if placed is None
            else pt.get_findings(self._scene.analysis.adata, placed.key).values()
        )
        self._show(next((_best(each) for each in reversed(list(found))), pd.DataFrame()))

    def _show(self, table: pd.DataFrame) -> None:
        self.table.setRowCount(len(table))
        self.table.setColumnCount(table.shape[1])
        self.table.setHorizontalHeaderLabels(list(map(str, table.columns)))
        for row, values in enumerate(table.itertuples(index=False)):
            for column, value in enumerate(values):
                text = f"{value:.3g}" if isinstance(value, float) else str(value)
                self.table.setItem(row, column, QTableWidgetItem(text))
        self.table.resizeColumnsToContents()

    def _steps(self) -> list[Step]:
        kind, analysis, placed = self.action.value, self._scene.analysis, self._scene.placed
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
        return [step("characterize", ADATA, plugin, key=placed.key)]


def _stack(parent: QWidget, *widgets: QWidget) -> QWidget:
    layout = QVBoxLayout(parent)
    layout.setContentsMargins(0, 0, 0, 0)
    for widget in widgets:
        layout.addWidget(widget)
    return parent


def _best(found: pt.Findings) -> pd.DataFrame:
    """Return a short table whole, and of a long one each archetype's highest scores."""
    table = found.table if len(found.table) <= 10 * _N_TOP else found.top(_N_TOP)
    return table.dropna(axis=1, how="all")
