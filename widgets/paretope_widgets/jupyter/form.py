"""Forms, generated from fields."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ipywidgets as w
from anndata import AnnData

from paretope_widgets import forms
from paretope_widgets.interactive.calls import Call, configured
from paretope_widgets.jupyter.parts import html, offer, say

_LOOK = {"style": {"description_width": "7.5em"}, "layout": {"width": "22em", "flex": "none"}}


class Form(w.VBox):
    """A control for each field, with its description beside it."""

    def __init__(self, fields: list[forms.Field]) -> None:
        super().__init__()
        self.fields: list[forms.Field] = []
        self.controls: dict[str, Any] = {}
        self.children: Sequence[w.HBox]
        self.offer(fields)

    def offer(self, fields: list[forms.Field]) -> None:
        """Change the fields. Those that stay keep their control, which may be in use just now."""
        before, self.fields = list(zip(self.fields, self.children, strict=True)), fields
        self.children = [_row(each, before) for each in fields]
        self.controls = {
            each.name: row.children[0] for each, row in zip(fields, self.children, strict=True)
        }

    def show_values(self, values: Mapping[str, Any]) -> None:
        """Show these parameters, and the defaults of the others."""
        for each in self.fields:
            self.controls[each.name].value = each.showing(values)

    @property
    def held(self) -> dict[str, Any]:
        """What each control holds."""
        return {name: control.value for name, control in self.controls.items()}

    @property
    def values(self) -> dict[str, Any]:
        """The parameters that differ from their defaults."""
        return forms.changed(self.fields, self.held)


class PluginForm(w.VBox):
    """A menu of one kind's installed plugins, and the chosen one's form."""

    def __init__(
        self,
        kind: str,
        first: str | None,
        data: Callable[[], AnnData | None],
        *,
        only: bool = False,
    ) -> None:
        self.kind, self._first, self._data, self._only = kind, first, data, only
        self.menu = w.Dropdown(description=kind, **_LOOK)
        self.form, self._summary = Form([]), w.HTML()
        self.choice: forms.PluginChoice | None = None
        head = [self._summary] if only else [self.menu, self._summary]
        super().__init__([w.HBox(head), self.form])
        self.refresh()
        self.menu.observe(lambda _: self._load(), "value")

    def refresh(self) -> None:
        """List the plugins and the data's columns anew."""
        names = forms.plugin_names(self.kind, self._first)[: 1 if self._only else None]
        offer(self.menu, [("none", None)] * (self._first is None) + [(n, n) for n in names])
        self._load()

    def show_plugin(self, name: str | None, parameters: Mapping[str, Any]) -> None:
        """Choose a plugin, if it is installed, and show its parameters."""
        if name in dict(self.menu.options).values():
            self.menu.value = name
            self.form.show_values(parameters)

    @property
    def parameters(self) -> dict[str, Any]:
        """The parameters that differ from their defaults."""
        return {} if self.choice is None else self.choice.parameters(self.form.held)

    @property
    def argument(self) -> str | Call | None:
        """The configured plugin, as a verb takes it."""
        return (
            None
            if self.choice is None
            else configured(self.kind, self.choice.name, self.parameters)
        )

    def _load(self) -> None:
        name = self.menu.value
        self.choice = choice = name and forms.plugin_choice(self.kind, name, self._data())
        self._summary.value = (
            html(choice.summary, "error" if choice.problem else "") if choice else ""
        )
        self.form.offer(choice.fields if choice else [])


def _row(field: forms.Field, before: list[tuple[forms.Field, w.HBox]]) -> w.HBox:
    for old, row in before:
        if field.continues(old):
            if field.choices != old.choices:
                control = row.children[0]
                with control.hold_sync():
                    control.options, control.value = field.options, field.kept(control.value)
            return row
    return w.HBox([_control(field), say(field.description, "quiet")])


def _control(field: forms.Field) -> Any:
    common, options = {"description": field.label, "value": field.initial, **_LOOK}, field.options
    if field.control == "choices":
        return w.SelectMultiple(options=options, rows=min(len(options), 4) or 1, **common)
    if field.control == "choice":
        return w.Dropdown(options=options, **common)
    return w.Checkbox(**common) if field.control == "check" else w.Text(**common)
