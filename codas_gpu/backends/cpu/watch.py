"""Step 3: joins, found through watch lists, as molecular dynamics finds contacts.

When a core centre *scans*, it gets a slack of one margin: the path that it may travel before it
scans again. It lists the core centres of other clusters that are closer than the reach plus both
their slacks, and they list it. No other pair can come within reach before one of the two scans, so
a centre that moves tests only its list. A centre whose list overflows has no slack left.

A core centre that has not moved needs no test: any other that moved was tested against it.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint32

from codas_gpu.backends.cpu.micro import ROOM, Micro
from codas_gpu.backends.cpu.search import neighbours
from codas_gpu.core.disjoint_set import root, unite
from codas_gpu.core.distance import distance
from codas_gpu.runtime.jit import inline, routine

LENGTH = 16
JOINS, SCANS, EXACT, OPEN, SETTLED, PARTNER = range(6)


class Watch(NamedTuple):
    margin: float
    slack: np.ndarray
    lists: np.ndarray  # whom each watches
    lengths: np.ndarray  # apart, so that the lists, mostly empty, stay out of the cache
    settled: np.ndarray
    near: np.ndarray  # room for the result of a scan
    joins: np.ndarray  # (sample, i, j) of this call
    tally: np.ndarray  # JOINS, SCANS and EXACT distances in this call; the present CLUSTERS


def build(micro: Micro, margin: float, ids: np.ndarray, old: Watch | None = None) -> Watch:
    """As much room as `micro` has. Centres not in `old` have no slack, so scan when they move."""
    capacity = len(micro.parents)
    slack, lengths = np.zeros(capacity), np.zeros(capacity, np.int8)
    lists = np.empty((capacity, LENGTH), np.int32)
    if old:
        kept = slice(len(old.slack))
        slack[kept], lists[kept], lengths[kept] = old.slack, old.lists, old.lengths
    joins = np.empty((capacity, 3), np.int64)  # each join leaves one set fewer
    core = micro.core()
    settled = np.full(capacity, -1)
    settled[: len(ids)] = ids
    roots = settled[core[micro.parents[core] == core]]
    tally = np.array([0, 0, 0, np.count_nonzero(roots < 0), np.count_nonzero(roots >= 0), -1])
    return Watch(margin, slack, lists, lengths, settled, np.empty(capacity, np.int32), joins, tally)


@inline
def join(watch: Watch, index: Any, micro: Micro, sample: int, i: int, step: float) -> None:
    """Join `i` to all in reach, after it moved by `step`: inf if it has just turned core."""
    watch.slack[i] -= step
    if watch.slack[i] < 0:
        _scan(watch, index, micro, sample, i)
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
    """Join two core micro-clusters if they are in reach. Their D, or inf once they are together."""
    ours, theirs = root(micro.parents, i), root(micro.parents, j)
    if ours == theirs or min(watch.settled[ours], watch.settled[theirs]) >= 0:
        return np.inf
    watch.tally[EXACT] += 1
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
    settled = max(watch.settled[root(parents, i)], watch.settled[root(parents, j)])
    unite(parents, i, j)
    watch.settled[root(parents, i)] = settled
    record = watch.joins[watch.tally[JOINS]]
    record[0], record[1], record[2] = sample, i, j
    watch.tally[JOINS] += 1
    watch.tally[OPEN] -= 1


@routine
def _scan(watch: Watch, index: Any, micro: Micro, sample: int, i: int) -> None:
    watch.tally[SCANS] += 1
    watch.slack[i], watch.lengths[i] = watch.margin, 0
    reach = np.sqrt(micro.squared_reach) + watch.margin
    # The other centre stays within a margin of where the index has it, until it scans itself.
    count = neighbours(index, micro, i, (reach + watch.margin) * ROOM, watch.near)
    top = root(micro.parents, i)
    for at in range(count):
        j = int64(uint32(watch.near[at]))
        if (micro.parents[j] >= 0) & (micro.parents[j] != top):
            if watch.tally[OPEN] == 0 or watch.tally[OPEN] + watch.tally[SETTLED] == 1:
                break
            close = (reach + watch.slack[j]) * ROOM
            if _test(watch, micro, sample, i, j) < close * close:
                _add(watch.lists, watch.lengths, watch.slack, i, j)
                _add(watch.lists, watch.lengths, watch.slack, j, i)
            top = root(micro.parents, i)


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
