"""Arrays that are aligned to the cache, or have room to grow."""

from collections.abc import Callable
from ctypes import addressof, c_char
from math import prod
from typing import Any

import numpy as np

LINE_BYTES = 64  # of the cache


def aligned(shape: tuple[int, ...], dtype: Any, make: Callable[..., Any] = np.zeros) -> np.ndarray:
    """An array of numbers, placed so that no vector straddles two cache lines."""
    size = prod(shape)
    raw: np.ndarray = make(size + LINE_BYTES, dtype)
    address = addressof(c_char.from_buffer(raw.data))  # `raw.ctypes` is slower
    start = -address % LINE_BYTES // raw.itemsize
    return raw[start : start + size].reshape(shape)


def enlarged(array: np.ndarray, capacity: int, kept: np.ndarray | None = None) -> np.ndarray:
    """A copy of the rows `kept`, or of all, with room for `capacity`. That takes no memory yet."""
    shape, dtype = (capacity, *array.shape[1:]), array.dtype
    larger = aligned(shape, dtype, np.empty) if array.ndim > 1 else np.empty(shape, dtype)
    if kept is None:
        larger[: len(array)] = array
    else:
        array.take(kept, axis=0, out=larger[: len(kept)], mode="clip")  # "raise" would buffer
    return larger
