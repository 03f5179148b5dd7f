"""The state behind a set of panels: the data, the running job, and what has been done."""

import os
import threading
import weakref
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from inspect import signature
from typing import Any, TypeAlias

from anndata import AnnData

import paretope as pt
from paretope.errors import CancelledError, InputError, ParetopeError
from paretope.plugins import Task, hookimpl, hooks
from paretope_widgets.defaults import has_genes, usual_characterizers
from paretope_widgets.interactive.calls import Call, Step, Variable, configured, step

Source: TypeAlias = AnnData | str | os.PathLike[str]

ADATA = Variable("adata")
_CANCELLABLE = {"preprocess", "select", "fit", "niches", "characterize", "project"}


class Analysis:
    """Runs steps in a thread, one job at a time, and records them as a script.

    `listeners` are called, from any thread, with `status`, `data` or `columns` when that has
    changed.
    """

    def __init__(self, source: Source, key: str = "archetypes") -> None:
        self.key, self.variables = key, dict[str, Any]()
        self.paths: dict[str, str] = {}
        """Where each variable was read from."""
        self.history: list[Step] = []
        self.latest: list[Step] = []
        """The steps of the last action."""
        self.columns: dict[str, list[str]] = {}
        """The `obs` columns that were made here, for each variable."""
        self.listeners: list[Callable[[str], None]] = []
        self.task: Task | None = None
        self.notes: list[str] = []
        self.error: str | None = None
        self.stored: str | None = None
        """The key of the newest result."""
        self.recipe: Callable[[], tuple[list[Step], dict[str, Any]]] = lambda: (
            self.preparation(),
            {},
        )
        """Gives the steps that must precede a fit, and its options. A form replaces this."""
        self._given: list[str] = []
        self.busy = False
        """Whether a job is running."""
        self._thread: threading.Thread | None = None
        self._cancel, self._tasks = threading.Event(), list[Task]()
        self._reporting = threading.Lock()
        self.open("adata", source)
        _ANALYSES.add(self)

    @property
    def adata(self) -> AnnData:
        """The cells."""
        return self.variables["adata"]

    @property
    def keyed(self) -> dict[str, str]:
        """The `key` option, unless it is the default."""
        return {} if self.key == "archetypes" else {"key": self.key}

    def open(self, name: str, source: Source) -> None:
        """Give the script a variable: an AnnData as it is, or a file that is read lazily."""
        if isinstance(source, AnnData):
            self.variables[name] = source
            self._given.append(name)
        elif isinstance(source, str | os.PathLike):
            self.do(reading(name, os.fspath(source)))
        else:
            raise InputError(f"Expected an AnnData or a path; got {type(source).__name__}.")

    def do(self, action: Step) -> None:
        """Run one step on this thread, and record it."""
        function = action.call.function
        action.run(self.variables, **({"cancel": self._cancel} if function in _CANCELLABLE else {}))
        self._record(action)

    def store(self, action: Step, mask: Any) -> None:
        """Put a selection, which the step `selecting` would make again, in its column."""
        self.variables[str(action.variable)].obs[action.column] = mask
        self._record(action)
        self.announce("columns")

    def _record(self, action: Step) -> None:
        self.history.append(action)
        self.latest = [*self.latest, action] if self.busy else [action]
        if action.call.function == "read" and action.variable is not None:
            self.paths[action.variable], self.columns[action.variable] = (
                action.call.arguments[0],
                [],
            )
        elif action.variable is not None and action.column is not None:
            self.columns.setdefault(action.variable, []).append(action.column)

    def start(self, steps: Sequence[Step]) -> None:
        """Run steps in the background. An error or `cancel` ends the job, and sets `error`."""
        if self.busy:
            raise InputError("Another step is running. Wait for it, or cancel it.")
        self.notes, self.error, self.latest, self.busy = [], None, [], True
        self._cancel.clear()
        self._thread = threading.Thread(target=self._work, args=(steps,), daemon=True)
        self._thread.start()
        self.announce("status")

    def cancel(self) -> None:
        """Ask the running job to stop."""
        self._cancel.set()

    def wait(self) -> None:
        """Return when the running job has ended."""
        if (thread := self._thread) is not None:
            thread.join()

    def show(self, call: Call) -> None:
        """Offer the call that draws what is now in view. It changes nothing, so it is not kept."""
        if not self.busy:
            self.latest = [Step(call)]

    def preparation(self) -> list[Step]:
        """Return the step that makes an embedding, if there are genes and it has not run."""
        needed = has_genes(self.adata) and "paretope" not in self.adata.uns
        return [step("preprocess", ADATA)] if needed else []

    def fitting(self, k: int | None) -> list[Step]:
        """Return the steps of a fit, and those that say what it found."""
        (before, options), counted = self.recipe(), () if k is None else (k,)
        # The gene test would make a fit feel slow, and is one click away.
        quick = [name for name in usual_characterizers(self.adata) if name != "quantile"]
        after = [self.characterizing(name, {}) for name in quick]
        return [*before, step("fit", ADATA, *counted, **options, **self.keyed), *after]

    def characterizing(self, name: str, parameters: dict[str, Any]) -> Step:
        """Return the step that runs a characterizer."""
        if parameters.keys() & signature(pt.characterize).parameters.keys():
            return step(
                "characterize", ADATA, configured("characterizer", name, parameters), **self.keyed
            )
        return step("characterize", ADATA, name, **parameters, **self.keyed)

    def renaming(self, names: dict[str, str]) -> list[Step]:
        """Return the steps that rename archetypes, also where they were mapped onto a tissue."""
        steps = [step("rename", ADATA, names, **self.keyed)]
        if (tissue := self.variables.get("tissue")) is not None:
            now = pt.get_fit(self.adata, self.key).names
            for key, role in pt.get_keys(tissue).items():
                ours = role == "projection" and key.startswith(f"{self.key}_")
                if ours and pt.get_placement(tissue, key).names == now:
                    steps.append(step("rename", Variable("tissue"), names, key=key))
        return steps

    def has_store(self, name: str = "adata") -> bool:
        """Say whether a variable came from a local store that results can be added to."""
        return name in self.paths and pt.can_save(self.paths[name])

    def saving(self, name: str = "adata") -> Step:
        """Return the step that adds a variable's results and selections to its store."""
        columns = list(dict.fromkeys(self.columns[name]))
        return step(
            "save", Variable(name), self.paths[name], **({"obs": columns} if columns else {})
        )

    def selecting(self, name: str, column: str, inside: Call) -> Step:
        """Return the step that stores a selection, which never replaces the user's own column."""
        if not (column := column.strip()):
            raise InputError("The selection needs a name.")
        if column in self.variables[name].obs and column not in self.columns.get(name, ()):
            raise InputError(f"obs already has a column {column!r}. Choose another name.")
        return Step(inside, name, column)

    def free_column(self, name: str = "adata") -> str:
        """Return a name for selections that no column has."""
        names = ("selection", *(f"selection_{number}" for number in range(2, 1000)))
        return next(each for each in names if each not in self.variables[name].obs)

    def script(self) -> str:
        """Return the Python that repeats everything done so far."""
        given = [
            f"# {name} is the AnnData as it was when it was first shown." for name in self._given
        ]
        return "\n".join(["import paretope as pt", "", *given, *map(str, self.history), ""])

    def announce(self, what: str) -> None:
        """Tell the listeners. Threads take turns with the status, so the newest is shown last."""
        with self._reporting if what == "status" else nullcontext():
            for listener in list(self.listeners):
                listener(what)

    def _work(self, steps: Sequence[Step]) -> None:
        try:
            for action in steps:
                self.task = Task(f"Running {action.call.function}", None)
                self.announce("status")
                self.do(action)
        except CancelledError:
            self.notes.append("Cancelled.")
        except Exception as error:  # nothing above this thread could show it
            self.error = explained(error)
        self.task, self.busy = None, False
        self.announce("data")
        self.announce("status")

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
            self.notes.append(text)
            self.announce("status")
        return ours


def reading(name: str, path: str) -> Step:
    """Return the step that opens a file as a variable."""
    return Step(Call("read", (path,), {"lazy": True}), name)


def explained(error: Exception) -> str:
    """Return an error as a sentence for the user."""
    return str(error) if isinstance(error, ParetopeError) else f"{type(error).__name__}: {error}"


def placement_of(adata: AnnData, key: str | None = None) -> pt.Placement | None:
    """Return the archetypes under `key` or else the first, or None if there are none."""
    keys = pt.get_keys(adata)
    return pt.get_placement(adata, key if key in keys else None) if keys else None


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
            if any(adata is held for held in each.variables.values()):
                each.stored = key
                if not each.busy:
                    each.announce("data")


_ANALYSES: "weakref.WeakSet[Analysis]" = weakref.WeakSet()
hooks.register(_Router(), "panels")
