"""The two sources of plugins: installed entry points, and classes registered by hand."""

from collections.abc import Callable
from functools import cache
from importlib.metadata import Distribution, entry_points

from paretope.plugins._hooks import GROUPS, Offer, hookimpl


class Source:
    """Answers all the listing hooks from one function of the kind."""

    def __init__(self, offers: Callable[[str], list[Offer]]) -> None:
        for kind, group in GROUPS.items():
            setattr(self, f"paretope_{group}", hookimpl(lambda kind=kind: offers(kind)))


_all_entry_points = cache(entry_points)  # one scan of the installed packages serves all kinds


@cache
def _provider(distribution: Distribution) -> tuple[str, str]:
    metadata = distribution.metadata  # parsed anew on each use
    return metadata["Name"], metadata["Version"]


@cache
def installed(kind: str) -> list[Offer]:
    """List one kind's entry points, importing none of them."""
    return [
        Offer(kind, entry.name, *_provider(entry.dist), entry.load, entry.value)
        for entry in _all_entry_points().select(group=f"paretope.{GROUPS[kind]}")
        if entry.dist is not None
    ]
