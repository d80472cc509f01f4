"""Arrays that may be in host memory or in CUDA memory. CuPy is imported only for the latter."""

from types import ModuleType
from typing import Any

import numpy as np

_DLPACK_CUDA = (2, 13)  # device memory and managed memory


def on_device(X: Any) -> bool:
    """Whether `X` is an array in CUDA memory."""
    if isinstance(X, np.ndarray):
        return False
    return hasattr(type(X), "__dlpack_device__") and X.__dlpack_device__()[0] in _DLPACK_CUDA


def device_arrays() -> ModuleType:
    """The module that converts, checks and scales device arrays."""
    from codas_gpu.backends.cuda import arrays

    return arrays


def taken(rows: Any, chosen: np.ndarray) -> Any:
    """A copy of the chosen rows, in the same memory."""
    return device_arrays().taken(rows, chosen) if on_device(rows) else rows[chosen]


def to_host(rows: Any, chosen: np.ndarray | None = None) -> np.ndarray:
    """The chosen rows, or all of them, in host memory."""
    rows = rows if chosen is None else taken(rows, chosen)
    return device_arrays().to_host(rows) if on_device(rows) else rows


def in_memory_of(rows: Any, values: np.ndarray) -> Any:
    """Host `values`, in the kind of memory that `rows` are in."""
    return device_arrays().to_device(values, rows) if on_device(rows) else values
