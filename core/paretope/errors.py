"""The errors that paretope raises on purpose."""

import difflib
import numbers
import warnings
from collections.abc import Iterable
from importlib import import_module
from importlib.util import find_spec
from typing import Any

__all__ = [
    "CancelledError",
    "InputError",
    "NoFitError",
    "OutOfDateError",
    "ParetopeError",
    "PluginError",
    "import_extra",
    "install_command",
    "unknown",
    "whole_number",
]

_MAX_CHOICES = 30
_MAX_COMPARED = 100_000  # names; finding the closest of more would take seconds


class ParetopeError(Exception):
    """The base of every error whose message names a cause and a remedy."""


class InputError(ParetopeError, ValueError):
    """The data or an argument cannot be used."""


class NoFitError(InputError):
    """The call needs archetypes, and none have been fitted."""


class OutOfDateError(InputError):
    """A stored result no longer rests on the data. The message names the call that renews it."""


class PluginError(ParetopeError, RuntimeError):
    """A plugin is unavailable, failed, or broke its contract."""


class CancelledError(ParetopeError):
    """The caller's `cancel` event was set. Nothing was stored."""


def unknown(what: str, name: object, valid: Iterable[object]) -> InputError:
    """Return the error for a name that is not among the valid ones.

    Args:
        what: The kind of thing that was asked for.
        name: The name that was given.
        valid: The names to choose from. Of more than 30, the message lists the closest.

    Returns:
        The error, for the caller to raise.

    Example:
        >>> print(pt.errors.unknown("layer", "raw", ["counts", "spliced"]))
        Unknown layer 'raw'. Choose from 'counts', 'spliced'.
    """
    valid = list(valid)
    names = [repr(choice) for choice in valid]
    if _MAX_CHOICES < len(names) <= _MAX_COMPARED:
        texts = {str(choice).lower(): choice for choice in valid}
        if close := difflib.get_close_matches(str(name).lower(), texts, 5):
            closest = ", ".join(repr(texts[each]) for each in close)
            return InputError(f"Unknown {what} {name!r}. The closest names are {closest}.")
    if not names:
        return InputError(f"Unknown {what} {name!r}: there is none.")
    more = f" and {len(names) - _MAX_CHOICES} more" if len(names) > _MAX_CHOICES else ""
    return InputError(
        f"Unknown {what} {name!r}. Choose from {', '.join(names[:_MAX_CHOICES])}{more}."
    )


def whole_number(name: str, value: object, lowest: int, highest: int | None = None) -> int:
    """Check that an argument is a whole number, or raise an `InputError` that states the range.

    Args:
        name: The argument's name, for the message.
        value: What the user gave.
        lowest: The least value allowed.
        highest: The greatest value allowed, if there is one.

    Returns:
        The value as an int.

    Example:
        >>> pt.errors.whole_number("n_genes", np.int64(5), 1)
        5
    """
    if isinstance(value, numbers.Integral) and not isinstance(value, bool):
        number = int(value)
        if lowest <= number and (highest is None or number <= highest):
            return number
    span = f"from {lowest} up" if highest is None else f"from {lowest} to {highest}"
    raise InputError(f"{name} must be a whole number {span}; got {value!r}.")


def install_command(extra: str) -> str:
    """Say how to install one of paretope's extras.

    Args:
        extra: The name of the extra.

    Returns:
        Text for an error message, or for a plugin's `requires`.

    Example:
        >>> print(pt.errors.install_command("deep"))
        pip install ".[deep]" in a clone of paretope
    """
    return f'pip install ".[{extra}]" in a clone of paretope'


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import a module of an extra, or raise an error that says how to install it.

    Args:
        module: The module's full name.
        extra: The extra that installs it.
        purpose: What needs it. The message starts with these words.

    Returns:
        The module.

    Example:
        >>> pt.errors.import_extra("absent", "spatial", "Reading Xenium")
        Traceback (most recent call last):
        paretope.errors.ParetopeError: Reading Xenium needs absent. Install it with: ...
    """
    if find_spec(module.partition(".")[0]) is None:
        raise ParetopeError(f"{purpose} needs {module}. Install it with: {install_command(extra)}")
    with warnings.catch_warnings(action="ignore"):  # of their own dependencies' deprecations
        return import_module(module)
