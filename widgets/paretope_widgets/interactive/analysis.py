"""The state behind a set of panels: the data, the running job, and what has been done."""

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, nullcontext
from typing import Any, TypeAlias

from anndata import AnnData

import paretope as pt
from paretope.errors import CancelledError, InputError, PluginError
from paretope.plugins import Task, hookimpl, hooks
from paretope_widgets.current import if_current
from paretope_widgets.interactive import actions
from paretope_widgets.interactive.calls import Call, Step, Variable, free_name, keyed, reading, step
from paretope_widgets.interactive.regions import outlines_entry
from paretope_widgets.interactive.script import as_script
from paretope_widgets.interactive.settings import Settings
from paretope_widgets.results import explained

Source: TypeAlias = AnnData | str | os.PathLike[str]
Job: TypeAlias = Sequence[Step | Callable[[dict[str, Any]], Iterable[Step]]]
"""Steps, and functions that choose further ones from the variables as they then are."""

MAX_UNDONE = 10
_CANCELLABLE = {"preprocess", "select", "fit", "niches", "characterize", "project"}

showing = threading.RLock()
"""Held to look at the data or to change it, so that no panel sees half of a change."""


class Analysis:
    """Runs jobs in a thread, one at a time, and records their steps as a script.

    A job works on drafts of the variables, which take effect together when its last step has
    ended. `listeners` are called, from any thread, with `status`, `data` or `columns` when that has
    changed.
    """

    def __init__(self, source: Source, key: str = "archetypes") -> None:
        self.key, self.variables = key, dict[str, Any]()
        self.history: list[Step] = []
        self.latest: list[Step] = []
        """The steps of the last action."""
        self.listeners: list[Callable[[str], None]] = []
        self.task: Task | None = None
        self.notes: list[str] = []
        self.error: str | None = None
        self.stored: str | None = None
        """The key of the newest result."""
        self.settings: Callable[[], Settings] = lambda: Settings.stored(self.adata, key)
        """Says how to fit. A form replaces this."""
        self.busy = False
        """Whether a job is running."""
        self._given: list[str] = []
        self._done: deque[tuple[int, list[pt.Draft]]] = deque(maxlen=MAX_UNDONE)
        self._opening: list[Step] = []
        self._exchanging = False
        self._thread: threading.Thread | None = None
        self._cancel, self._tasks, self._job_stored = threading.Event(), list[Task](), list[str]()
        self._reporting = threading.Lock()
        self.open("adata", source)
        self._opened = pt.Draft(self.adata).adata if self.paths else None
        _ANALYSES.add(self)

    @property
    def adata(self) -> AnnData:
        """The cells."""
        return self.variables["adata"]

    @property
    def tissues(self) -> dict[str, AnnData]:
        """The sections that were given to map onto, by their names in the script."""
        return _tissues(self.variables)

    @property
    def paths(self) -> dict[str, str]:
        """Where each variable was read from."""
        reads = (each for each in self.history if each.call.function == "read")
        return {str(each.variable): each.call.arguments[0] for each in reads}

    @property
    def keyed(self) -> dict[str, str]:
        """The `key` option, unless it is the default."""
        return keyed(self.key)

    @property
    def can_undo(self) -> bool:
        """Whether there is an action to take back just now."""
        return bool(self._done) and not self.busy

    def open(self, name: str, source: Source) -> None:
        """Give the script a variable: an AnnData as it is, or a file that is read lazily."""
        if isinstance(source, AnnData):
            self.variables[name] = source
            self._given.append(name)
        elif isinstance(source, str | os.PathLike):
            (action := reading(name, os.fspath(source))).run(self.variables)
            self._record([action])
        else:
            raise InputError(f"Expected an AnnData or a path; got {type(source).__name__}.")

    def store(self, action: Step, mask: Any) -> None:
        """Put a selection, which the step `selecting` would make again, in its column."""
        with showing:
            draft = pt.Draft(self.adata)
            draft.adata.obs[action.column] = mask
            regions = action.call.options.get("regions", {})
            draft.adata.uns.update(outlines_entry(self.adata, str(action.column), regions))
            self._commit([action], [draft])
        self.notes = self.notes if self.busy else []
        self.announce("columns")
        self.announce("status")

    def start(self, job: Job) -> None:
        """Run a job in the background. If it fails or is cancelled, the data stays as it is."""
        self._require_idle()
        drafts = {name: pt.Draft(each) for name, each in self.variables.items()}
        self.notes, self.error, self.latest, self.busy = [], None, [], True
        self._cancel.clear()
        self._thread = threading.Thread(target=self._work, args=(job, drafts), daemon=True)
        self._thread.start()
        self.announce("status")

    def cancel(self) -> None:
        """Ask the running job to stop."""
        self._cancel.set()

    def wait(self) -> None:
        """Return when the running job has ended."""
        if (thread := self._thread) is not None:
            thread.join()

    def undo(self) -> None:
        """Take back the last action that changed the data. Files stay as they were written."""
        self._require_idle()
        if not self._done:
            raise InputError("There is nothing to undo.")
        with showing:
            length, drafts = self._done[-1]
            self._exchange([(draft.revert, draft.commit) for draft in drafts])
            self._done.pop()
            undone, self.history = self.history[length:], self.history[:length]
            kept = {*self._given, *self.paths}
            self.variables = {name: each for name, each in self.variables.items() if name in kept}
        names = dict.fromkeys(map(_verb, (each for each in undone if not each.writes_file)))
        self.notes, self.error, self.latest = [f"Undid {', '.join(names)}."], None, []
        self.announce("data")
        self.announce("status")

    def show(self, call: Call) -> None:
        """Offer the call that draws what is now in view. It changes nothing, so it is not kept."""
        if not self.busy:
            self.latest = [Step(call)]

    def columns(self, name: str = "adata") -> list[str]:
        """List the `obs` columns that were made here."""
        made = (each.column for each in self.history if each.variable == name)
        return list(dict.fromkeys(filter(None, made)))

    def has_store(self, name: str = "adata") -> bool:
        """Say whether a variable came from a local store that results can be added to."""
        return name in self.paths and pt.can_save(self.paths[name])

    def saving(self, name: str = "adata") -> Step:
        """Return the step that adds a variable's results and selections to its store."""
        options = {"obs": columns} if (columns := self.columns(name)) else {}
        return step("save", Variable(name), self.paths[name], **options)

    def selecting(self, column: str, inside: Call) -> Step:
        """Return the step that stores a selection."""
        return Step(inside, "adata", self.checked_column(column))

    def checked_column(self, typed: str) -> str:
        """Return a selection's name, if it can be saved and is not the user's own column."""
        if not (column := typed.strip()):
            raise InputError("The selection needs a name.")
        if column in self.adata.obs and column not in self.columns():
            raise InputError(f"obs already has a column {column!r}. Choose another name.")
        pt.require_column_name(self.adata, column)
        return column

    def free_column(self) -> str:
        """Return a name for selections that no column has."""
        return free_name("selection", {str(name).lower() for name in self.adata.obs})

    def script(self) -> str:
        """Return the Python that repeats everything done so far."""
        return as_script([*self.history[:1], *self._opening, *self.history[1:]], self._given)

    def announce(self, what: str) -> None:
        """Tell the listeners. Threads take turns with the status, so the newest is shown last."""
        with self._reporting if what == "status" else nullcontext():
            for listener in list(self.listeners):
                listener(what)

    def _require_idle(self) -> None:
        if self.busy:
            raise InputError("Another step is running. Wait for it, or cancel it.")

    def _work(self, job: Job, drafts: dict[str, pt.Draft]) -> None:
        try:
            if all(isinstance(each, Step) and each.writes_file for each in job):
                self._write(job)  # type: ignore[arg-type]
            else:
                self._transact(job, drafts)
        except CancelledError:
            self.notes = ["Cancelled."]
        except Exception as error:  # nothing above this thread could show it
            self.error = explained(error)
        self.task, self.busy = None, False
        self.announce("data")
        self.announce("status")

    def _write(self, steps: Sequence[Step]) -> None:
        """Write files, which cannot be taken back: each is reported as it is done."""
        for action in steps:
            self._run(action, self.variables)
            self._record([action])
            self.notes.append(f"Saved to {action.call.arguments[1]}.")
            if action.call.function == "save" and action.call.arguments[0].name == "adata":
                self._keep_opening()

    def _keep_opening(self) -> None:
        """Have the script remake the results that it began with, if the input has lost them."""
        verbs = {each.call.function for each in self.history}
        if self._opened is not None and verbs & {"preprocess", "fit"}:
            self._opening = Settings.stored(self._opened, self.key).remaking(self._opened, self.key)
            self._opened = None

    def _transact(self, job: Job, drafts: dict[str, pt.Draft]) -> None:
        variables, steps = {name: each.adata for name, each in drafts.items()}, list[Step]()
        old = if_current(pt.get_fit, variables["adata"], self.key) if self.tissues else None
        self._job_stored.clear()
        for item in job:
            for action in [item] if isinstance(item, Step) else item(variables):
                steps += self._attempt(action, variables)
        stored = self._job_stored[-1:]
        if old is not None and (new := if_current(pt.get_fit, variables["adata"], self.key)):
            for action in actions.following(old, new, _tissues(variables)):
                steps += self._attempt(action, variables)
        with showing:
            self._check_cancelled()
            self._commit(steps, list(drafts.values()))
            self.variables = variables | self.variables
        self.stored = next(iter(stored), None)
        for name, draft in drafts.items():
            place = "" if name == "adata" else f"In {name}: "
            self.notes += [place + sentence for sentence in draft.losses()]

    def _attempt(self, action: Step, variables: dict[str, Any]) -> list[Step]:
        """Run a step, and return it if it took effect."""
        self._check_cancelled()
        try:
            self._run(action, variables)
        except (InputError, PluginError) as error:
            if not action.unasked:
                self.notes = []  # they were about work that is now discarded
                raise
            self.notes.append(f"Skipped {action}: {error}")
            return []
        return [action]

    def _run(self, action: Step, variables: dict[str, Any]) -> None:
        self.task = Task(f"Running {action.call.function}", None)
        self.announce("status")
        options = {"cancel": self._cancel} if action.call.function in _CANCELLABLE else {}
        action.run(variables, **options)

    def _check_cancelled(self) -> None:
        if self._cancel.is_set():
            raise CancelledError("Cancelled.")

    def _commit(self, steps: list[Step], drafts: list[pt.Draft]) -> None:
        self._exchange([(draft.commit, draft.revert) for draft in drafts])
        self._done.append((len(self.history), drafts))
        self._record(steps)

    def _exchange(self, changes: list[tuple[Callable[[], None], Callable[[], None]]]) -> None:
        """Make all changes, or else none. Each comes with its opposite."""
        self._exchanging = True
        try:
            with ExitStack() as on_failure:
                for change, opposite in changes:
                    change()
                    on_failure.callback(opposite)
                on_failure.pop_all()
        finally:
            self._exchanging = False

    def _record(self, steps: list[Step]) -> None:
        self.history, self.latest = [*self.history, *steps], steps

    def _hear_progress(self, task: Task) -> bool:
        if threading.current_thread() is self._thread and task not in self._tasks:
            self._tasks.append(task)
        if task not in self._tasks:
            return False
        if task.finished:
            self._tasks.remove(task)
        self.task = self._tasks[-1] if self._tasks else Task("Working", None)
        self.announce("status")
        return True

    def _hear_note(self, text: str) -> bool:
        if ours := threading.current_thread() is self._thread:
            self.notes = list(dict.fromkeys([*self.notes, text]))
            self.announce("status")
        return ours

    def _hear_stored(self, adata: AnnData, key: str) -> None:
        if threading.current_thread() is self._thread:
            self._job_stored.append(key)
        elif not self._exchanging and any(adata is held for held in self.variables.values()):
            self.stored = key
            self.announce("data")


def require_positions(tissue: AnnData, label: str) -> None:
    """Refuse a tissue whose map could not be shown."""
    try:
        pt.get_sections(tissue)
    except InputError as error:
        raise InputError(f"{label} cannot be used as a tissue. {error}") from error


def _tissues(variables: dict[str, Any]) -> dict[str, AnnData]:
    return {name: each for name, each in variables.items() if name != "adata"}


def _verb(action: Step) -> str:
    return action.call.function if action.column is None else f"the selection {action.column!r}"


class _Router:
    """Hands each job its own progress and notes, which then stay off the console."""

    @hookimpl(tryfirst=True)
    def paretope_progress(self, task: Task) -> bool | None:
        return any(each._hear_progress(task) for each in list(_ANALYSES)) or None

    @hookimpl(tryfirst=True)
    def paretope_note(self, text: str) -> bool | None:
        return any(each._hear_note(text) for each in list(_ANALYSES)) or None

    @hookimpl
    def paretope_stored(self, adata: AnnData, key: str) -> None:
        for each in list(_ANALYSES):
            each._hear_stored(adata, key)


_ANALYSES: "weakref.WeakSet[Analysis]" = weakref.WeakSet()
hooks.register(_Router(), "panels")
