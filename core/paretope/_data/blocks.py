"""The one way through a matrix: block by block, on threads or on dask workers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from paretope._data.scratch import release
from paretope._data.source import Source, is_dask, reopened, row_slice
from paretope._types import Array
from paretope.toolkit import workers
from paretope.toolkit.threads import N_THREADS, parallel_map

Visit = Callable[..., Any]  # of a block's place, its values, and its part of each per-cell array
Check = Callable[[], None]

_MIN_PARTITIONS, _MAX_BLOCKS = 16, 32  # on workers; neither depends on how many there are
_MAX_RESULTS = 64  # of in-memory blocks, alive at once


@dataclass(eq=False)
class Blocks:
    """A source cut into blocks of `size` rows. The cuts, and so all sums, depend on nothing else.

    With a dask client active, the blocks of a lazy source are read once and stay on its workers.
    """

    source: Source
    size: int
    _held: tuple[Any, list[Any]] | None = field(default=None, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self.source, self.size)

    @property
    def client(self) -> Any:
        """The client whose workers hold the blocks, or None."""
        client = workers.active_client() if self.source.is_lazy else None
        if client is not None and (self._held is None or self._held[0] is not client):
            self._held = client, self._persist(client)
        return client if client is not None and self._held and self._held[1] else None

    def here(
        self, visit: Visit, per_cell: Sequence[Array] = (), check: Check | None = None
    ) -> Iterator[Any]:
        """Yield `visit` of each block in order, on this process's threads."""
        lazy = self.source.is_lazy
        spans = self._spans(max(-(-self.source.window // self.size), 1) if lazy else 1)

        def run(span: slice) -> list[Any]:
            if check is not None:
                check()
            values, parts = self.source.part(span).read(), [each[span] for each in per_cell]
            results = list(_visits(visit, self.size, span.start, values, *parts))
            for each in (values, *parts):
                release(each)
            return results

        # A caller that can cancel is a slow one, whose results may be large.
        wave = N_THREADS if lazy else 4 * N_THREADS if check else max(_MAX_RESULTS, N_THREADS)
        for first in range(0, len(spans), wave):
            for results in parallel_map(run, spans[first : first + wave]):
                yield from results

    def anywhere(
        self, visit: Visit, per_cell: Sequence[Array] = (), check: Check | None = None
    ) -> Iterator[Any]:
        """Yield `visit` of each block in order, from wherever the blocks lie."""
        remote = self._remotely(partial(_listed, visit, self.size), per_cell, check)
        if remote is None:
            return self.here(visit, per_cell, check)
        return (result for results in remote for result in results)

    def sum(
        self,
        visit: Visit,
        per_cell: Sequence[Array] = (),
        check: Check | None = None,
        add: Callable[[Any, Any], Array] | None = None,
    ) -> Array:
        """Return the sum of `visit`, or what `add(total, result)` makes of it, starting at None."""
        remote = self._remotely(partial(_summed, visit, add, self.size), per_cell, check)
        if remote is None:
            return _total(self.here(visit, per_cell, check), add)
        return _total(remote, None)

    def _spans(self, n_blocks: int) -> list[slice]:
        n_rows, step = self.source.shape[0], n_blocks * self.size
        return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]

    def _partitions(self) -> list[slice]:
        n_blocks = self.source.shape[0] // (self.size * _MIN_PARTITIONS)
        return self._spans(int(np.clip(n_blocks, 1, _MAX_BLOCKS)))

    def _persist(self, client: Any) -> list[Any]:
        parts = [self.source.part(span) for span in self._partitions()]
        if is_dask(self.source.array):
            return client.compute([part.lazy() for part in parts])
        if (array := workers.shared(client, self.source.array)) is None:
            return []
        cuts = [replace(part, array=None) for part in parts]
        return client.map(_read, cuts, array=array, pure=False)

    def _remotely(
        self, task: Callable[..., Any], per_cell: Sequence[Array], check: Check | None
    ) -> Iterator[Any] | None:
        if (client := self.client) is None or (function := workers.shared(client, task)) is None:
            return None
        assert self._held is not None
        tasks = [
            (span.start, values, *(each[span] for each in per_cell))
            for span, values in zip(self._partitions(), self._held[1], strict=True)
        ]
        return workers.run(client, function, tasks, check or (lambda: None))


def _arrived(source: Source, size: int) -> Blocks:
    return Blocks(replace(source, array=reopened(source.array)), size)


def _read(cut: Source, array: Any) -> Any:
    return replace(cut, array=reopened(array)).read()


def _visits(visit: Visit, size: int, first: int, values: Any, *per_cell: Array) -> Iterator[Any]:
    n_rows = values.shape[0]
    for start in range(0, n_rows, size):
        own = slice(start, min(start + size, n_rows))
        block = values if n_rows <= size else row_slice(values, start, own.stop)
        yield visit(slice(first + start, first + own.stop), block, *(a[own] for a in per_cell))


def _listed(*arguments: Any) -> list[Any]:
    return list(_visits(*arguments))


def _summed(visit: Visit, add: Callable[[Any, Any], Array] | None, *arguments: Any) -> Array:
    return _total(_visits(visit, *arguments), add)


def _total(parts: Iterator[Any], add: Callable[[Any, Any], Array] | None) -> Any:
    total = None
    for part in parts:
        total = add(total, part) if add else part if total is None else total + part
    return total
