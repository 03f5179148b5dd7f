"""What all panels share: their analysis, the status line, and safe buttons."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from html import escape
from typing import Any

import ipywidgets as w

from paretope.errors import InputError, NoFitError
from paretope_widgets.interactive.analysis import Analysis, Job, Source, showing
from paretope_widgets.jupyter.parts import STYLE, html
from paretope_widgets.results import explained

_STATUS_PAUSE = 0.1  # seconds between two messages of progress to the browser


class Panel(w.VBox):
    """A view of an analysis. On its own it has a status line, with the calls that it made."""

    title = ""

    def __init__(self, source: Source | Analysis, *, key: str = "archetypes") -> None:
        super().__init__()
        self.analysis = source if isinstance(source, Analysis) else Analysis(source, key)
        self.shown, self._stale, self._updating = source is not self.analysis, True, False
        self._buttons: list[w.Button] = []
        self._loop = _running_loop()
        self._body, self._notice = w.VBox(self.build()), w.HTML()
        status = [StatusLine(self.analysis)] if self.shown else []
        self.children = [self._notice, self._body, *status]
        self.add_class("paretope")
        self.analysis.listeners.append(self._hear)
        self.update()

    def build(self) -> list[w.Widget]:
        """Make the widgets."""
        raise NotImplementedError

    def refresh(self) -> None:
        """Show the data as it now is. An `InputError` says what is missing."""

    def update(self) -> None:
        """Refresh, if the panel is in sight and the data has changed."""
        if not (self.shown and self._stale):
            return
        with showing:
            self._stale, self._updating = False, True
            try:
                self.refresh()
                self._notice.value, self._body.layout.display = "", None
            except InputError as error:
                lacks_fit = isinstance(error, NoFitError)
                self._notice.value = html("Fit archetypes first." if lacks_fit else error, "quiet")
                self._body.layout.display = "none"
            finally:
                self._updating = False

    def guarded(self, action: Callable[..., Any]) -> Callable[..., None]:
        """Return a callback that shows its error in the status line, and not in the log."""

        def callback(*arguments: Any) -> None:
            with showing:  # a user's action waits for another thread's refresh, and is not lost
                if self._updating:
                    return
                self._loop, self.analysis.error = _running_loop() or self._loop, None
                try:
                    action(*arguments)
                except Exception as error:
                    self.analysis.error = explained(error)
            self.analysis.announce("status")

        return callback

    def watch(self, action: Callable[[], Any], *controls: w.Widget) -> None:
        """Call `action` when the user changes one of the controls."""
        for control in controls:
            control.observe(self.guarded(lambda _: action()), "value")

    def button(self, label: str, steps: Callable[[], Job], **look: Any) -> w.Button:
        """Return a button that runs steps in the background, and rests while any run."""
        button = w.Button(
            description=label, **{"button_style": "primary", "layout": {"width": "auto"}, **look}
        )
        button.on_click(self.guarded(lambda _: self.analysis.start(steps())))
        self._buttons.append(button)
        return button

    def _hear(self, what: str) -> None:
        if what == "status":
            for button in self._buttons:
                button.disabled = self.analysis.busy
            return
        if what == "columns" and self.shown:  # the panel in sight made the column
            return
        self._stale = True
        if self._loop is not None and self._loop.is_running():
            self._loop.call_soon_threadsafe(self.update)
        else:
            self.update()


class StatusLine(w.VBox):
    """Progress, Cancel and Undo, notes and errors, and the Python for the latest actions."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._last_shown = analysis, 0.0
        self._was_busy = False
        self.bar, self.label = w.FloatProgress(max=1), w.HTML()
        self.cancel = w.Button(description="Cancel", layout={"width": "auto"})
        self.cancel.on_click(lambda _: analysis.cancel())
        self.undo = w.Button(
            description="Undo", icon="undo", layout={"width": "auto", "flex": "none"}
        )
        self.undo.on_click(lambda _: self._undo())
        self.messages, self.code, self.script = w.HTML(), w.HTML(), w.HTML()
        self._progress = w.HBox([self.bar, self.cancel, self.label])
        whole = w.Accordion([self.script], titles=["Everything so far, as a script"])
        super().__init__(
            [self._progress, w.HBox([self.undo, self.messages]), self.code, whole, w.HTML(STYLE)]
        )
        analysis.listeners.append(self._hear)
        self._hear("status")

    def _undo(self) -> None:
        try:
            self._analysis.undo()
        except InputError as error:
            self._analysis.error = str(error)
            self._analysis.announce("status")

    def _hear(self, what: str) -> None:
        if what != "status":
            return
        analysis, task = self._analysis, self._analysis.task
        if self._was_busy and analysis.busy and time.monotonic() - self._last_shown < _STATUS_PAUSE:
            return
        self._was_busy, self._last_shown = analysis.busy, time.monotonic()
        self._progress.layout.display = None if analysis.busy else "none"
        self.undo.disabled = not analysis.can_undo
        self.bar.value = task.done / task.total if task and task.total else 0
        self.label.value = html(f"{task.label}…" if task else "")
        error = html(analysis.error, "error") if analysis.error else ""
        self.messages.value = error + "".join(html(note, "quiet") for note in analysis.notes)
        self.code.value = _code("\n".join(map(str, analysis.latest)))
        self.script.value = _code(analysis.script())


def _code(text: str) -> str:
    return f'<pre class="mathjax_ignore">{escape(text)}</pre>'


def _running_loop() -> asyncio.AbstractEventLoop | None:
    with suppress(RuntimeError):
        return asyncio.get_running_loop()
    return None
