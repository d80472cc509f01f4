"""The door: turns what a caller passes into rows, and refuses values that cannot be learned."""

from types import ModuleType
from typing import Any

import numpy as np

from codas_gpu.backends.contract import Samples
from codas_gpu.core.parameters import LARGEST_VALUE
from codas_gpu.model.conversion import contiguous
from codas_gpu.runtime.jit import frozen, kernel
from codas_gpu.runtime.threads import over_rows

MOST_FEATURES = 65_536
_DLPACK_CUDA = (2, 13)  # device memory and managed memory


def on_device(X: Any) -> bool:
    """Whether `X` is an array in CUDA memory."""
    if isinstance(X, np.ndarray):
        return False
    return hasattr(type(X), "__dlpack_device__") and X.__dlpack_device__()[0] in _DLPACK_CUDA


def device_arrays() -> ModuleType:
    """The device's side of the door, imported only once a device array has come."""
    from codas_gpu.backends.cuda import arrays

    return arrays


def as_rows(X: Any) -> Any:
    """`X` as a 2-D NumPy or CuPy array of real numbers, without copying an array."""
    X = device_arrays().adopt(X) if on_device(X) else np.asarray(X)
    if X.dtype.kind not in "biuf":
        raise ValueError(f"samples must be real numbers, not {X.dtype}")
    if X.ndim != 2:
        raise ValueError(f"samples must be a 2-D array of rows by features, not of shape {X.shape}")
    if not 1 <= X.shape[1] <= MOST_FEATURES:
        raise ValueError(f"samples must have 1 to {MOST_FEATURES:,} features, not {X.shape[1]:,}")
    return X


def is_samples(rows: Any) -> bool:
    """Whether `as_samples` has nothing to convert."""
    return rows.flags.c_contiguous and rows.dtype in (np.float32, np.float64)


def as_samples(rows: Any) -> Samples:
    """Rows as C-contiguous float32 if that loses nothing, and otherwise as float64."""
    dtype = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    if on_device(rows):
        return device_arrays().contiguous(rows, dtype)
    return frozen(contiguous(rows, dtype))


def taken(rows: Any, chosen: np.ndarray) -> Any:
    """A copy of the chosen rows, in the same memory."""
    return device_arrays().taken(rows, chosen) if on_device(rows) else rows[chosen]


def to_host(rows: Any, chosen: np.ndarray | None = None) -> np.ndarray:
    """The chosen rows, or all of them, in host memory."""
    rows = rows if chosen is None else taken(rows, chosen)
    return device_arrays().to_host(rows) if on_device(rows) else rows


def answer(values: np.ndarray, rows: Any) -> Any:
    """A result, in the memory that the question's rows are in."""
    return device_arrays().to_device(values, rows) if on_device(rows) else values


def plainly_good(rows: Any) -> bool:
    """Whether all values are seen to be in range without converting them."""
    if rows.dtype.kind != "f":
        return True
    columns = rows.T if isinstance(rows, np.ndarray) and not rows.flags.c_contiguous else None
    return columns is not None and is_samples(columns) and first_bad(as_samples(columns)) < 0


def refuse_bad_values(samples: Samples, first_row: int, when: str = "") -> None:
    """Raise for the first NaN, infinity or value out of range."""
    at = device_arrays().first_bad(samples) if on_device(samples) else first_bad(samples)
    if at < 0:
        return
    row, column = divmod(at, samples.shape[1])
    value = float(to_host(samples, np.array([row]))[0, column])
    what = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
    error = BadValueError(
        f"row {first_row + row}, column {column} is {what}{when}; "
        f"values must be finite and within ±{LARGEST_VALUE:g}"
    )
    error.row, error.column = first_row + row, column
    raise error


class BadValueError(ValueError):
    """Carries the place, counted from 0, so that a reader can name it in its file's terms."""

    row: int
    column: int


def first_bad(samples: np.ndarray) -> int:
    """The flat index of the first NaN, infinity or value out of range, or -1."""
    values = frozen(samples).reshape(-1)
    largest = values.dtype.type(min(LARGEST_VALUE, float(np.finfo(values.dtype).max)))

    def search(start: int, stop: int) -> int:
        share = values[start:stop]
        if all_within(share, largest):
            return -1
        return start + int(np.argmin(np.abs(share) <= largest))

    return next((at for at in over_rows(search, len(values), 2**19) if at >= 0), -1)


@kernel
def all_within(values: np.ndarray, largest: float) -> bool:
    within = True
    for at in range(len(values)):
        within &= abs(values[at]) <= largest
    return within
