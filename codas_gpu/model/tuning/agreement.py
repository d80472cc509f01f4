"""How well a clustering of the sample agrees with the groupings by density peaks."""

import numpy as np

from codas_gpu.core.disjoint_set import root, unite
from codas_gpu.runtime.jit import kernel, routine

_DUST = 0.04  # the most that surplus clusters cost by their number alone


class Jury:
    """Scores a clustering from 0 to 1, as the mean of one vote for each grouping.

    A vote is the harmonic mean of Goodman and Kruskal's τ in its two directions: how much better
    than by chance a row's cluster predicts its group (precision), and the reverse (recall). So
    neither one big cluster nor dust scores.
    """

    def __init__(self, groupings: np.ndarray) -> None:
        self._order = np.argsort(groupings, axis=1, kind="stable")
        self._groups = np.take_along_axis(groupings, self._order, axis=1)

    def score(self, labels: np.ndarray) -> float:
        no_edges = np.empty((0, 2), np.int64)
        return self.sweep(labels, int(labels.max()) + 1, no_edges, np.zeros(1, np.int64)).item()

    def sweep(
        self, holders: np.ndarray, size: int, edges: np.ndarray, stops: np.ndarray
    ) -> np.ndarray:
        """The score once each number of leading `edges` has joined the `size` micro-clusters.

        `holders` are the rows' micro-clusters, or -1.
        """
        scores = np.empty(len(stops))
        parents, work = np.arange(size + 1), np.zeros((3, size + 1), np.int64)
        holders = np.where(holders < 0, size, holders)[self._order]
        _sweep(edges, stops, parents, holders, self._groups, work, scores)
        return scores


@kernel
def _sweep(
    edges: np.ndarray,
    stops: np.ndarray,
    parents: np.ndarray,
    holders: np.ndarray,
    groups: np.ndarray,
    work: np.ndarray,
    scores: np.ndarray,
) -> None:
    clusters, sizes, cells = work[0], work[1], work[2]
    at, total, changed = 0, 0.0, True
    for step in range(len(stops)):
        while at < stops[step]:
            changed |= root(parents, edges[at, 0]) != root(parents, edges[at, 1])
            unite(parents, edges[at, 0], edges[at, 1])
            at += 1
        if changed:
            for i in range(len(parents)):
                clusters[i], sizes[i] = root(parents, i), 0
            for row in range(holders.shape[1]):
                sizes[clusters[holders[0, row]]] += 1
            total, changed = 0.0, False
            for vote in range(len(groups)):
                total += _vote(holders[vote], groups[vote], clusters, sizes, cells)
        scores[step] = total / len(groups)


@routine
def _vote(
    holders: np.ndarray,
    groups: np.ndarray,
    clusters: np.ndarray,
    sizes: np.ndarray,
    cells: np.ndarray,
) -> float:
    """One grouping's vote. Its rows are sorted by group, and the last cluster is the noise."""
    n, noise = len(groups), len(clusters) - 1
    precision = recall = 0.0
    start = n_groups = group_pairs = 0
    while start < n:
        stop = start
        while stop < n and groups[stop] == groups[start]:
            cells[clusters[holders[stop]]] += 1
            stop += 1
        for row in range(start, stop):
            cluster = clusters[holders[row]]
            shared, cells[cluster] = cells[cluster], 0
            if shared and (cluster != noise or groups[start] < 0):  # a group called noise is lost
                precision += shared * shared / (sizes[cluster] * n)
                recall += shared * shared / ((stop - start) * n)
        group_pairs += (stop - start) * (stop - start)
        start, n_groups = stop, n_groups + 1

    n_clusters = cluster_pairs = 0
    for cluster in range(len(sizes)):
        n_clusters += sizes[cluster] > 0
        cluster_pairs += sizes[cluster] * sizes[cluster]
    precision *= 1 - _DUST * max(0, 1 - (n_groups + 1) / n_clusters)
    if 4 * group_pairs < 3 * n * n:  # otherwise all is about one group, and none can beat chance
        if n_clusters == 1:
            return 0.0
        precision = (precision * n * n - group_pairs) / (n * n - group_pairs)
        recall = (recall * n * n - cluster_pairs) / (n * n - cluster_pairs)
    return 2 * precision * recall / (precision + recall) if min(precision, recall) > 0 else 0.0
