"""Which clusters are worth an event, and the log of events. docs/watching.md states the rules."""

from typing import Any

import numpy as np

from codas_gpu.core.disjoint_set import root
from codas_gpu.model.history.ledger import EVENT, NONE, Ledger
from codas_gpu.runtime.jit import inline

KINDS = ("born", "merged", "split", "died")
BORN, MERGED, SPLIT, DIED = range(4)
MOST_EVENTS = 10_000  # that a model remembers

_FEWEST_FRESH, _FEWEST_LARGE = 8, 20  # samples
_LARGEST_TO_LARGE = 8  # a cluster is large if the largest is at most this many times its size,
_TOTAL_TO_LARGE = 100  # or if the total count is at most this many times its size
_AMPLE_EARNINGS = 256  # samples
_FRESH_DEVIATIONS = 2.0


@inline
def has_lasted(cluster: Any) -> bool:
    """Whether it is past the stage of a fragment, which consists of barely core micro-clusters."""
    earned, size = cluster.earned, cluster.size
    return earned >= size - earned or (earned >= _AMPLE_EARNINGS and earned >= size // 4)


@inline
def is_large(cluster: Any, totals: Any) -> bool:
    least = min(totals.largest // _LARGEST_TO_LARGE, totals.size // _TOTAL_TO_LARGE)
    return cluster.size >= max(least, _FEWEST_LARGE)


@inline
def is_fresh(cluster: Any, totals: Any, row: int) -> bool:
    """Whether its samples are younger than the stream's, by far and beyond chance.

    Noise, and a rare kind of row that was always there, gather samples of all ages. The mean age
    of n such samples is the stream's, with a relative deviation of at most 1/√n.
    """
    if cluster.size < _FEWEST_FRESH:
        return False
    age, usual_age = row - cluster.row_sum / cluster.size, row - totals.row_sum / totals.size
    return age < usual_age * min(0.5, 1 - _FRESH_DEVIATIONS / np.sqrt(cluster.size))


@inline
def consider(ledger: Ledger, slot: int, row: int, time: int, events: np.ndarray, at: int) -> int:
    """Announce a cluster if it is fresh or large. Returns the new number of `events`."""
    cluster, totals = ledger.clusters[slot], ledger.totals[0]
    fresh = is_fresh(cluster, totals, row)
    if not (fresh or is_large(cluster, totals)):
        return at
    kind, other = BORN, NONE
    if cluster.origin != NONE and not fresh:
        origin = ledger.clusters[root(ledger.parents, cluster.origin)]
        if origin.announced:
            kind, other = SPLIT, origin.id
    cluster.announced, cluster.origin = 1, NONE
    return write(events, at, row, time, kind, cluster.id, other)


@inline
def write(events: np.ndarray, at: int, row: int, time: int, kind: int, id_: int, other: int) -> int:
    event = events[at]
    event.row, event.time, event.kind, event.cluster, event.other = row, time, kind, id_, other
    return at + 1


class Log:
    """The latest events. It drops old ones only in `trim`, so a call can report all of its own."""

    def __init__(self, events: np.ndarray) -> None:
        self._buffer, self._size = events.astype(EVENT), len(events)

    def room(self, most: int) -> np.ndarray:
        """Where a kernel may write up to `most` events, before `extend` is told how many."""
        if self._size + most > len(self._buffer):
            larger = np.empty(2 * self._size + most, EVENT)
            larger[: self._size] = self._buffer[: self._size]
            self._buffer = larger
        return self._buffer[self._size :]

    def extend(self, count: int) -> None:
        self._size += count

    def latest(self, count: int = MOST_EVENTS) -> np.ndarray:
        return self._buffer[max(self._size - count, 0) : self._size].copy()

    def trim(self) -> None:
        if self._size > 2 * MOST_EVENTS:
            self._buffer, self._size = self.latest(), MOST_EVENTS
