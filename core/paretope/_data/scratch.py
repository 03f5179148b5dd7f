"""Arrays in temporary files, so that per-cell values of on-disk data need not fit in memory.

They are ordinary numpy arrays. Code that reads them block by block calls `release` after each.
"""

import math
import mmap
import shutil
import tempfile
import weakref
from collections.abc import Iterable

import numpy as np
from numpy.typing import DTypeLike

from paretope._types import Array
from paretope.errors import ParetopeError

MAX_IN_MEMORY = 1 << 25  # bytes; a smaller array is not worth a file
_READ_AHEAD = 1 << 21  # bytes that the system may map around those that were read


class _Scratch(mmap.mmap):
    """The mapping of a file that only we use. The file goes when the mapping does."""


_OPEN: "weakref.WeakSet[_Scratch]" = weakref.WeakSet()


def allocate(shape: tuple[int, ...], dtype: DTypeLike, *, spill: bool) -> Array:
    """Return an array to fill. With `spill`, a large one lies in a temporary file."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if not spill or size <= MAX_IN_MEMORY:
        return np.empty(shape, dtype)
    folder = tempfile.gettempdir()
    if size > shutil.disk_usage(folder).free:  # writing to a mapping on a full disk would crash
        raise ParetopeError(
            f"{size / 1e9:.1f} GB of scratch space are needed, and {folder} has less. "
            "Set TMPDIR to a larger disk."
        )
    with tempfile.TemporaryFile() as file:
        file.truncate(size)
        _OPEN.add(mapping := _Scratch(file.fileno(), size))
    return np.ndarray(shape, dtype, mapping)


def joined(parts: Iterable[Array], n_rows: int, *, spill: bool) -> Array:
    """Return consecutive blocks of rows as one array, holding one block at a time."""
    whole, start = None, 0
    for part in parts:
        if whole is None:
            whole = allocate((n_rows, *part.shape[1:]), part.dtype, spill=spill)
        place = whole[start : start + len(part)]
        place[...] = part
        release(place)
        start += len(part)
    return np.empty(0) if whole is None else whole


def is_mapped(array: object) -> bool:
    """Say whether `array` is a view of a file whose pages `release` may drop."""
    return _mapping(array) is not None


def release(array: object) -> None:
    """Hand back the memory that reading or writing a mapped array took. Its values stay."""
    if (mapping := _mapping(array)) is None or not hasattr(mapping, "madvise"):  # Windows
        return
    assert isinstance(array, np.ndarray)
    origin = np.frombuffer(mapping, np.uint8).ctypes.data
    low, high = (bound - origin for bound in np.lib.array_utils.byte_bounds(array))
    start = low // _READ_AHEAD * _READ_AHEAD
    if start < len(mapping):
        mapping.madvise(mmap.MADV_DONTNEED, start, high - start + _READ_AHEAD)


def release_all() -> None:
    """Release every scratch array, after a library has read some of them."""
    for mapping in list(_OPEN):
        release(np.ndarray((len(mapping),), np.uint8, mapping))


def _mapping(array: object) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    # Dropping the pages of a user's writable mapping could lose their changes.
    if isinstance(array, _Scratch) or (isinstance(array, mmap.mmap) and memoryview(array).readonly):
        return array
    return None
