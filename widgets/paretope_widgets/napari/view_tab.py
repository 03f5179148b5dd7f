"""The dock's tab of colours, the archetype space and selections."""

from collections.abc import Callable
from html import escape
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.backends.backend_qtagg import FigureCanvasQTAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from qtpy.QtCore import QStringListModel, Qt, QTimer
from qtpy.QtWidgets import (
    QCompleter,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QLineEdit,
    QPushButton,
    QSlider,
    QVBoxLayout,
    QWidget,
)

import paretope as pt
from paretope.errors import InputError
from paretope_widgets.current import placement_of
from paretope_widgets.interactive import summaries
from paretope_widgets.interactive.calls import ADATA, Call
from paretope_widgets.interactive.lasso import LassoPlot
from paretope_widgets.napari.form import Menu, plain_label
from paretope_widgets.napari.regions import Regions
from paretope_widgets.napari.scene import Scene
from paretope_widgets.plots.cells import draw
from paretope_widgets.plots.colouring import RAMP, Colouring, colour_choices
from paretope_widgets.plots.layouts import axis_names, lay_out, views_of

_HINT = "Drag around cells above, or draw a region on the tissue."
_ON_AXES = ("polytope", "scores")
_STEPS, _MAX_LEGEND = 100, 40


class ViewTab(QWidget):
    """Chooses what the scene shows, and links the tissue with the archetype space."""

    def __init__(self, scene: Scene, guarded: Callable[..., Any]) -> None:
        super().__init__()
        self._scene, self._guarded = scene, guarded
        self._inside = self._drawn()
        self.regions = Regions(scene, guarded(self._from_regions))
        self.key, self.section, self.colour, self.view = Menu(), Menu(), Menu(), Menu()
        self.gene = QLineEdit(placeholderText="a gene, then Enter")
        self.threshold = QSlider(Qt.Orientation.Horizontal, maximum=_STEPS)
        self.legend = QLabel(wordWrap=True, textFormat=Qt.TextFormat.RichText)
        self.canvas = FigureCanvasQTAgg(Figure(figsize=(3.8, 3.1), dpi=80))
        self.canvas.setMinimumSize(300, 260)
        self.plot = LassoPlot(
            self.canvas.figure, lambda outline: guarded(lambda: self._lasso(outline))()
        )
        self.summary, self.hover = plain_label(_HINT), plain_label()
        self.draw_region, self.clear = QPushButton("Draw a region"), QPushButton("Clear")
        self.column, self.keep = QLineEdit(scene.analysis.free_column()), QPushButton("Keep in obs")
        self.refusal = plain_label()
        self._later = QTimer(self, singleShot=True, interval=30)  # lets the tissue be drawn first
        self._arrange()
        for signal, action in (
            (self.key.currentIndexChanged, self._change_result),
            (self.section.currentIndexChanged, self._change_section),
            (self.colour.currentIndexChanged, self._recolour),
            (self.gene.returnPressed, self._recolour),
            (self.threshold.valueChanged, self._cut),
            (self.view.currentIndexChanged, self._lay_out),
            (self.draw_region.clicked, self.regions.begin),
            (self.clear.clicked, lambda: self._lasso([])),
            (self.column.textChanged, self._check_column),
            (self.keep.clicked, self.keep_selection),
            (self._later.timeout, self._draw_space),
        ):
            signal.connect(guarded(action))
        self.canvas.mpl_connect("resize_event", lambda _: self._later.start())

    def _arrange(self) -> None:
        layout, self._form = QVBoxLayout(self), QFormLayout()
        rows = {
            "Result": self.key,
            "Section": self.section,
            "Colour": self.colour,
            "Gene": self.gene,
        }
        for label, widget in {**rows, "Threshold": self.threshold, "Space": self.view}.items():
            self._form.addRow(label, widget)
        layout.addLayout(self._form)
        layout.addWidget(self.legend)
        layout.addWidget(self.canvas, 1)
        layout.addWidget(self.summary)
        for widgets in ((self.draw_region, self.clear), (self.column, self.keep)):
            layout.addLayout(line := QHBoxLayout())
            for widget in widgets:
                line.addWidget(widget)
        layout.addWidget(self.refusal)
        self.refusal.hide()
        self.hover.setMinimumHeight(2 * self.hover.fontMetrics().lineSpacing() + 4)
        layout.addWidget(self.hover)

    def refresh(self, key: str | None) -> None:
        """Show the result under `key`, or the first."""
        scene, adata = self._scene, self._scene.analysis.adata
        scene.show_result(placed := placement_of(adata, key))
        self.regions.show()
        self.key.offer([(name, name) for name in pt.get_keys(adata)], placed and placed.key)
        self.section.offer([(s.name, s.name) for s in scene.sections], scene.section.name)
        plain = [("nothing", (None, None))] * (placed is None)
        self.colour.offer([*plain, *colour_choices(adata, placed)])
        self.view.offer([] if placed is None else _views(placed))
        genes = QStringListModel(list(map(str, adata.var_names)), self)
        self.gene.setCompleter(
            QCompleter(genes, self, caseSensitivity=Qt.CaseSensitivity.CaseInsensitive)
        )
        for menu in (self.key, self.section, self.view):
            self._form.setRowVisible(menu, menu.count() > (menu is self.section))
        self._lay_out()
        self._recolour()
        self._summarise()

    def show_hover(self, viewer: Any, event: Any) -> None:
        """Name the cell under the mouse."""
        self.hover.setText(self._scene.describe(event.position))

    def _change_result(self) -> None:
        self.refresh(key := self.key.value)
        if key != self.key.value:  # it is out of date, and its error says why
            pt.get_placement(self._scene.analysis.adata, key)

    def _change_section(self) -> None:
        self._scene.show_section(self._scene.sections[self.section.currentIndex()])
        self.regions.show()

    def _recolour(self) -> None:
        name, kind = self.colour.value
        self._form.setRowVisible(self.gene, kind == "gene")
        self._scene.colour_by(self.gene.text().strip() or None if kind == "gene" else name, kind)
        self.threshold.blockSignals(True)
        self.threshold.setValue(0)
        self.threshold.blockSignals(False)
        self.threshold.setEnabled(self._scene.colouring.strength is not None)
        self._show_legend()

    def _cut(self) -> None:
        low, high = self._scene.colouring.span
        share = self.threshold.value() / _STEPS
        self._scene.threshold = low + share * (high - low) if share else None
        self._scene.redraw()
        self._show_legend()

    def _show_legend(self) -> None:
        cut = self._scene.threshold
        self.legend.setText(
            _legend(self._scene.colouring) + ("" if cut is None else f"<br>Hidden below {cut:.2f}")
        )
        self._later.start()

    def _lay_out(self) -> None:
        placed = self._scene.placed
        self._layout = None if placed is None else lay_out(placed, *self.view.value)
        self._later.start()

    def _draw_space(self) -> None:
        placed, layout, colouring = self._scene.placed, self._layout, self._scene.shown_colouring
        self.canvas.setVisible(layout is not None)
        if placed is not None and layout is not None:
            self.plot.show(lambda ax: draw(ax, placed, layout, colouring, legend=False), id(layout))

    def _lasso(self, outline: list[Any]) -> None:
        self.regions.clear()
        inside = None
        if outline:
            options = dict(
                zip(("view", "dims", "key"), (*self.view.value, self.key.value), strict=True)
            )
            inside = Call("widgets.inside", (ADATA, outline), options)
        self._select(inside)

    def _from_regions(self) -> None:
        self._select(self._drawn())

    def _drawn(self) -> Call | None:
        drawn = self._scene.drawn
        return Call("widgets.inside", (ADATA,), {"regions": drawn}) if drawn else None

    def _select(self, inside: Call | None) -> None:
        scene, self._inside = self._scene, inside
        scene.selection = None if inside is None else inside.run(scene.analysis.variables)
        self._summarise()
        scene.redraw()
        self._later.start()

    def _summarise(self) -> None:
        placed, chosen = self._scene.placed, self._scene.selection
        self.summary.setText(_HINT if chosen is None else summaries.of_selection(placed, chosen))

    def _check_column(self) -> None:
        try:
            self._scene.analysis.checked_column(self.column.text())
            self.refusal.clear()
        except InputError as error:
            self.refusal.setText(str(error))
        self.refusal.setVisible(bool(self.refusal.text()))
        self.keep.setEnabled(not self.refusal.text())

    def keep_selection(self) -> None:
        """Store the selection as a column, with its outlines if it was drawn on the tissue."""
        if self._inside is None or self._scene.selection is None:
            raise InputError(f"Nothing is selected. {_HINT}")
        analysis = self._scene.analysis
        if not np.array_equal(
            chosen := self._inside.run(analysis.variables), self._scene.selection
        ):
            raise InputError("The outline was drawn on an earlier fit. Draw it again.")
        analysis.store(analysis.selecting(self.column.text(), self._inside), chosen)
        self.column.setText(analysis.free_column())
        self.regions.clear()
        self.refresh(self.key.value)


