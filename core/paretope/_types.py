"""The array type, and read-only views of it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array = NDArray[Any]


def read_only(values: ArrayLike, dtype: DTypeLike | None = None) -> Array:
    """Return a C-ordered view that cannot be written to; it is a copy only where it must be."""
    view = np.ascontiguousarray(values, dtype=dtype).view()
    view.flags.writeable = False
    return view
