"""Step 3: joins, found through watch lists, as molecular dynamics finds contacts.

When a core centre *scans*, it gets a *slack*: the path that it may travel before it scans again. It
lists the core centres that it could join and that are closer than the reach plus both their slacks,
and they list it. No other pair can come within reach before one of the two scans, so a centre that
moves tests only its list. A centre whose list overflows has no slack left.

A core centre that has not moved needs no test: any other that moved was tested against it. A
cluster is *open* unless it is settled. Two settled ones never join, so they are never listed.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from codas_gpu.backends.cpu.index.search import advance, founded_by, look, scanned, unknown_slack
from codas_gpu.backends.cpu.micro import ROOM, Micro
from codas_gpu.core.disjoint_set import root, unite
from codas_gpu.core.distance import distance
from codas_gpu.core.state import Membership
from codas_gpu.runtime.jit import inline, routine

LENGTH = 16
# The tally: the JOINS and SCANS of this call, and the present numbers of OPEN and SETTLED clusters.
# During a sample, PARTNER is the root of the settled cluster in reach with the lowest id, or -1.
JOINS, SCANS, OPEN, SETTLED, PARTNER = range(5)


class Watch(NamedTuple):
    margin: float  # the most slack that a centre gets
    slack: np.ndarray
    lists: np.ndarray  # whom each watches
    lengths: np.ndarray  # apart, so that the lists, mostly empty, stay out of the cache
    settled: np.ndarray  # at the root of a settled cluster its id, and otherwise -1
    joins: np.ndarray  # (sample, i, j) of this call
    tally: np.ndarray

    @classmethod
    def of(cls, micro: Micro, membership: Membership, margin: float) -> "Watch":
        """With as much room as `micro` has. No centre has slack, so each scans when it moves."""
        ids, size = membership.ids, len(membership.ids)
        watch = cls._blank(margin, len(micro.parents), np.array([0, 0, 0, 0, -1]))
        roots = ids[micro.parents[:size] == np.arange(size)]
        watch.tally[SETTLED] = np.count_nonzero(roots < membership.settled)
        watch.tally[OPEN] = len(roots) - watch.tally[SETTLED]
        watch.settled[:size] = np.where(ids < membership.settled, ids, -1)
        return watch

    @classmethod
    def _blank(cls, margin: float, room: int, tally: np.ndarray) -> "Watch":
        lists, lengths = np.empty((room, LENGTH), np.int32), np.zeros(room, np.int8)
        joins = np.empty((room, 3), np.int64)  # each join leaves one set fewer
        return cls(margin, np.zeros(room), lists, lengths, np.full(room, -1), joins, tally)

    def enlarged(self, room: int) -> "Watch":
        larger, kept = self._blank(self.margin, room, self.tally.copy()), slice(len(self.slack))
        larger.slack[kept], larger.settled[kept] = self.slack, self.settled
        larger.lists[kept], larger.lengths[kept] = self.lists, self.lengths
        return larger


@inline
def join(
    watch: Watch, index: Any, micro: Micro, samples: np.ndarray, sample: int, i: int, step: float
) -> None:
    """Join `i` to those in reach, after it moved by `step`: inf if it has just turned core.

    `samples` are those of the batch if this one founded `i`, and otherwise there are none.
    """
    watch.slack[i] -= step
    if watch.slack[i] < 0:
        _scan(watch, index, micro, samples, sample, i)
    else:
        watched = watch.lists[i]
        for at in range(watch.lengths[i] - 1, -1, -1):
            if _test(watch, micro, sample, i, int64(watched[at])) == np.inf:
                watch.lengths[i] -= 1
                watched[at] = watched[watch.lengths[i]]
    if watch.tally[PARTNER] >= 0:
        _unite(watch, micro.parents, sample, i, watch.tally[PARTNER])
        watch.tally[PARTNER] = -1


@inline
def _test(watch: Watch, micro: Micro, sample: int, i: int, j: int) -> float:
    """Apply step 3 to two core micro-clusters. Returns their D, or inf if they need no watching."""
    ours, theirs = root(micro.parents, i), root(micro.parents, j)
    if ours == theirs or min(watch.settled[ours], watch.settled[theirs]) >= 0:
        return np.inf
    D = distance(micro.centres[i], micro.centres[j])
    if micro.squared_reach <= D:
        return D
    partner = watch.tally[PARTNER]
    if watch.settled[theirs] < 0:
        _unite(watch, micro.parents, sample, i, j)
    elif partner < 0 or watch.settled[theirs] < watch.settled[partner]:
        watch.tally[PARTNER] = theirs
    return np.inf


@inline
def _unite(watch: Watch, parents: np.ndarray, sample: int, i: int, j: int) -> None:
    """Join two clusters, of which at least one is open."""
    settled = max(watch.settled[root(parents, i)], watch.settled[root(parents, j)])
    unite(parents, i, j)
    watch.settled[root(parents, i)] = settled
    record = watch.joins[watch.tally[JOINS]]
    record[0], record[1], record[2] = sample, i, j
    watch.tally[JOINS] += 1
    watch.tally[OPEN] -= 1


@inline
def _any_can_join(tally: np.ndarray) -> bool:
    return tally[OPEN] > 0 and tally[OPEN] + tally[SETTLED] > 1


@routine
def _scan(watch: Watch, index: Any, micro: Micro, samples: np.ndarray, sample: int, i: int) -> None:
    # A step is about r/N. Slack that the next step would use up only widens the search.
    is_steady = micro.counts[i] * watch.margin > np.sqrt(micro.r_squared)
    watch.slack[i], watch.lengths[i] = watch.margin if is_steady else 0.0, 0
    if _any_can_join(watch.tally):
        watch.tally[SCANS] += 1
        reach, top = np.sqrt(micro.squared_reach), root(micro.parents, i)
        length = (reach + watch.slack[i] + unknown_slack(index, watch.margin)) * ROOM
        look(index, micro.centres, i, length)
        if len(samples) and not is_steady:
            founded_by(index, samples, sample, length)
        while True:
            j = advance(index, micro.centres[i], length)
            if j < 0:
                break
            if (micro.parents[j] >= 0) & (micro.parents[j] != top):
                close = (reach + watch.slack[i] + watch.slack[j]) * ROOM
                if _test(watch, micro, sample, i, j) < close * close:
                    _add(watch.lists, watch.lengths, watch.slack, i, j)
                    _add(watch.lists, watch.lengths, watch.slack, j, i)
                if not _any_can_join(watch.tally):
                    break
                top = root(micro.parents, i)
    scanned(index, micro, i, watch.slack[i])


@routine
def _add(lists: np.ndarray, lengths: np.ndarray, slack: np.ndarray, i: int, j: int) -> None:
    for at in range(lengths[i]):
        if lists[i, at] == j:
            return
    if lengths[i] == LENGTH:
        slack[i] = 0
    else:
        lists[i, lengths[i]] = j
        lengths[i] += 1
