"""The rows that a stream keeps for its reviews: a bounded, fair sample of what it remembers.

Each sample draws a key in (0, 1] from the hash of its number, divided by its weight. The rows with
the smallest keys are kept, so a young stream keeps them all. A halving doubles every key and drops
the rows whose keys pass 1, so a row's chance of being kept halves just as the counts do. None of
this depends on how the stream is cut into calls.
"""

from typing import NamedTuple

import numpy as np

from codas_gpu.backends.contract import Samples
from codas_gpu.backends.memory import to_host
from codas_gpu.model.tuning.sampling import MOST_ROWS, hashes
from codas_gpu.runtime.arrays import enlarged

# With the spare room, the rows take at most 60 MB.
_MOST_VALUES = 6_000_000
_SPARE_ROOM = 1.25
_GROWTH = 8  # of the buffer; pages that are not yet written take no memory


class Kept(NamedTuple):
    """Kept rows, in stream order."""

    rows: np.ndarray  # (n, d) float64, unscaled
    positions: np.ndarray  # int64: each one's row in the stream
    weights: np.ndarray  # int64; halved with the counts, but never to 0
    keys: np.ndarray  # float64

    @classmethod
    def none(cls, n_features: int) -> "Kept":
        return cls(
            np.empty((0, n_features)), np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
        )

    def copies(self) -> np.ndarray:
        """How many rows of an unweighted sample each row stands for.

        A heavy row was likelier to be kept, which has already counted for part of its weight.
        """
        is_thinned = len(self.keys) >= capacity(self.rows.shape[1])
        share = self.keys.max() if is_thinned else 1.0
        return np.ceil(self.weights * share).astype(np.int64)

    def chosen(self, which: np.ndarray | slice) -> "Kept":
        return Kept(*(array[which] for array in self))


def capacity(n_features: int) -> int:
    """The most rows that a stream keeps."""
    return min(MOST_ROWS, _MOST_VALUES // n_features)


def keys_of(numbers: np.ndarray) -> np.ndarray:
    """The keys of unweighted samples, given how many samples came before each."""
    return ((hashes(numbers) >> np.uint64(11)).view(np.int64) + 1) * 2.0**-53


class KeptRows:
    """New rows are appended to a buffer, which is cut back to the smallest keys when it is full."""

    _buffer: Kept
    _size: int  # of the part of the buffer that is in use
    _largest_key: float  # a new row with a larger key would be dropped

    def __init__(self, kept: Kept, most: int) -> None:
        self._most = most
        self._hold(kept)

    def kept(self) -> Kept:
        """The present rows. Later calls leave these arrays as they are."""
        return _smallest(self._buffer.chosen(slice(self._size)), self._most)

    def offer(
        self, samples: Samples, seen: int, positions: np.ndarray, weights: np.ndarray | None
    ) -> None:
        """Consider the unscaled samples that followed the first `seen`."""
        if weights is None:
            keys = keys_of(np.arange(seen, seen + len(samples)))
        else:
            keys = keys_of(seen + np.cumsum(weights) - weights) / weights
        new = np.flatnonzero(keys <= self._largest_key)
        if not len(new):
            return
        new = new[_with_smallest_keys(keys[new], self._most)]
        weights = np.ones(len(new), np.int64) if weights is None else weights[new]
        self._append(Kept(to_host(samples, new), positions[new], weights, keys[new]))

    def halve(self, times: int) -> None:
        kept = self.kept()
        keys = np.ldexp(kept.keys, min(times, 128))
        weights = (kept.weights >> min(times, 63)).clip(min=1)
        self._hold(kept._replace(keys=keys, weights=weights).chosen(keys <= 1))

    def _append(self, new: Kept) -> None:
        """Copy each row that stays at most once, as wide rows make that the main cost."""
        size, most_room = self._size + len(new.keys), int(_SPARE_ROOM * self._most)
        buffer, start, largest_key = self._buffer, self._size, self._largest_key
        if size > len(buffer.keys):
            staying = np.arange(start)
            if size > most_room:
                keys = np.concatenate([buffer.keys[:start], new.keys])
                chosen = np.arange(size)[_with_smallest_keys(keys, self._most)]
                staying, new = chosen[chosen < start], new.chosen(chosen[chosen >= start] - start)
                size, largest_key = len(chosen), float(keys[chosen].max())
            room, start = min(_GROWTH * size, most_room), len(staying)
            buffer = Kept(*(enlarged(array, room, staying) for array in buffer))
        for array, values in zip(buffer, new, strict=True):
            array[start:size] = values
        self._buffer, self._size, self._largest_key = buffer, size, largest_key

    def _hold(self, kept: Kept) -> None:
        largest_key = float(kept.keys.max()) if len(kept.keys) >= self._most else 1.0
        self._buffer, self._size, self._largest_key = kept, len(kept.keys), largest_key


def _smallest(kept: Kept, most: int) -> Kept:
    return kept.chosen(_with_smallest_keys(kept.keys, most))


def _with_smallest_keys(keys: np.ndarray, most: int) -> np.ndarray | slice:
    """The places of the `most` smallest keys, ascending. The earlier one wins a tie."""
    if len(keys) <= most:
        return slice(None)
    largest = np.partition(keys, most - 1)[most - 1]
    chosen = keys < largest
    chosen[np.flatnonzero(keys == largest)[: most - np.count_nonzero(chosen)]] = True
    return np.flatnonzero(chosen)
