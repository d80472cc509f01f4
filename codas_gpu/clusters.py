"""Cluster ids: turns a backend's joins into ids and arrival labels (steps 3 and 4)."""

import numpy as np

from codas_gpu.backends.base import Commit
from codas_gpu.disjoint_set import root, unite
from codas_gpu.jit import inline, kernel
from codas_gpu.state import State


class Clusters:
    """The id of each micro-cluster's cluster, and the merges so far."""

    def __init__(self, state: State) -> None:
        self._parents = np.where(state.ids >= 0, state.oldest_members(), np.arange(len(state.ids)))
        self._ids = state.ids.copy()  # up to date at the roots only
        self._merges = state.merges.copy()
        self._n_merges = len(state.merges)
        self.next_id = state.next_id
        self.count = len(state.cluster_ids())

    def reserve(self, n_micro: int, n_samples: int) -> None:
        """Make room for a batch, so that `label` needs no memory."""
        have = len(self._ids)
        if have < n_micro + n_samples:
            more = np.arange(have, 2 * n_micro + n_samples)
            self._parents, self._ids = (
                np.concatenate([self._parents, more]),
                np.concatenate([self._ids, np.full(len(more), -1)]),
            )
        most_merges = self._n_merges + self.count + n_samples
        if len(self._merges) < most_merges:
            merges = np.empty((2 * most_merges, 2), np.int64)
            merges[: self._n_merges] = self._merges[: self._n_merges]
            self._merges = merges

    def label(self, commit: Commit, labels: np.ndarray) -> None:
        """Apply the joins of a batch, and write its arrival labels."""
        next_id, n_merges = _label(
            self._parents, self._ids, self._merges, self.next_id, self._n_merges, *commit, labels
        )
        self.count += (next_id - self.next_id) - (n_merges - self._n_merges)
        self.next_id, self._n_merges = next_id, n_merges

    def ids(self, micro: np.ndarray) -> np.ndarray:
        """The ids of the given micro-clusters (int32); -1 stays -1."""
        ids = np.empty(len(micro), np.int64)
        _look_up(self._parents, self._ids, micro, ids)
        return ids

    def merges(self) -> np.ndarray:
        return self._merges[: self._n_merges].copy()


@inline
def _join(parents: np.ndarray, ids: np.ndarray, i: int, j: int) -> tuple[int, int]:
    """Unite two sets under the lower id. Returns the id given up (or -1), and the id kept."""
    a, b = ids[root(parents, i)], ids[root(parents, j)]
    kept = b if a < 0 else min(a, b)
    unite(parents, i, j)
    ids[root(parents, i)] = kept
    return -1 if a < 0 or a == b else max(a, b), kept


@kernel
def _label(
    parents: np.ndarray,
    ids: np.ndarray,
    merges: np.ndarray,
    next_id: int,
    n_merges: int,
    micro: np.ndarray,
    core: np.ndarray,
    joins: np.ndarray,
    labels: np.ndarray,
) -> tuple[int, int]:
    at = 0
    for sample in range(len(micro)):
        if not core[sample]:
            labels[sample] = -1
            continue
        i = np.int64(micro[sample])
        while at < len(joins) and joins[at, 0] == sample:
            lost, kept = _join(parents, ids, i, joins[at, 2])
            if lost >= 0:
                merges[n_merges, 0], merges[n_merges, 1] = lost, kept
                n_merges += 1
            at += 1
        top = root(parents, i)
        if ids[top] < 0:
            ids[top] = next_id
            next_id += 1
        labels[sample] = ids[top]
    return next_id, n_merges


@kernel
def _look_up(parents: np.ndarray, ids: np.ndarray, micro: np.ndarray, out: np.ndarray) -> None:
    for at in range(len(micro)):
        out[at] = -1 if micro[at] < 0 else ids[root(parents, np.int64(micro[at]))]
