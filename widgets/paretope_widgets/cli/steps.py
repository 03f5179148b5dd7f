"""Steps whose failure must not cost the rest of an analysis."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from paretope.errors import ParetopeError


class Steps:
    """Reports each step that fails, and remembers those that the user asked for."""

    def __init__(self) -> None:
        self._failed: list[str] = []

    def fail(self, name: str, reason: str, asked: bool) -> None:
        """Report a step that has failed."""
        print(f"{'Failed' if asked else 'Skipped'}: {name}. {reason}", file=sys.stderr)
        if asked:
            self._failed.append(name)

    @contextmanager
    def attempt(self, name: str, *, asked: bool = True) -> Iterator[None]:
        """Run a block, and carry on after it whatever it raises."""
        try:
            yield
        except Exception as error:
            plain = isinstance(error, ParetopeError | OSError)
            reason = str(error) if plain else f"{type(error).__name__}: {error}"
            self.fail(name, reason, asked)

    def require_all_done(self) -> None:
        """End with an error if something that the user asked for is missing."""
        if self._failed:
            raise ParetopeError(f"This failed, and the rest is done: {', '.join(self._failed)}.")
