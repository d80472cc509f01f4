"""The bounded sample of a first call that calibration reads.

It is the rows whose positions have the smallest hashes. That spreads it over the whole call in
whatever order the rows are, and one pass finds it without knowing their number.
"""

from math import isqrt

import numpy as np

# The rows that a front with no end in sight, a pipe say, holds back to calibrate on.
STREAM_HEAD = 2000

_PAGE_ROWS = 2**16


def sample_size(n_features: int) -> int:
    """The most rows that are read. Finding their neighbours takes rows² × features operations."""
    return min(12_000, isqrt(16_000_000_000 // n_features), 2**23 // n_features)


def sample_rows(n_rows: int, n_features: int) -> np.ndarray:
    """The rows of a first call that calibration reads, ascending."""
    return sample_positions(n_rows, sample_size(n_features))


def sample_positions(n_rows: int, size: int) -> np.ndarray:
    """At most `size` of the positions below `n_rows`, ascending."""
    positions = _Positions(size)
    for start in range(0, n_rows, _PAGE_ROWS):
        positions.offer(start, min(start + _PAGE_ROWS, n_rows))
    return np.sort(positions.held)


class Sampler:
    """Collects `X[sample_rows(*X.shape)]` from the chunks of an `X` of unknown length."""

    def __init__(self, n_features: int) -> None:
        self.n_rows = 0
        self._positions = _Positions(sample_size(n_features))
        self._rows = np.empty((sample_size(n_features), n_features))

    def add(self, rows: np.ndarray) -> None:
        for start in range(0, len(rows), _PAGE_ROWS):
            page = rows[start : start + _PAGE_ROWS]
            slots = self._positions.offer(self.n_rows, self.n_rows + len(page))
            self._rows[slots] = page[self._positions.held[slots] - self.n_rows]
            self.n_rows += len(page)

    def sample(self) -> np.ndarray:
        """The sample of the rows so far, as float64."""
        return self._rows[np.argsort(self._positions.held)]


class _Positions:
    """The `size` positions with the smallest hashes so far, each in a slot that it keeps."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._bar = np.iinfo(np.uint64).max
        self.held = np.empty(0, np.int64)

    def offer(self, start: int, stop: int) -> np.ndarray:
        """Consider a range of new positions, and return the slots that some of them took."""
        new = np.arange(start, stop)
        new = new[hashes(new) <= self._bar]
        before = len(self.held)
        if len(new) and before + len(new) > self._size:
            keys = hashes(np.concatenate([self.held, new]))
            self._bar = np.partition(keys, self._size - 1)[self._size - 1]
            freed = np.flatnonzero(keys[:before] > self._bar)
            new = new[keys[before:] <= self._bar]
            self.held[freed] = new[: len(freed)]
        else:
            freed = new[:0]
        self.held = np.concatenate([self.held, new[len(freed) :]])
        return np.concatenate([freed, np.arange(before, len(self.held))])


def hashes(positions: np.ndarray) -> np.ndarray:
    """SplitMix64. It is a bijection, so no two positions tie."""
    z = (positions.astype(np.uint64) + 1) * 0x9E3779B97F4A7C15
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)
