"""Watching a plugin from inside a verb."""

import dataclasses
from collections.abc import Callable
from typing import Any

from paretope.plugins import Plugin
from paretope.testing._cases import METHODS

Probe = Callable[[Callable[[], Any], tuple[Any, ...]], Any]


def probed(plugin: Plugin, probe: Probe) -> Plugin:
    """Return a twin of `plugin` whose method is `probe(call the real method, its inputs)`."""
    name = METHODS[plugin.kind]

    def method(_: Plugin, *inputs: Any) -> Any:
        return probe(lambda: getattr(plugin, name)(*inputs), inputs)

    twin: Any = dataclasses.dataclass(frozen=True)(
        type(type(plugin).__name__, (type(plugin),), {name: method})
    )
    return twin(**vars(plugin))


def expect(holds: object, failure: str) -> None:
    """Fail a check. Unlike `assert`, this also works under `python -O`."""
    if not holds:
        raise AssertionError(failure)
