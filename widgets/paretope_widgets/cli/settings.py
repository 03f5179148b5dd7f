"""Plugins configured by `--set NAME.PARAMETER=VALUE`."""

import re
from typing import Any, TypeVar

from anndata import AnnData

import paretope as pt
from paretope.errors import InputError, unknown
from paretope.plugins import Offer, Plugin, Reader, create, find, load_offer
from paretope_widgets.forms import Field

Kind = TypeVar("Kind", bound=Plugin)


class Settings:
    """Hands each plugin its parameters, and notices those that no plugin took."""

    def __init__(self, assignments: list[str]) -> None:
        self._given: dict[str, dict[str, str]] = {}
        self._created: list[Offer] = []
        for assignment in assignments:
            if not (match := re.fullmatch(r"([^=]+)\.(\w+)=(.*)", assignment, re.DOTALL)):
                raise InputError(f"--set takes NAME.PARAMETER=VALUE; got {assignment!r}.")
            self._given.setdefault(match[1], {})[match[2]] = match[3]

    def create(self, kind: type[Kind], name: str, **defaults: Any) -> Kind:
        """Return the plugin `name`, given those `defaults` that it has a parameter for."""
        offer = find(kind.kind, name)
        schema = load_offer(offer).schema()
        fields = schema["properties"]
        parameters = {
            key: value for key, value in defaults.items() if key in fields and value is not None
        }
        given = self._given.get(offer.name, {}) | self._given.get(offer.full_name, {})
        for key, text in given.items():
            parameters[key] = Field.of(key, schema).parse(text) if key in fields else text
        self._created.append(offer)
        return create(kind, name, **parameters)

    def read(self, path: str, reader: str | None = None, **defaults: Any) -> AnnData:
        """Open a file with the reader of this name, or else with the one that claims it."""
        return pt.read(path, reader=self.create(Reader, reader or pt.find_reader(path), **defaults))

    def require_all_used(self) -> None:
        """Refuse a setting for a plugin that does not run."""
        names = [offer.name for offer in self._created]
        for name in self._given.keys() - {*names, *(offer.full_name for offer in self._created)}:
            raise unknown("plugin in --set", name, dict.fromkeys(names))
