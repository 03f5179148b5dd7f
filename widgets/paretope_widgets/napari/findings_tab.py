"""The dock's tab that shows what views make of the stored results."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import pandas as pd
from qtpy.QtCore import Qt
from qtpy.QtGui import QPixmap
from qtpy.QtWidgets import QFormLayout, QLabel, QTableWidget, QTableWidgetItem, QVBoxLayout, QWidget

from paretope.plugins import Result
from paretope_widgets import results
from paretope_widgets.napari.form import Menu, plain_label
from paretope_widgets.napari.scene import Scene
from paretope_widgets.pictures import Picture, as_text, pictures_of

_MAX_ROWS, _PICTURE_WIDTH = 150, 305
_NOTHING = "Nothing is known yet. Choose “Describe the archetypes” under Run."


class FindingsTab(QWidget):
    """One result's title, sentences, figures and tables. It is drawn only while it is in sight."""

    def __init__(self, scene: Scene, guarded: Callable[..., Any]) -> None:
        super().__init__()
        self._scene, self._guarded, self._stale = scene, guarded, True
        self._results: dict[tuple[str, str], Result] = {}
        self.result, self.archetype, self.tables = Menu(), Menu(), Menu()
        self.title, self.text, self.table = plain_label(), plain_label(), QTableWidget()
        self.title.setStyleSheet("font-weight: bold")
        self.table.verticalHeader().hide()
        self.table.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.table.setMinimumHeight(220)
        self.figures, self._contents = QVBoxLayout(), dict[str | None, pd.DataFrame]()
        layout, choices = QVBoxLayout(self), QFormLayout()
        choices.addRow("Show", self.result)
        choices.addRow("Archetype", self.archetype)
        layout.addLayout(choices)
        layout.addWidget(self.title)
        layout.addWidget(self.text)
        layout.addLayout(self.figures)
        layout.addWidget(self.tables)
        layout.addWidget(self.table, 1)
        layout.addStretch()
        for menu in (self.result, self.archetype):
            menu.currentIndexChanged.connect(guarded(self._show_page))
        self.tables.currentIndexChanged.connect(guarded(self._show_table))

    def refresh(self) -> None:
        """List the results anew, and show the newest; or do so on coming into sight."""
        self._stale = not self.isVisible()
        if self._stale:
            return
        adata, placed, before = self._scene.analysis.adata, self._scene.placed, self._results
        listed = [] if placed is None else results.of_placement(adata, placed)
        self._results = {(each.kind, each.name): each for each in listed}
        newest = [] if list(before) == list(self._results) else list(self._results)[-1:]
        self.result.offer([(name, (kind, name)) for kind, name in self._results], *newest)
        names = () if placed is None else placed.names
        self.archetype.offer([("all", None), *((name, name) for name in names)])
        self._show_page()

    def showEvent(self, event: Any) -> None:
        """Catch up with what changed while it was out of sight."""
        if self._stale:
            self._guarded(self.refresh)()

    def _show_page(self) -> None:
        while (item := self.figures.takeAt(0)) is not None:
            item.widget().hide()
            item.widget().deleteLater()
        title, sentences, self._contents = "", [_NOTHING], {}
        if (result := self._results.get(self.result.value)) is not None:
            page = (shown := results.show(replace(result, archetype=self.archetype.value))).page
            title, sentences = page.title, [shown.problem, page.verdict, *page.sentences]
            for each in pictures_of(page):
                self.figures.addWidget(self._label_of(each))
                self.figures.addWidget(plain_label(each.caption))
            tables = [(None, page.table), *page.details.items()]
            self._contents = {name: t for name, t in tables if t is not None and t.shape[1]}
        self.title.setText(title)
        self.text.setText(" ".join(filter(None, sentences)))
        self.tables.offer([(name or "main table", name) for name in self._contents])
        self.tables.setVisible(len(self._contents) > 1)
        self.table.setVisible(bool(self._contents))
        self._show_table()

    def _label_of(self, picture: Picture) -> QLabel:
        label, pixels, ratio = plain_label(picture.problem), QPixmap(), self.devicePixelRatioF()
        if pixels.loadFromData(picture.image):
            smooth = Qt.TransformationMode.SmoothTransformation
            pixels = pixels.scaledToWidth(round(ratio * _PICTURE_WIDTH), smooth)
            pixels.setDevicePixelRatio(ratio)
            label.setPixmap(pixels)
        return label

    def _show_table(self) -> None:
        heading, *rows = as_text(self._contents.get(self.tables.value, pd.DataFrame())[:_MAX_ROWS])
        self.table.setRowCount(len(rows))
        self.table.setColumnCount(len(heading))
        self.table.setHorizontalHeaderLabels(heading)
        for row, texts in enumerate(rows):
            for column, text in enumerate(texts):
                self.table.setItem(row, column, QTableWidgetItem(text))
        self.table.resizeColumnsToContents()
