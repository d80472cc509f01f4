"""Cluster ids: turns a backend's joins into ids and arrival labels (steps 3 and 4)."""

from typing import NamedTuple

import numpy as np
from numba import int64

from codas_gpu.core.disjoint_set import root, unite
from codas_gpu.core.state import State
from codas_gpu.runtime.jit import inline, kernel

SEEN, NEXT_ID, MERGES, COUNT = range(4)


class Clusters(NamedTuple):
    """The id of each micro-cluster's cluster, and the merges so far, with room to spare."""

    parents: np.ndarray
    ids: np.ndarray  # up to date at the roots only
    merges: np.ndarray
    tally: np.ndarray  # samples SEEN, the NEXT_ID, the number of MERGES, and the COUNT of clusters

    @classmethod
    def of(cls, state: State) -> "Clusters":
        parents = np.where(state.ids >= 0, state.oldest_members(), np.arange(len(state.ids)))
        tally = np.array([state.seen, state.next_id, len(state.merges), len(state.cluster_ids())])
        return cls(parents, state.ids.copy(), state.merges.copy(), tally)

    def with_room(self, n_micro: int, n_samples: int) -> "Clusters":
        """The same clusters, with all the memory that `label` can need for a batch."""
        parents, ids, merges, tally = self
        if len(ids) < n_micro + n_samples:
            more = np.arange(len(ids), 2 * n_micro + n_samples)
            parents = np.concatenate([parents, more])
            ids = np.concatenate([ids, np.full(len(more), -1)])
        most_merges = tally[MERGES] + tally[COUNT] + n_samples
        if len(merges) < most_merges:
            merges = np.empty((2 * most_merges, 2), np.int64)
            merges[: tally[MERGES]] = self.merges[: tally[MERGES]]
        return Clusters(parents, ids, merges, tally)

    def look_up(self, micro: np.ndarray) -> np.ndarray:
        """The ids of the given micro-clusters (int32); -1 stays -1."""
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
) -> None:
    """Apply a backend's `Commit`, and write its arrival labels."""
    parents, ids, merges, tally = clusters
    at = 0
    for sample in range(len(micro)):
        if not core[sample]:
            labels[sample] = -1
            continue
        top = root(parents, int64(micro[sample]))
        while at < len(joins) and joins[at, 0] == sample:
            other = root(parents, joins[at, 2])
            ours, theirs = ids[top], ids[other]
            unite(parents, top, other)
            top = root(parents, top)
            ids[top] = theirs if ours < 0 else min(ours, theirs)
            if 0 <= ours != theirs:
                merges[tally[MERGES], 0], merges[tally[MERGES], 1] = max(ours, theirs), ids[top]
                tally[MERGES] += 1
                tally[COUNT] -= 1
            at += 1
        if ids[top] < 0:
            ids[top] = tally[NEXT_ID]
            tally[NEXT_ID] += 1
            tally[COUNT] += 1
        labels[sample] = ids[top]
    tally[SEEN] += len(micro)
