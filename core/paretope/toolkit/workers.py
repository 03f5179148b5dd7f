"""Running functions on the workers of an active `dask.distributed` client."""

import io
import pickle
import sys
from collections.abc import Callable, Iterator, Sequence
from importlib import import_module
from typing import Any

from numba.core.dispatcher import Dispatcher

from paretope.toolkit.threads import on_this_thread

__all__ = []

_PATIENCE = 0.2  # seconds between looks at whether the user has cancelled
_WAVE = 8  # results fetched at once


def active_client() -> Any:
    """Return the user's client, or None if there is none or this is one of its workers."""
    if (distributed := sys.modules.get("distributed")) is None:
        return None
    if hasattr(distributed.worker.thread_state, "execution_state"):
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None


def shared(client: Any, value: Any) -> Any:
    """Return `value` as a future that tasks share, or None if it cannot travel, as open files."""
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, obj: Any) -> Any:
            # A kernel sent by value would be compiled anew on each worker.
            if isinstance(obj, Dispatcher):
                home = obj.py_func.__module__, obj.py_func.__name__
                if home[0] != "__main__" and getattr(sys.modules[home[0]], home[1], None) is obj:
                    return _imported, home
            return super().reducer_override(obj)

    payload = io.BytesIO()
    try:
        Pickler(payload).dump(value)
    except (TypeError, pickle.PicklingError):
        return None
    # Unlike scattered data, a task's result is made again if its worker dies.
    return client.submit(pickle.loads, payload.getvalue(), pure=False)


def run(
    client: Any, function: Any, tasks: Sequence[tuple[Any, ...]], check: Callable[[], None]
) -> Iterator[Any]:
    """Yield the shared `function` of each task's arguments, in order."""
    from distributed import wait

    futures = client.map(_call, [function] * len(tasks), *zip(*tasks, strict=True), pure=False)
    while futures:  # dropping a future frees its result, or cancels its task
        wave, futures = futures[:_WAVE], futures[_WAVE:]
        while not all(future.done() for future in wave):
            check()
            try:
                wait(wave, _PATIENCE)
            except TimeoutError:
                continue
        yield from client.gather(wave)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    with on_this_thread():  # the worker's own threads are the parallelism
        return function(*arguments)


def _imported(module: str, name: str) -> Any:
    return getattr(import_module(module), name)
