"""Where a stream stands, in rows and in time, and when its halvings fall due."""

from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from typing import Any, NamedTuple

import numpy as np

from codas_gpu.core.durations import MICROSECOND

# Times are int64 microseconds since 1970, UTC. This is NumPy's NaT, and below every time.
NO_TIME = -(2**63)
LARGEST_SECONDS = 10**11  # the year 5138; a larger number is in some finer unit
_SECOND = 10**6
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
TIME_RULE = f"timestamps must be dates and times, or seconds since 1970 within ±{LARGEST_SECONDS:g}"
HalfLife = int | timedelta | None


class Clock(NamedTuple):
    rows: int = 0  # rows seen, whatever their weights: the position of the next one
    start: int = NO_TIME  # the first timestamp, from which half-lives are counted
    latest: int = NO_TIME

    def at(self, time: int) -> "Clock":
        """The clock moved on to `time`, which is not before `latest`."""
        return self._replace(start=time if self.start == NO_TIME else self.start, latest=time)

    def learning_times(self, timestamps: np.ndarray) -> np.ndarray:
        """When each of the next rows is learned: a late row at the latest time seen."""
        return np.maximum(np.maximum.accumulate(timestamps), self.latest)

    def halvings_due(self, half_life: HalfLife, seen: int) -> int:
        """The number of halvings that there have been, once `seen` samples are learned."""
        if isinstance(half_life, timedelta):
            return (self.latest - self.start) // (half_life // MICROSECOND)
        return seen // half_life if half_life else 0

    def next_halving_time(self, half_life: timedelta) -> int:
        """A row at this time or later is learned after the next halving."""
        return self.start + (self.halvings_due(half_life, 0) + 1) * (half_life // MICROSECOND)


def as_times(timestamps: Any) -> np.ndarray:
    """Microseconds since 1970, from any library's dates and times, or from seconds since 1970.

    A time without a zone is taken as UTC.
    """
    given = np.asarray(timestamps)
    times = times_or_none(given)
    if (bad := times == NO_TIME).any():
        row = int(np.argmax(bad))
        raise ValueError(f"the timestamp of row {row} is {given.flat[row]}; {TIME_RULE}")
    return times


def times_or_none(values: np.ndarray) -> np.ndarray:
    """As `as_times`, with `NO_TIME` for each value that is not a time."""
    if values.dtype.kind == "M":
        times = values.astype("datetime64[us]").view(np.int64)
    elif values.dtype.kind in "iuf":
        times = np.rint(values.astype(np.float64) * _SECOND)
    else:
        each = [as_time(value) for value in values.ravel().tolist()]
        times = np.array(each, np.int64).reshape(values.shape)
    in_range = (times >= -LARGEST_SECONDS * _SECOND) & (times <= LARGEST_SECONDS * _SECOND)
    return np.where(in_range, times, NO_TIME).astype(np.int64, copy=False)


def as_time(timestamp: Any) -> int:
    """One of the values that `as_times` takes, without NumPy's overhead; or else NO_TIME."""
    if isinstance(timestamp, int | float | np.integer | np.floating):
        in_range = -LARGEST_SECONDS <= timestamp <= LARGEST_SECONDS
        return round(float(timestamp) * _SECOND) if in_range else NO_TIME
    if isinstance(timestamp, str):
        with suppress(ValueError):
            timestamp = datetime.fromisoformat(timestamp)
    if isinstance(timestamp, datetime):
        if timestamp != timestamp:  # pandas' missing time is a datetime that differs from itself
            return NO_TIME
        return (timestamp.replace(tzinfo=timestamp.tzinfo or UTC) - _EPOCH) // MICROSECOND
    if isinstance(timestamp, date | np.datetime64):
        return int(np.array(timestamp, "datetime64[us]").view(np.int64))
    return NO_TIME
