"""The bounded sample of a whole input, from which `fit` chooses its scaling and its radius.

It is the rows whose positions have the smallest hashes. That spreads it over the whole input in
whatever order the rows are, and one pass finds it without knowing their number.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import uint64

from codas_gpu.core.scaling import Scaling
from codas_gpu.model.input import Batch, blank_rows
from codas_gpu.runtime.jit import frozen, inline, kernel

MOST_ROWS = 12_000
_MOST_VALUES = 2**23
_PAGE_ROWS = 2**16
GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2^64 over the golden ratio


class Sample(NamedTuple):
    rows: np.ndarray  # unscaled float64, in the input's order
    positions: np.ndarray  # of those rows in the input
    weights: np.ndarray | None = None

    @classmethod
    def of(cls, batch: Batch) -> "Sample":
        """The sample of a batch's rows, leaving out those of weight 0."""
        counted = None if batch.weights is None else np.flatnonzero(batch.weights)
        n_rows = batch.n_rows if counted is None else len(counted)
        positions = sample_positions(n_rows, sample_size(batch.n_features))
        chosen = positions if counted is None else counted[positions]
        weights = None if batch.weights is None else batch.weights[chosen]
        return cls(batch.on_host(chosen).astype(np.float64, copy=False), positions, weights)

    @classmethod
    def none(cls, n_features: int) -> "Sample":
        return cls(np.empty((0, n_features)), np.empty(0, np.int64))

    def at_most(self, size: int) -> "Sample":
        """The sample that a smaller size would have given."""
        if len(self.rows) <= size:
            return self
        return self.chosen(np.sort(np.argpartition(hashes(self.positions), size - 1)[:size]))

    def without_blanks(self, scaling: Scaling) -> "Sample":
        """The sample less its rows of zeros under `scale="unit"`, which teach nothing."""
        blank = blank_rows(self.rows, scaling)
        return self.chosen(np.delete(np.arange(len(self.rows)), blank)) if len(blank) else self

    def chosen(self, which: np.ndarray) -> "Sample":
        weights = None if self.weights is None else self.weights[which]
        return Sample(self.rows[which], self.positions[which], weights)


class Sampler:
    """Collects the `Sample` of an input of unknown length from its chunks."""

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

    def sample(self) -> Sample:
        order = np.argsort(self._positions.held)
        return Sample(self._rows[order], self._positions.held[order])


def sample_size(n_features: int) -> int:
    return min(MOST_ROWS, _MOST_VALUES // n_features)


def sample_positions(n_rows: int, size: int) -> np.ndarray:
    """At most `size` of the positions below `n_rows`, ascending."""
    positions = _Positions(size)
    for start in range(0, n_rows, _PAGE_ROWS):
        positions.offer(start, min(start + _PAGE_ROWS, n_rows))
    return np.sort(positions.held)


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
    """SplitMix64 of each position. It is a bijection, so no two positions tie."""
    out = np.empty(len(positions), np.uint64)
    _hash_all(frozen(positions.astype(np.int64, copy=False)), out)
    return out


@kernel
def _hash_all(positions: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(positions)):
        out[at] = mixed(uint64(positions[at] + 1) * GOLDEN)


@inline
def mixed(z: Any) -> Any:
    """SplitMix64's mixing of an unsigned number."""
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))
