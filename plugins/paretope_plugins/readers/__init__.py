"""Readers, one format a module."""

from pathlib import Path

from paretope.errors import InputError


def only_file(folder: Path, pattern: str) -> Path:
    """Return the one file in an instrument's output that matches `pattern`."""
    found = sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
    if len(found) != 1:
        names = ", ".join(path.name for path in found) or "none"
        raise InputError(f"{folder} must hold one file like {pattern}; it has {names}.")
    return found[0]
