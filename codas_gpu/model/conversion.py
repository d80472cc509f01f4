"""Host arrays of any type and layout as C-contiguous floats.

NumPy takes longer over float16, and over a data frame's column-major values, than learning does.
"""

from functools import cache

import numpy as np

from codas_gpu.runtime.jit import frozen, kernel
from codas_gpu.runtime.threads import over_rows

_WORTH_COMPILING = 2**16  # values
_ROWS, _COLUMNS = 512, 8  # of a tile, which stays in the cache


def contiguous(rows: np.ndarray, dtype: type) -> np.ndarray:
    """`rows` itself where it can be."""
    if rows.size < _WORTH_COMPILING or not rows.flags.aligned:
        return np.require(rows, dtype, ["C", "A"])
    if rows.dtype == np.float16 and rows.flags.c_contiguous:
        out, bits = np.empty(rows.shape, np.float32), frozen(rows.view(np.uint16))
        over_rows(lambda a, b: _look_up(_halves(), bits[a:b], out[a:b]), len(rows), _ROWS)
    elif rows.dtype == dtype and rows.strides[0] == rows.itemsize and not rows.flags.c_contiguous:
        out, rows = np.empty(rows.shape, dtype), frozen(rows)
        over_rows(lambda a, b: _transpose(rows, a, b, out), len(rows), _ROWS)
    else:
        out = np.ascontiguousarray(rows, dtype)
    return out


@cache
def _halves() -> np.ndarray:
    """The value of each float16, by its bits."""
    return np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


@kernel
def _look_up(values: np.ndarray, bits: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(bits)):
        for column in range(bits.shape[1]):
            out[row, column] = values[bits[row, column]]


@kernel
def _transpose(rows: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    for top in range(start, stop, _ROWS):
        source, target = rows[top : min(top + _ROWS, stop)], out[top:]
        whole = rows.shape[1] & -_COLUMNS
        for left in range(0, whole, _COLUMNS):
            for row in range(len(source)):
                for column in range(_COLUMNS):  # a constant count, so that the loop unrolls
                    at = np.uint64(left + column)
                    target[row, at] = source[row, at]
        for column in range(whole, rows.shape[1]):
            for row in range(len(source)):
                target[row, column] = source[row, column]
