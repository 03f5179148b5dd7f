"""Calling libraries that warn and log about their own affairs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

__all__ = ["quietly"]


@contextmanager
def quietly() -> Iterator[None]:
    """Hide warnings and progress messages that a user of paretope cannot act on.

    Example:
        >>> with quietly():
        ...     print(np.log(0))
        -inf
    """
    before = logging.root.manager.disable
    logging.disable(max(before, logging.INFO))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