def _views(placed: pt.Placement) -> list[tuple[str, Any]]:
    """List the views, each with the pairs of axes that are worth a look."""
    names = axis_names(placed) if isinstance(placed, pt.Fit) else placed.names
    pairs = [(x, y) for y in range(min(len(names), 6)) for x in range(y)] or [(0, 0)]
    return [
        (f"{view}: {names[x]}, {names[y]}" if view in _ON_AXES else view, (view, (x, y)))
        for view in views_of(placed)
        for x, y in (pairs if view in _ON_AXES else pairs[:1])
    ]


def _legend(colouring: Colouring) -> str:
    title = f"<b>{escape(colouring.title)}</b><br>"
    if colouring.limits is not None:
        shades = map(to_hex, colormaps[RAMP](np.linspace(0, 1, 48)))
        ramp = "".join(f'<span style="background:{shade}">&nbsp;</span>' for shade in shades)
        return f"{title}{colouring.limits[0]:.3g} {ramp} {colouring.limits[1]:.3g}"
    entries = list((colouring.categories or {}).items())
    listed = [
        f'<span style="color:{c}">●</span>&nbsp;{escape(n)}' for n, c in entries[:_MAX_LEGEND]
    ]
    return title + " &nbsp;".join(listed) + " …" * (len(entries) > _MAX_LEGEND)
