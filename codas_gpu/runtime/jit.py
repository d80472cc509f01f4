"""How this package compiles with Numba."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from codas_gpu.runtime import cache
from codas_gpu.runtime.linking import LinkOnly

# Compiled code allocates nothing. It therefore cannot run out of memory half-way through a
# sample, and needs no reference counts, which would cost more than a 2-D sample does.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
LINKED = {
    "no_cpython_wrapper": True,
    "pipeline_class": LinkOnly,
    **OPTIONS,
}  # Python cannot call it


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk.

    In another kernel it is inlined, since passing its arrays would cost more than a sample does.
    """
    return _cached(function, nogil=True)


def brief_kernel(function: Callable[..., Any]) -> Any:
    """A `kernel` that keeps the GIL, because releasing it would take a good part of its time."""
    return _cached(function, nogil=False)


def _cached(function: Callable[..., Any], nogil: bool) -> Any:
    compiled = numba.njit(nogil=nogil, forceinline=True, **OPTIONS)(function)
    cache.enable(compiled)
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a step of a hot loop into its callers. Python cannot call it."""
    return numba.njit(forceinline=True, **LINKED)(function)


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only compiled code calls."""
    return numba.njit(**LINKED)(function)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that writable and read-only input share one compilation."""
    view = array.view()
    view.setflags(write=False)
    return view


def thawed(array: np.ndarray) -> np.ndarray:
    """The reverse of `frozen`, for a kernel that reads but is compiled for writable arrays.

    It copies only memory that really is read-only.
    """
    view = array.view()
    try:
        view.flags.writeable = True
    except ValueError:
        return array.copy()
    return view
