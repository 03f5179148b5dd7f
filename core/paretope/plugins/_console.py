"""The default listener: progress bars and notes on standard error."""

import sys
import threading
import time
from typing import Any

from numba.core import config, event

from paretope.plugins._hooks import Task, hookimpl, hooks
from paretope.toolkit.jit import PASSING_CACHE

COMPILING = "Compiling on first use."
_BAR_DELAY = 1.0  # seconds; quicker tasks show nothing


class Console:
    """Shows tasks and notes. `hooks.unregister(name="console")` silences it."""

    def __init__(self) -> None:
        self._bars: dict[Task, Any] = {}
        self._started: dict[Task, float] = {}
        self._lock = threading.Lock()

    @hookimpl
    def paretope_progress(self, task: Task) -> None:
        """Draw a bar for a task that has run for a while."""
        with self._lock:
            waited = time.monotonic() - self._started.setdefault(task, time.monotonic())
            if task not in self._bars and waited > _BAR_DELAY and not task.finished:
                self._bars[task] = _new_bar(task)
            if (bar := self._bars.get(task)) is not None:
                bar.update(task.done - bar.n)
            if task.finished:
                del self._started[task]
                if task in self._bars:
                    self._bars.pop(task).close()

    @hookimpl
    def paretope_note(self, text: str) -> None:
        """Print the note."""
        print(text, file=sys.stderr)


def _new_bar(task: Task) -> Any:
    from tqdm.auto import tqdm

    # `disable=None` hides the bar where standard error is a file; notebooks always show it.
    hidden = False if "ipykernel" in sys.modules else None
    return tqdm(desc=task.label, total=task.total, initial=task.done, leave=False, disable=hidden)


class CompileNotice(event.Listener):
    """Says, once, why the first use is slow. numba sends no event for cached code."""

    said = False

    def on_start(self, compilation: Any) -> None:
        """Announce the first compilation of one of our kernels."""
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if not self.said and module.startswith("paretope"):
            self.said = True
            then = "the result is kept"
            if PASSING_CACHE in config.CACHE_DIR:
                then = "every time, unless NUMBA_CACHE_DIR names a folder that you can write to"
            hooks.hook.paretope_note(text=f"{COMPILING} This takes up to 30 seconds, and {then}.")

    def on_end(self, compilation: Any) -> None:
        """Do nothing."""
