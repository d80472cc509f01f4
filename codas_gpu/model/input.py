"""The door: converts and checks a call's input once, into a `Batch`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from codas_gpu.backends.contract import Samples
from codas_gpu.backends.memory import device_arrays, on_device, to_host
from codas_gpu.core.parameters import LARGEST_COUNT, LARGEST_VALUE, VALUE_RULE
from codas_gpu.core.ranges import all_within
from codas_gpu.core.scaling import Scaling
from codas_gpu.model.clock import as_times
from codas_gpu.model.conversion import contiguous
from codas_gpu.model.frames import features_of
from codas_gpu.runtime.jit import frozen
from codas_gpu.runtime.threads import over_rows

MOST_FEATURES = 65_536
_SAMPLE_TYPES = (np.dtype(np.float32), np.dtype(np.float64))
# Rows are converted and scaled this many values at a time, so a large input is never copied whole.
_PAGE_VALUES, _GPU_PAGE_VALUES = 2**22, 2**25
_LEAST_VALUES_PER_THREAD = 2**19
_NO_ROWS = np.empty(0, np.int64)
_LARGEST_FLOAT = {4: float(np.finfo(np.float32).max), 8: float(np.finfo(np.float64).max)}  # by size


class BadValueError(ValueError):
    """Carries the place, counted from 0, so that a reader can name it in its file's terms."""

    row: int
    column: int


