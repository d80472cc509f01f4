"""Cluster ids: turns a backend's joins into ids and arrival labels (steps 3 and 4)."""

from typing import NamedTuple

import numpy as np
from numba import int64

from codas_gpu.core.disjoint_set import root, unite
from codas_gpu.core.state import Membership, State
from codas_gpu.runtime.arrays import enlarged
from codas_gpu.runtime.jit import inline, kernel

# The places in `Clusters.counters`.
SEEN, HALVINGS, NEXT_ID, SETTLED, N_MERGES, N_CLUSTERS = range(6)
_LEAST_ROOM = 1024  # spares a young model several enlargements


class Arrivals(NamedTuple):
    """What became of some consecutive samples.

    The arrays may be a backend's own buffers, which its next call overwrites.
    """

    labels: np.ndarray  # int64: the arrival labels
    micro: np.ndarray  # int32: the micro-cluster that absorbed each sample, or that it founded
    distances: np.ndarray  # D from each sample to the centre that absorbed it; inf for a founder
    # (m, 3) int64 rows (sample, i, j), ordered by sample: just the joins that made two sets one.
    # Their order within one sample, and which member `j` of a cluster is named, vary by backend.
    joins: np.ndarray


class Clusters(NamedTuple):
    """A `Membership` in the form that compiled code updates: disjoint sets, with spare room."""

    parents: np.ndarray
    ids: np.ndarray  # up to date at the roots only
    merges: np.ndarray
    counters: np.ndarray

    @classmethod
    def of(cls, membership: Membership, seen: int, halvings: int) -> "Clusters":
        ids, merges, next_id, settled = membership
        parents = np.where(ids >= 0, membership.oldest_members(), np.arange(len(ids)))
        n_clusters = np.count_nonzero((ids >= 0) & (parents == np.arange(len(ids))))
        counters = np.array([seen, halvings, next_id, settled, len(merges), n_clusters])
        return cls(parents, ids.copy(), merges.copy(), counters)

    @classmethod
    def of_state(cls, state: State) -> "Clusters":
        return cls.of(state.membership, state.seen, state.halvings)

    def membership(self, n_micro: int) -> Membership:
        counters = self.counters.tolist()
        ids = self.look_up(np.arange(n_micro, dtype=np.int32))
        merges = self.merges[: counters[N_MERGES]].copy()
        return Membership(ids, merges, counters[NEXT_ID], counters[SETTLED])

    def with_room(self, n_micro: int, n_samples: int) -> "Clusters":
        """The same clusters, with all the memory that `label` can need for a batch."""
        parents, ids, merges, counters = self
        n_merges, n_clusters = counters[N_MERGES : N_CLUSTERS + 1].tolist()
        most_merges = n_merges + n_clusters + n_samples
        if len(ids) >= n_micro + n_samples and len(merges) >= most_merges:
            return self
        if len(ids) < n_micro + n_samples:
            room = max(2 * n_micro + n_samples, _LEAST_ROOM)
            parents, ids = np.arange(room), np.full(room, -1)
            parents[: len(self.ids)], ids[: len(self.ids)] = self.parents, self.ids
        if len(merges) < most_merges:
            merges = enlarged(merges[:n_merges], max(2 * most_merges, _LEAST_ROOM))
        return Clusters(parents, ids, merges, counters)

    def look_up(self, micro: np.ndarray) -> np.ndarray:
        """The ids of the given micro-clusters (int32); -1 stays -1.

        Threads may call this at once: shortening a path only replaces a parent by an ancestor.
        """
        ids = np.empty(len(micro), np.int64)
        _look_up(self, micro, ids)
        return ids


@inline
def id_of(clusters: Clusters, i: int) -> int:
    return -1 if i < 0 else clusters.ids[root(clusters.parents, int64(i))]


@kernel
def _look_up(clusters: Clusters, micro: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(micro)):
        out[at] = id_of(clusters, micro[at])


@kernel
def label(
    clusters: Clusters, micro: np.ndarray, core: np.ndarray, joins: np.ndarray, labels: np.ndarray
) -> int:
    """Apply a backend's `Commit`, and write its arrival labels.

    The joins that had an effect are moved to the front of `joins`. Returns their number.
    """
    parents, ids, _, counters = clusters
    at = effective = 0
    for sample in range(len(micro)):
        if not core[sample]:
            labels[sample] = -1
            continue
        i = int64(micro[sample])
        settled_partner = -1  # a member of the settled cluster in reach that has the lowest id
        while at < len(joins) and joins[at, 0] == sample:
            j = joins[at, 2]
            at += 1
            if id_of(clusters, j) >= counters[SETTLED]:
                effective = _join(clusters, sample, i, j, joins, effective)
            elif settled_partner < 0 or id_of(clusters, j) < id_of(clusters, settled_partner):
                settled_partner = j
        if settled_partner >= 0 and not 0 <= id_of(clusters, i) < counters[SETTLED]:
            effective = _join(clusters, sample, i, settled_partner, joins, effective)
        top = root(parents, i)
        if ids[top] < 0:
            ids[top] = counters[NEXT_ID]
            counters[NEXT_ID] += 1
            counters[N_CLUSTERS] += 1
        labels[sample] = ids[top]
    counters[SEEN] += len(micro)
    return effective


@inline
def _join(clusters: Clusters, sample: int, i: int, j: int, joins: np.ndarray, count: int) -> int:
    """Unite the sets of `i` and `j` if they differ, and list that as `joins[count]`.

    Returns the new number of listed joins.
    """
    parents, ids, merges, counters = clusters
    ours, theirs = id_of(clusters, i), id_of(clusters, j)
    if ours == theirs:
        return count
    unite(parents, i, j)
    ids[root(parents, i)] = theirs if ours < 0 else min(ours, theirs)
    if ours >= 0:
        merge = merges[counters[N_MERGES]]
        merge[0], merge[1], merge[2] = max(ours, theirs), min(ours, theirs), counters[HALVINGS]
        counters[N_MERGES] += 1
        counters[N_CLUSTERS] -= 1
    joins[count, 0], joins[count, 1], joins[count, 2] = sample, i, j
    return count + 1
