"""Which clusters are worth an event, and the log of events. docs/watching.md states the rules."""

from typing import Any

import numpy as np

from codas_gpu.core.disjoint_set import root
from codas_gpu.model.history.ledger import EVENT, NONE, Ledger
from codas_gpu.runtime.arrays import enlarged
from codas_gpu.runtime.jit import inline, routine

KINDS = ("born", "merged", "split", "died")
BORN, MERGED, SPLIT, DIED = range(4)
MOST_EVENTS = 10_000  # that a model remembers
_SPARE = 1024  # events, which spare a young log several enlargements

_FEWEST_FRESH, FEWEST_LARGE = 8, 20  # samples
_FRESH_AGE = 0.75  # a fresh cluster's mean age is below this share of the stream's,
_FRESH_DEVIATIONS = 2.0  # and below it by this many deviations
# A large cluster has at least an eighth of the largest one's size, or a hundredth of the total.
# A piece with less than an eighth of the size of the cluster that it left is no split.
_LARGEST_RATIO, _TOTAL_RATIO = 8, 100
# Having earned a quarter of its size is enough for a cluster that has earned this many samples.
_AMPLE, _AMPLE_FOR_FIRST = 256, 16

# Which clusters `consider` announces without waiting for them to last.
NOBODY, FRESH, ALL = range(3)


@inline
def _has_lasted(cluster: Any, ample: int) -> bool:
    """Whether it is more than a fragment, whose micro-clusters have only just become core."""
    earned, size = cluster.earned, cluster.size
    return earned >= size - earned or earned >= max(ample, size // 4)


@inline
def _is_large(cluster: Any, totals: Any) -> bool:
    least = min(totals.largest // _LARGEST_RATIO, totals.size // _TOTAL_RATIO)
    return cluster.size >= max(least, FEWEST_LARGE)


@inline
def _is_fresh(cluster: Any, totals: Any, row: int) -> bool:
    """Whether its samples are younger than the stream's, by far and beyond chance.

    Noise, and a rare kind of row that was always there, gather samples of all ages. The mean age
    of n such samples is the stream's, with a relative deviation of at most 1/√n.
    """
    age, usual_age = row - cluster.row_sum / cluster.size, row - totals.row_sum / totals.size
    return age < usual_age * min(_FRESH_AGE, 1 - _FRESH_DEVIATIONS / np.sqrt(cluster.size))


@inline
def is_split(piece: Any, whole: Any, totals: Any) -> bool:
    """Whether a cluster that has just left another counts as having split from it.

    A young stream may well be a single cluster until its real ones have a few samples each.
    """
    return piece.size >= FEWEST_LARGE or whole.size < totals.size // 4


@routine
def consider(
    ledger: Ledger, slot: int, at_once: int, row: int, time: int, events: np.ndarray, at: int
) -> int:
    """Announce a cluster if it has lasted, and is fresh or large.

    `at` is the number of `events` so far, and the new number is returned.
    """
    cluster, totals = ledger.clusters[slot], ledger.totals[0]
    if cluster.announced or cluster.size < _FEWEST_FRESH:
        return at
    is_fresh = _is_fresh(cluster, totals, row)
    # Of the fragments of one newcomer, only the first is announced early.
    is_first = is_fresh and cluster.first_row > totals.last_birth
    has_lasted = _has_lasted(cluster, _AMPLE_FOR_FIRST if is_first else _AMPLE)
    if at_once == ALL or (at_once == FRESH and is_fresh):
        has_lasted |= cluster.size >= FEWEST_LARGE
    if not (has_lasted and (is_fresh or _is_large(cluster, totals))):
        return at

    if cluster.origin != NONE and not is_fresh:
        origin = ledger.clusters[root(ledger.parents, cluster.origin)]
        if origin.announced:
            if cluster.size < origin.size // _LARGEST_RATIO:
                return at
            cluster.announced = 1
            return write(events, at, row, time, SPLIT, cluster.id, origin.id)
    cluster.announced, totals.last_birth = 1, row
    return write(events, at, row, time, BORN, cluster.id, NONE)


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
            self._buffer = enlarged(self._buffer[: self._size], 2 * (self._size + most) + _SPARE)
        return self._buffer[self._size :]

    def extend(self, count: int) -> None:
        self._size += count

    def latest(self, count: int | None = None) -> np.ndarray:
        count = MOST_EVENTS if count is None else count
        return self._buffer[max(self._size - count, 0) : self._size].copy()

    def trim(self) -> None:
        if self._size > 2 * MOST_EVENTS:
            self._buffer, self._size = self.latest(), MOST_EVENTS
