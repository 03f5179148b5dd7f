"""An action as a call, which can be run and can be written as Python."""

from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from functools import reduce
from inspect import signature
from itertools import count
from pathlib import Path
from typing import Any

import paretope as pt


@dataclass(frozen=True)
class Variable:
    """A name in the script, such as `adata`."""

    name: str

    def __repr__(self) -> str:
        return self.name


ADATA = Variable("adata")


@dataclass(frozen=True)
class Call:
    """`pt.<function>(*arguments, **options)`. Its arguments are plain values, names or calls."""

    function: str
    arguments: tuple[Any, ...] = ()
    options: Mapping[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        given = [*map(repr, self.arguments), *(f"{k}={v!r}" for k, v in self.options.items())]
        return f"pt.{self.function}({', '.join(given)})"

    def run(self, variables: Mapping[str, Any], **extra: Any) -> Any:
        """Make the call, with `extra` options that the script does not need."""

        def value(given: Any) -> Any:
            if isinstance(given, list):
                return list(map(value, given))
            if isinstance(given, dict):
                return {name: value(each) for name, each in given.items()}
            if isinstance(given, Variable):
                return reduce(getattr, given.name.split(".")[1:], self._root(given, variables))
            return given.run(variables) if isinstance(given, Call) else given

        options = {name: value(each) for name, each in self.options.items()}
        function = reduce(getattr, self.function.split("."), pt)
        return function(*map(value, self.arguments), **options, **extra)  # type: ignore[operator]

    @staticmethod
    def _root(variable: Variable, variables: Mapping[str, Any]) -> Any:
        return {"pt": pt, **variables}[variable.name.partition(".")[0]]


@dataclass(frozen=True)
class Step:
    """One line of the script: a call, whose result may go to a variable or to its `obs` column."""

    call: Call
    variable: str | None = None
    column: str | None = None
    unasked: bool = False
    """Whether it only follows from other steps, whose results its failure must then not cost."""

    def __str__(self) -> str:
        place = self.variable if self.column is None else f"{self.variable}.obs[{self.column!r}]"
        return repr(self.call) if place is None else f"{place} = {self.call!r}"

    @property
    def writes_file(self) -> bool:
        """Whether it changes a file, which is then the call's second argument, and no AnnData."""
        return self.call.function in ("save", "save_reference", "write", "widgets.report")

    def run(self, variables: dict[str, Any], **extra: Any) -> None:
        """Make the call, and put its result in place."""
        result = self.call.run(variables, **extra)
        if self.variable is not None and self.column is not None:
            variables[self.variable].obs[self.column] = result
        elif self.variable is not None:
            variables[self.variable] = result


def step(function: str, /, *arguments: Any, **options: Any) -> Step:
    """Return the step that only makes a call."""
    return Step(Call(function, arguments, options))


def keyed(key: str) -> dict[str, str]:
    """Return the `key` option, unless it is the default."""
    return {} if key == "archetypes" else {"key": key}


def free_name(stem: str, taken: Container[str]) -> str:
    """Return `stem`, with a number if it is taken."""
    names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
    return next(name for name in names if name not in taken)


def reading(name: str, path: str) -> Step:
    """Return the step that opens a file as a variable."""
    return Step(Call("read", (located(path),), {"lazy": True}), name)


def located(path: str) -> str:
    """Return a path that leads to the same file from any working directory."""
    return path if "://" in path else str(Path(path).expanduser().absolute())


def applying(
    verb: str, kind: str, name: str, parameters: Mapping[str, Any], **options: Any
) -> Step:
    """Return the step that runs a plugin on `adata`, with its parameters among the verb's own."""
    name = pt.plugins.shortest(kind, name)
    if parameters.keys() & signature(getattr(pt, verb)).parameters.keys():
        return step(verb, ADATA, configured(kind, name, parameters), **options)
    return step(verb, ADATA, name, **parameters, **options)


def configured(kind: str, name: str, parameters: Mapping[str, Any]) -> str | Call:
    """Return a plugin as an argument: its name alone, where no parameter was changed."""
    if not parameters:
        return name
    return Call("plugins.create", (Variable(f"pt.plugins.{kind.capitalize()}"), name), parameters)
