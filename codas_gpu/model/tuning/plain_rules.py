"""The count and the link with which CODAS's own rules come nearest to a review's groups."""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.disjoint_set import root, unite
from codas_gpu.model.tuning.neighbourhoods import Search
from codas_gpu.runtime.jit import kernel, routine

_PARTNERS = 10  # the nearest centres through which each may join a cluster


class MicroClusters(NamedTuple):
    centres: np.ndarray
    counts: np.ndarray
    groups: np.ndarray  # negative for noise


def agreements(
    micro: MicroClusters, counts: np.ndarray, reaches: np.ndarray, search: Search
) -> np.ndarray:
    """For each of the ascending counts and reaches, how well a rebuild would give the groups.

    The measure, from 0 to 1, is the harmonic mean of the B-cubed precision and recall over the
    samples. Noise is one group, and a sample of another group that is left as noise is lost.
    """
    order = np.argsort(micro.groups.clip(-1), kind="stable")
    sizes, groups = micro.counts[order], micro.groups.clip(-1)[order]
    core = np.flatnonzero(sizes >= counts[0])
    centres, squares = micro.centres[order[core]], reaches * reaches
    edges, lengths = np.empty((0, 2), np.int64), np.empty(0)
    if len(core) > 1:
        who, D = search(centres, centres, min(_PARTNERS + 1, len(core)), squares[-1])
        i, rank = np.nonzero(who[:, 1:] >= 0)
        edges, lengths = core[np.column_stack([i, who[i, rank + 1]])], D[i, rank + 1]
    steps = np.searchsorted(squares, lengths, "right").astype(np.uint8)
    rising = np.argsort(steps, kind="stable")
    stops = np.cumsum(np.bincount(steps, minlength=len(reaches)))
    scores, work = np.empty((len(counts), len(reaches))), np.zeros((3, len(sizes) + 1))
    parents = np.empty(len(sizes), np.int64)
    _sweep(sizes, groups, counts, edges[rising], stops, parents, work, scores)
    return scores


@kernel
def _sweep(
    sizes: np.ndarray,
    groups: np.ndarray,
    counts: np.ndarray,
    edges: np.ndarray,
    stops: np.ndarray,
    parents: np.ndarray,
    work: np.ndarray,
    scores: np.ndarray,
) -> None:
    for row in range(len(counts)):
        for i in range(len(parents)):
            parents[i] = i
        at, score = 0, 0.0
        for step in range(scores.shape[1]):
            changed = step == 0
            while at < stops[step]:
                i, j = edges[at, 0], edges[at, 1]
                if min(sizes[i], sizes[j]) >= counts[row] and root(parents, i) != root(parents, j):
                    unite(parents, i, j)
                    changed = True
                at += 1
            if changed:
                score = _agreement(sizes, groups, counts[row], parents, work[0], work[1])
            scores[row, step] = score


@routine
def _agreement(
    sizes: np.ndarray,
    groups: np.ndarray,
    least: int,
    parents: np.ndarray,
    totals: np.ndarray,
    cells: np.ndarray,
) -> float:
    """The micro-clusters are sorted by group. The last of the `totals` and `cells` is the noise's."""
    n = len(sizes)
    for i in range(n + 1):
        totals[i] = 0
    for i in range(n):
        parents[i] = parents[parents[i]]  # a parent comes before its child
        totals[parents[i] if sizes[i] >= least else n] += sizes[i]
    precision = recall = mass = 0.0
    start = 0
    while start < n:
        stop, in_group = start, 0.0
        while stop < n and groups[stop] == groups[start]:
            cells[parents[stop] if sizes[stop] >= least else n] += sizes[stop]
            in_group += sizes[stop]
            stop += 1
        for i in range(start, stop):
            cluster = parents[i] if sizes[i] >= least else n
            shared, cells[cluster] = cells[cluster], 0
            if cluster < n or groups[start] < 0:
                precision += shared * shared / totals[cluster]
                recall += shared * shared / in_group
        start, mass = stop, mass + in_group
    return 2 * precision * recall / ((precision + recall) * mass) if precision else 0.0
