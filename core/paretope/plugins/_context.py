"""What a running plugin gets besides its inputs."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np

from paretope.errors import CancelledError, InputError
from paretope.plugins._hooks import Task, hooks
from paretope.toolkit import workers
from paretope.toolkit.threads import parallel_map

Item = TypeVar("Item")
Result = TypeVar("Result")

Seed = int | np.random.Generator | np.random.RandomState | None


def seed_record(random_state: Seed) -> int | None:
    """Return the seed to store with a result; a generator's state is not stored."""
    return int(random_state) if isinstance(random_state, int | np.integer) else None


@dataclass(frozen=True)
class Context:
    """Randomness, progress, cancellation and notes for one run.

    Example:
        >>> context = pt.plugins.Context.seeded(0)
        >>> context.map(lambda n, own: len(own.rng.random(n)), [1, 2, 3], "Drawing")
        [1, 2, 3]
    """

    rng: np.random.Generator
    """A plugin draws every random number from this generator."""
    cancel: threading.Event | None = None
    """The user sets this event to stop the run. A plugin looks at it through `check`."""
    notes: list[str] = field(default_factory=list)
    """These are the notes so far."""
    quiet: bool = False
    """A quiet context shows no progress and keeps no notes."""

    @classmethod
    def seeded(cls, random_state: Seed = 0, cancel: threading.Event | None = None) -> "Context":
        """Return a new context for a verb's `random_state` and `cancel` arguments."""
        if isinstance(random_state, np.random.RandomState):
            random_state = random_state.randint(2**31)
        try:
            return cls(np.random.default_rng(random_state), cancel)
        except (TypeError, ValueError):
            raise InputError(
                "random_state must be an integer from 0 up, a generator or None; got "
                f"{random_state!r}."
            ) from None

    def check(self) -> None:
        """Raise `CancelledError` if the user has cancelled."""
        if self.cancel is not None and self.cancel.is_set():
            raise CancelledError("Cancelled.")

    def note(self, text: str) -> None:
        """Tell the user something, once. Notes are stored with the result."""
        if not self.quiet and text not in self.notes:
            self.notes.append(text)
            hooks.hook.paretope_note(text=text)

    @contextmanager
    def progress(self, label: str, total: int | None = None) -> Iterator[Callable[[], None]]:
        """Show a task. Call the yielded function after each step; it also checks for cancelling."""
        task = Task(label, total)

        def announce() -> None:
            if not self.quiet:
                hooks.hook.paretope_progress(task=task)

        def advance() -> None:
            task.done += 1
            announce()
            self.check()

        self.check()
        announce()
        try:
            yield advance
        finally:
            task.finished = True
            announce()

    def map(
        self,
        function: Callable[[Item, "Context"], Result],
        items: Iterable[Item],
        label: str,
        *,
        local: bool = False,
    ) -> list[Result]:
        """Run replicates on all cores, each with a quiet context and a random stream of its own.

        With a dask client active they run on its workers, unless `local` is set.
        """
        items = list(items)
        own = (replace(self, rng=rng, notes=[], quiet=True) for rng in self.rng.spawn(len(items)))
        tasks = list(zip(items, own, strict=True))
        client = None if local or not tasks else workers.active_client()
        remote = None if client is None else workers.shared(client, function)
        with self.progress(label, len(tasks)) as advance:

            def counted(result: Result) -> Result:
                advance()
                return result

            if remote is not None:
                return list(map(counted, workers.run(client, remote, tasks, self.check)))
            return parallel_map(lambda task: counted(function(*task)), tasks)

    def __reduce__(self) -> tuple[Any, ...]:
        # An event cannot reach a worker. The client cancels the worker's tasks instead.
        return Context, (self.rng, None, [], True)
