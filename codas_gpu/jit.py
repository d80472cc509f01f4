"""How this package compiles with Numba."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
import numpy as np
from platformdirs import user_cache_dir


def _cache_folder() -> str:
    """A cache for this very source.

    Numba watches only the file that defines a function, so it would go on running the old code
    of a function from another file that was compiled into it.
    """
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parent.rglob("*.py")):
        source = path.read_bytes()
        if b"codas_gpu.jit" in source or b"numba" in source:
            digest.update(source)
    return str(Path(numba.config.CACHE_DIR or user_cache_dir("codas-gpu"), digest.hexdigest()[:16]))


_CACHE = _cache_folder()

# Compiled code allocates nothing. It therefore cannot run out of memory half-way through a
# sample, and needs no reference counts, which would cost more than a 2-D sample does.
OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls. It releases the GIL, and is cached on disk.

    In another kernel it is inlined, since passing its arrays would cost more than a sample does.
    """
    compiled = numba.njit(nogil=True, forceinline=True, **OPTIONS)(function)
    theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE
    with suppress(RuntimeError):  # no folder is writable, so each process compiles for itself
        compiled.enable_caching()
    numba.config.CACHE_DIR = theirs
    return compiled


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a step of a hot loop into its callers. Python cannot call it."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **OPTIONS)(function)


def routine(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function that only compiled code calls."""
    return numba.njit(no_cpython_wrapper=True, **OPTIONS)(function)


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view, so that writable and read-only input share one compilation."""
    view = array.view()
    view.flags.writeable = False
    return view
