"""The array type, and read-only views of it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]


def read_only(values: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Protect an array from being written to.

    Args:
        values: The array, which itself stays writable.
        dtype: The type to convert it to. By default it keeps its own.

    Returns:
        A read-only view in C order, or a copy where the type or the order must change.

    Example:
        >>> from paretope.toolkit import read_only
        >>> read_only(np.zeros(3)).flags.writeable
        False
    """
    view = np.ascontiguousarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view
