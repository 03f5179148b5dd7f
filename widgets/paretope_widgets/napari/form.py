"""Qt forms, generated from fields."""

from collections.abc import Callable, Mapping
from html import escape
from typing import Any

from anndata import AnnData
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QLabel,
    QLineEdit,
    QListWidget,
    QVBoxLayout,
    QWidget,
)

from paretope_widgets import forms
from paretope_widgets.interactive.calls import Call, configured


def plain_label(text: str = "") -> QLabel:
    """Return a label that wraps, and never reads its text as HTML."""
    label = QLabel(text, wordWrap=True, textFormat=Qt.TextFormat.PlainText)
    label.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
    return label


class Menu(QComboBox):
    """A drop-down menu of any Python values. Only the user's changes are signalled."""

    def __init__(self, options: list[tuple[str, Any]] | None = None) -> None:
        super().__init__()
        self._values: list[Any] = []
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.offer(options or [])

    @property
    def value(self) -> Any:
        """The chosen value."""
        return self._values[self.currentIndex()] if self._values else None

    def choose(self, value: Any) -> bool:
        """Choose a value as the user would, and say whether it is on offer."""
        if offered := value in self._values:
            self.setCurrentIndex(self._values.index(value))
        return offered

    def offer(self, options: list[tuple[str, Any]], *preferred: Any) -> None:
        """Change the options. The choice is the preferred value, else the one before."""
        wanted, self._values = [*preferred, self.value], [value for _, value in options]
        self.blockSignals(True)
        self.clear()
        self.addItems([label for label, _ in options])
        self.setCurrentIndex(next((self._values.index(v) for v in wanted if v in self._values), 0))
        self.blockSignals(False)


class Form(QWidget):
    """A control for each field, with its description as the tooltip."""

    def __init__(self, fields: list[forms.Field]) -> None:
        super().__init__()
        self.fields: list[forms.Field] = []
        self.controls: dict[str, Any] = {}
        self._rows = QFormLayout(self)
        self._rows.setContentsMargins(0, 0, 0, 0)
        self.offer(fields)

    def offer(self, fields: list[forms.Field]) -> None:
        """Change the fields. Those that stay keep what was typed or chosen."""
        if fields == self.fields:
            return
        before, held = self.fields, self.held
        kept = (each for each in fields if any(map(each.continues, before)))
        self._fill(fields, {each.name: each.kept(held[each.name]) for each in kept})

    def show_values(self, values: Mapping[str, Any]) -> None:
        """Show these parameters, and the defaults of the others."""
        self._fill(self.fields, {each.name: each.showing(values) for each in self.fields})

    def _fill(self, fields: list[forms.Field], held: Mapping[str, Any]) -> None:
        while self._rows.rowCount():
            self._rows.removeRow(0)
        self.fields, self.controls = fields, {}
        for each in fields:
            self.controls[each.name] = control = _control(each, held.get(each.name, each.initial))
            control.setToolTip(f"<p>{escape(each.description)}</p>")
            self._rows.addRow(each.label, control)

    @property
    def held(self) -> dict[str, Any]:
        """What each control holds."""
        return {each.name: _held(each, self.controls[each.name]) for each in self.fields}

    @property
    def values(self) -> dict[str, Any]:
        """The parameters that differ from their defaults."""
        return forms.changed(self.fields, self.held)


class PluginForm(QWidget):
    """A menu of one kind's installed plugins, and the chosen one's form."""

    def __init__(self, kind: str, first: str | None, data: Callable[[], AnnData | None]) -> None:
        super().__init__()
        self.kind, self._first, self._data = kind, first, data
        self.menu, self._summary, self.form = Menu(), plain_label(), Form([])
        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widget in (self.menu, self._summary, self.form):
            layout.addWidget(widget)
        self.menu.currentIndexChanged.connect(lambda _: self.refresh())

    def refresh(self) -> None:
        """List the plugins and the data's columns anew."""
        names = [(name, name) for name in forms.plugin_names(self.kind, self._first)]
        self.menu.offer([(f"no {self.kind}", None)] * (self._first is None) + names)
        name = self.menu.value
        self.choice = choice = name and forms.plugin_choice(self.kind, name, self._data())
        self._summary.setText(choice.summary if choice else "")
        self.form.offer(choice.fields if choice else [])

    def show_plugin(self, name: str | None, parameters: Mapping[str, Any]) -> None:
        """Choose a plugin, if it is installed, and show its parameters."""
        if self.menu.choose(name):
            self.form.show_values(parameters)

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters that differ from their defaults."""
        return self.choice.parameters(self.form.held) if self.choice else {}

    @property
    def argument(self) -> str | Call:
        """The configured plugin, as a verb takes it."""
        return configured(self.kind, self.menu.value, self.parameters)


def _control(field: forms.Field, held: Any) -> Any:
    if field.control == "choices":
        box = QListWidget(selectionMode=QListWidget.SelectionMode.MultiSelection, maximumHeight=80)
        box.addItems([label for label, _ in field.options])
        for place, (_, value) in enumerate(field.options):
            box.item(place).setSelected(value in held)
        return box
    if field.control == "choice":
        menu = Menu()
        menu.offer(field.options, held)
        return menu
    return QCheckBox(checked=held) if field.control == "check" else QLineEdit(held)


def _held(field: forms.Field, control: Any) -> Any:
    if field.control == "choices":
        return [each for n, each in enumerate(field.choices or ()) if control.item(n).isSelected()]
    if field.control == "choice":
        return control.value
    return control.isChecked() if field.control == "check" else control.text()
