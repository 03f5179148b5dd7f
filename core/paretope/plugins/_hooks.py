"""The pluggy hooks: one that lists each kind of plugin, and three that announce what happens."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pluggy

if TYPE_CHECKING:
    from anndata import AnnData

hookspec = pluggy.HookspecMarker("paretope")
hookimpl = pluggy.HookimplMarker("paretope")

GROUPS = {
    "reader": "readers",
    "embedder": "embedders",
    "initializer": "initializers",
    "optimizer": "optimizers",
    "coreset": "coresets",
    "criterion": "criteria",
    "characterizer": "characterizers",
    "mapper": "mappers",
    "view": "views",
}


@dataclass(frozen=True)
class Offer:
    """A plugin that is known by name. `load` imports it and returns its class."""

    kind: str
    """This is the plugin's kind, such as `"optimizer"`."""
    name: str
    """Users ask for the plugin by this name."""
    provider: str
    """This is the package that offers it, or `local` for a registered class."""
    version: str
    """This is that package's version."""
    load: Callable[[], Any]
    """Calling this imports the plugin and returns its class."""
    target: str = ""
    """This names its module and class as an entry point does, where they are known."""

    @property
    def full_name(self) -> str:
        """The name that tells it from another provider's."""
        return f"{self.provider}:{self.name}"


@dataclass(eq=False)
class Task:
    """A piece of work in progress."""

    label: str
    """This says what is being done."""
    total: int | None
    """This is the number of steps, or None if it is unknown."""
    done: int = 0
    """This many steps are done."""
    finished: bool = False
    """This turns True when the work ends, even by an error."""


class Hooks:
    """Register an object with any of these methods through `paretope.plugins.hooks.register`."""

    @hookspec
    def paretope_readers(self) -> Iterable[Offer] | None:
        """List readers without importing them."""

    @hookspec
    def paretope_embedders(self) -> Iterable[Offer] | None:
        """List embedders without importing them."""

    @hookspec
    def paretope_initializers(self) -> Iterable[Offer] | None:
        """List initializers without importing them."""

    @hookspec
    def paretope_optimizers(self) -> Iterable[Offer] | None:
        """List optimizers without importing them."""

    @hookspec
    def paretope_coresets(self) -> Iterable[Offer] | None:
        """List coresets without importing them."""

    @hookspec
    def paretope_criteria(self) -> Iterable[Offer] | None:
        """List criteria without importing them."""

    @hookspec
    def paretope_characterizers(self) -> Iterable[Offer] | None:
        """List characterizers without importing them."""

    @hookspec
    def paretope_mappers(self) -> Iterable[Offer] | None:
        """List mappers without importing them."""

    @hookspec
    def paretope_views(self) -> Iterable[Offer] | None:
        """List views without importing them."""

    @hookspec(firstresult=True)
    def paretope_progress(self, task: Task) -> bool | None:
        """Hear that `task` began, advanced or finished. Any thread may call this.

        Return True to keep it from listeners registered earlier, such as the console.
        """

    @hookspec(firstresult=True)
    def paretope_note(self, text: str) -> bool | None:
        """Hear a sentence for the user, such as how the data was read. True keeps it, as above."""

    @hookspec
    def paretope_stored(self, adata: "AnnData", key: str) -> None:
        """Hear that a verb changed the results under `key`."""


hooks = pluggy.PluginManager("paretope")
hooks.add_hookspecs(Hooks)
