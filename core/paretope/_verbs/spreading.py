"""Running one analysis on each group of cells, here or on the workers of a dask cluster."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

from anndata import AnnData

from paretope._store.groups import Grouping
from paretope._store.packing import Results
from paretope._store.places import results_in
from paretope.errors import CancelledError, ParetopeError
from paretope.plugins import Context, hookimpl, hooks
from paretope.plugins._console import COMPILING
from paretope.toolkit import workers


class Outcome(NamedTuple):
    """What the analysis of a group returned or raised, what it stored, and what it noted."""

    value: Any
    error: ParetopeError | None
    results: Results
    notes: list[str]


def outcomes(
    function: Callable[[AnnData], Any], grouping: Grouping, names: list[str], context: Context
) -> Iterator[Outcome]:
    """Yield each group's outcome. No more groups are in memory than are being analysed."""
    analyse, client = partial(_analysed, function), workers.active_client()
    if client is None or (remote := workers.shared(client, analyse)) is None:
        yield from (analyse(grouping.subset(name)) for name in names)
        return
    cutting, ended = threading.Lock(), Context.seeded(cancel=threading.Event())

    def check() -> None:
        context.check()
        ended.check()

    def on_a_worker(name: str) -> Outcome:
        with cutting:
            check()
            (group,) = client.scatter([grouping.subset(name)], hash=False)
        return next(workers.run(client, remote, [(group,)], check))

    with ThreadPoolExecutor(max(sum(client.nthreads().values()), 1)) as pool:
        try:
            yield from pool.map(on_a_worker, names)
        finally:
            assert ended.cancel is not None
            ended.cancel.set()


class _Notes:
    """Keeps the notes of one thread, so that they can be told with their group's name.

    The notice of compiling explains a wait, so it is not kept back.
    """

    def __init__(self) -> None:
        self.texts, self._thread = list[str](), threading.get_ident()

    @hookimpl
    def paretope_note(self, text: str) -> bool | None:
        if threading.get_ident() != self._thread or text.startswith(COMPILING):
            return None
        self.texts.append(text)
        return True


def _analysed(function: Callable[[AnnData], Any], group: AnnData) -> Outcome:
    value, error = None, None
    hooks.register(notes := _Notes())
    try:
        value = function(group)
    except CancelledError:
        raise
    except ParetopeError as raised:
        error = raised
    finally:
        hooks.unregister(notes)
    return Outcome(value, error, results_in(group), notes.texts)
