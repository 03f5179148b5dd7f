"""An action as a call, which can be run and can be written as Python."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import paretope as pt


@dataclass(frozen=True)
class Variable:
    """A name in the script, such as `adata`."""

    name: str

    def __repr__(self) -> str:
        return self.name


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

    def __str__(self) -> str:
        place = self.variable if self.column is None else f"{self.variable}.obs[{self.column!r}]"
        return repr(self.call) if place is None else f"{place} = {self.call!r}"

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


def configured(kind: str, name: str, parameters: Mapping[str, Any]) -> str | Call:
    """Return a plugin as an argument: its name alone, where no parameter was changed."""
    if not parameters:
        return name
    return Call("plugins.create", (Variable(f"pt.plugins.{kind.capitalize()}"), name), parameters)
