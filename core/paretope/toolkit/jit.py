"""The decorators for cached numba kernels.

They decorate functions in a module's file, beside which numba keeps the compiled code.

Example:
    >>> import pathlib, runpy
    >>> _ = pathlib.Path("mine.py").write_text("def double(values): return 2 * values")
    >>> kernel(runpy.run_path("mine.py", run_name="__main__")["double"])(np.arange(3))
    array([0, 2, 4])
"""

import atexit
import hashlib
import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba

__all__ = ["inner_kernel", "kernel"]

Function = TypeVar("Function", bound=Callable[..., Any])

PASSING_CACHE = "paretope-numba-"
"""How the cache folder's name starts where it lasts only as long as the process."""

_SHARED_SOURCES = ("jit.py", "lanes.py", "usage_kernels.py")
_DIGEST = hashlib.sha256(
    b"".join(Path(__file__).with_name(name).read_bytes() for name in _SHARED_SOURCES)
).hexdigest()[:8]


def kernel(function: Function) -> Function:
    """Compile `function` on first use, cache it on disk, and release the GIL while it runs.

    A kernel may call the toolkit's kernels and those in its own file.
    """
    return _compile(function)


def inner_kernel(function: Function) -> Function:
    """Compile a `function` that only other kernels call, and that allocates nothing."""
    # Without reference counts, threads that share an array do not contend for its counter.
    return _compile(function, _nrt=False, no_cpython_wrapper=True)


def _compile(function: Function, **options: bool) -> Function:
    # numba watches only a function's own file. Its cache is named after the function, so this
    # suffix retires every cached caller when the toolkit's kernels change.
    function.__qualname__ += f"_{_DIGEST}"
    jit = numba.njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)
    try:
        return jit(function)
    except RuntimeError:
        # Neither the install nor the home folder can be written to. The setting is numba's own,
        # since scanpy and decoupler would not import without it either.
        os.environ["NUMBA_CACHE_DIR"] = folder = tempfile.mkdtemp(prefix=PASSING_CACHE)
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        numba.core.config.reload_config()
        return jit(function)