class Batch(NamedTuple):
    """Rows whose values are all known to be in range, with their weights and times.

    `checked` makes one. A reader that has checked each value itself may construct one directly.
    """

    rows: Any  # 2-D and real: a NumPy array, a CuPy array or a SciPy CSR matrix
    weights: np.ndarray | None = None  # int64, 0 or more
    # int64 microseconds since 1970. A batch without rows may have one, to let that time pass.
    times: np.ndarray | None = None

    @property
    def n_rows(self) -> int:
        return self.rows.shape[0]

    @property
    def n_features(self) -> int:
        return self.rows.shape[1]

    def pages(
        self, most_rows: int, scaling: Scaling, for_gpu: bool = False
    ) -> Iterator[tuple[int, Samples]]:
        """The rows as unscaled samples, a page at a time, each with the number of its first row."""
        is_samples = _is_samples(self.rows)
        if scaling.kind or not is_samples:
            most_values = _GPU_PAGE_VALUES if for_gpu or on_device(self.rows) else _PAGE_VALUES
            most_rows = min(most_rows, most_values // self.n_features)
        for start in range(0, self.n_rows, most_rows):
            page = self.rows[start : start + most_rows]
            yield start, page if is_samples else as_samples(page)

    def on_host(self, chosen: np.ndarray) -> np.ndarray:
        """A copy of the chosen rows, as samples in host memory."""
        return as_samples(to_host(self.rows, chosen))


def checked(X: Any, weights: Any = None, timestamps: Any = None) -> Batch:
    """A call's input as a `Batch`. All of it is read here, so a refused call learns nothing."""
    if isinstance(X, Batch):
        return X
    batch = Batch(as_rows(X))
    if not _in_range_as_stored(batch.rows):
        for start, samples in batch.pages(2**28 // batch.n_features, Scaling()):
            refuse_bad_values(samples, start)
    if weights is not None:
        batch = batch._replace(weights=_as_weights(_one_each(weights, batch, "sample_weight")))
    if timestamps is not None:
        times = as_times(_host(timestamps))
        only_time = not batch.n_rows and not times.ndim
        batch = batch._replace(
            times=times[None] if only_time else _one_each(times, batch, "timestamps")
        )
    return batch


def as_rows(X: Any) -> Any:
    """`X` as the `rows` of a `Batch`, without copying a dense array or reading its values."""
    if type(X) is not np.ndarray:
        X = _unwrapped(X)
    if X.dtype.kind not in "biuf":
        raise ValueError(f"samples must be real numbers, not {X.dtype}")
    if X.ndim != 2:
        raise ValueError(f"samples must be a 2-D array of rows by features, not of shape {X.shape}")
    if not 1 <= X.shape[1] <= MOST_FEATURES:
        raise ValueError(f"samples must have 1 to {MOST_FEATURES:,} features, not {X.shape[1]:,}")
    return X


def _unwrapped(X: Any) -> Any:
    if on_device(X):
        return device_arrays().adopt(X)
    return X.tocsr() if _is_sparse(X) else np.asarray(features_of(X))


def as_samples(rows: Any) -> Samples:
    """Rows as dense, C-contiguous float32 if that loses nothing, and otherwise as float64."""
    dtype = np.float32 if np.can_cast(rows.dtype, np.float32) else np.float64
    if on_device(rows):
        return device_arrays().contiguous(rows, dtype)
    return frozen(contiguous(rows.toarray() if _is_sparse(rows) else rows, dtype))


def scaled(samples: Samples, scaling: Scaling) -> Samples:
    """The samples in the space of the centres, in the memory that they are in."""
    if scaling.kind and on_device(samples):
        return device_arrays().scaled(samples, scaling.mean, scaling.deviation)
    return scaling.apply(samples)


def blank_rows(samples: Samples, scaling: Scaling) -> np.ndarray:
    """The rows that have no direction under `scale="unit"`, and so count as noise."""
    if scaling.kind != "unit":
        return _NO_ROWS
    # Only a row whose first value is 0 can be all zeros, and among embeddings hardly any is.
    suspects = np.flatnonzero(to_host(as_samples(samples[:, :1]))[:, 0] == 0)
    return suspects[~to_host(samples, suspects).any(axis=1)] if len(suspects) else suspects


def refuse_overflow(batch: Batch, scaling: Scaling, first_row: int = 0) -> None:
    """Raise if standardising would take a value of `batch` out of range."""
    if scaling.mean is None or scaling.deviation is None:
        return
    with np.errstate(over="ignore"):
        safe = float(np.min(LARGEST_VALUE / 2 * scaling.deviation - np.abs(scaling.mean)))
    for start, samples in batch.pages(batch.n_rows + 1, scaling):
        if on_device(samples) or first_bad(samples, safe) >= 0:
            refuse_bad_values(scaled(samples, scaling), first_row + start, " after scaling")


def refuse_bad_values(samples: Samples, first_row: int, when: str = "") -> None:
    """Raise for the first NaN, infinity or value out of range."""
    at = device_arrays().first_bad(samples) if on_device(samples) else first_bad(samples)
    if at < 0:
        return
    row, column = divmod(at, samples.shape[1])
    value = float(to_host(samples, np.array([row]))[0, column])
    what = "NaN" if np.isnan(value) else "infinity" if np.isinf(value) else f"{value:g}"
    error = BadValueError(f"row {first_row + row}, column {column} is {what}{when}; {VALUE_RULE}")
    error.row, error.column = first_row + row, column
    raise error


def first_bad(samples: np.ndarray, largest: float = LARGEST_VALUE) -> int:
    """The flat index of the first NaN or value beyond ±`largest`, or -1."""
    values = frozen(samples).ravel()
    bound = values.dtype.type(max(-1, min(largest, _LARGEST_FLOAT[values.itemsize])))
    if len(values) < 2 * _LEAST_VALUES_PER_THREAD and all_within(values, bound):
        return -1

    def search(start: int, stop: int) -> int:
        share = values[start:stop]
        return -1 if all_within(share, bound) else start + int(np.argmin(np.abs(share) <= bound))

    shares = over_rows(search, len(values), _LEAST_VALUES_PER_THREAD)
    return next((at for at in shares if at >= 0), -1)


def _is_sparse(X: Any) -> bool:
    return type(X) is not np.ndarray and hasattr(type(X), "tocsr")


def _is_samples(rows: Any) -> bool:
    """Whether `as_samples` has nothing to convert."""
    if _is_sparse(rows) or rows.dtype not in _SAMPLE_TYPES:
        return False
    flags = rows.flags
    return flags.c_contiguous and (on_device(rows) or flags.aligned)


def _in_range_as_stored(rows: Any) -> bool:
    """Whether all values can be seen to be in range without converting the rows."""
    if rows.dtype.kind != "f":
        return True
    if _is_sparse(rows):  # otherwise it has entries that are to be added up
        return rows.has_canonical_format and first_bad(as_samples(rows.data[None])) < 0
    if on_device(rows):
        return False
    stored = rows if rows.flags.c_contiguous else rows.T  # a data frame's values are by column
    return _is_samples(stored) and first_bad(stored) < 0


def _host(values: Any) -> Any:
    return to_host(device_arrays().adopt(values)) if on_device(values) else values


def _one_each(values: Any, batch: Batch, name: str) -> np.ndarray:
    """`values` as an array with an entry for each row. A single value serves for all of them."""
    values = np.asarray(_host(values))
    if values.shape not in ((), (batch.n_rows,)):
        raise ValueError(
            f"{name} must have one value for each of the {batch.n_rows:,} rows, "
            f"not the shape {values.shape}"
        )
    return np.broadcast_to(values, batch.n_rows)


def _as_weights(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind not in "biuf":
        raise ValueError(f"sample_weight must hold whole numbers, not {values.dtype}")
    as_floats = values.astype(np.float64)
    good = (as_floats >= 0) & (as_floats <= LARGEST_COUNT) & (as_floats == np.floor(as_floats))
    if not good.all():
        row = int(np.argmin(good))
        raise ValueError(
            f"sample_weight of row {row} is {values[row]}; weights count rows, so they must be "
            f"whole numbers from 0 to {LARGEST_COUNT:g}"
        )
    return values.astype(np.int64)
