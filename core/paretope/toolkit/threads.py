"""One pool of threads for all parallel work. `NUMBA_NUM_THREADS` sets its size."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import numba

__all__ = ["parallel_map", "single_threaded_blas"]

Item = TypeVar("Item")
Result = TypeVar("Result")

N_THREADS: int = numba.config.NUMBA_NUM_THREADS
_state = threading.local()
_blas_lock = threading.RLock()


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(N_THREADS, thread_name_prefix="paretope")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Run many small matrix products without BLAS's threads, which spin idly between them.

    Example:
        >>> with single_threaded_blas():
        ...     np.ones((2, 3)) @ np.ones(3)
        array([3., 3.])
    """
    from threadpoolctl import threadpool_limits

    # The limit is global, so overlapping uses would restore each other's setting.
    with _blas_lock, threadpool_limits(1, "blas"):
        yield


@contextmanager
def on_this_thread() -> Iterator[None]:
    """Keep `parallel_map` from using other threads, where those are already at work."""
    before, _state.busy = getattr(_state, "busy", False), True
    try:
        yield
    finally:
        _state.busy = before


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Run a function on the shared threads. A call from inside another stays on its thread.

    Args:
        function: A function of one item. It gains only if it releases the GIL, as numpy does.
        items: The items.

    Returns:
        The result for each item, in order.

    Example:
        >>> parallel_map(abs, [-1, 2, -3])
        [1, 2, 3]
    """
    tasks = list(items)
    n_helpers = min(N_THREADS, len(tasks)) - 1
    if n_helpers < 1 or getattr(_state, "busy", False):
        return [function(item) for item in tasks]
    results: dict[int, Result] = {}
    waiting = iter(range(len(tasks)))

    def work() -> None:
        try:
            with on_this_thread():
                for index in waiting:
                    results[index] = function(tasks[index])
        finally:
            list(waiting)  # after an error, leave the other threads nothing to start

    helpers = [_pool().submit(work) for _ in range(n_helpers)]
    try:
        work()  # the caller works too, which saves a thread's wake-up on short jobs
    finally:
        errors = [helper.exception() for helper in helpers if not helper.cancel()]
    for error in filter(None, errors):
        raise error
    return [results[index] for index in range(len(tasks))]
