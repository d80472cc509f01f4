"""Merges neighbouring regions of a sample's points for as long as a judge finds them alike.

The regions start as small patches. Each round merges the pairs that are each other's best choice,
so a region is whole before it is compared with a true neighbour.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from codas_gpu.model.tuning.neighbourhoods import Neighbourhoods
from codas_gpu.runtime.jit import kernel

_PATCH_SWEEPS = 3
_DWARF = 4  # a region may absorb, in one round, any number that are this many times smaller
_WAITING, _ABSORBED = 1, 2


class Borders(NamedTuple):
    """One entry for each pair of regions with an edge between them."""

    a: np.ndarray
    b: np.ndarray
    cuts: np.ndarray  # the total weight of those edges
    heights: np.ndarray  # the height of the lowest of them, the *pass*
    passes: np.ndarray  # that edge, as an index into the flattened `who`


class Regions(NamedTuple):
    of_point: np.ndarray
    sizes: np.ndarray  # points
    inner: np.ndarray  # the total weight of the edges within each
    widths: np.ndarray  # the greatest cut among the merges that made each
    borders: Borders

    def members(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points by region and then in this order, and where each region starts and ends."""
        return by_key(self.of_point, order, len(self.sizes)), np.append(0, np.cumsum(self.sizes))


# Says of each border whether it should go, and gives the priorities of those that should.
Judge = Callable[[Regions], tuple[np.ndarray, np.ndarray]]


def patches(graph: Neighbourhoods, loops: np.ndarray, heights: np.ndarray) -> Regions:
    """Regions of about a neighbourhood each.

    `loops` are the weights of edges from the points to themselves, and `heights` those of the
    flattened edges.
    """
    n, k = graph.who.shape
    edges = np.flatnonzero(graph.weights)
    ends, cuts = (edges // k, graph.who.ravel()[edges]), graph.weights.ravel()[edges]
    borders = Borders(*ends, cuts, heights[edges], edges)
    labels = np.arange(n)
    _propagate(graph.who, graph.weights, loops, labels, np.zeros(n))
    singles = Regions(np.arange(n), np.ones(n, np.int64), loops, np.zeros(n), borders)
    return _contracted(singles, labels)


def merged(regions: Regions, judge: Judge) -> Regions:
    """The regions once `judge` wants no border to go."""
    while len(regions.borders.a):
        borders, (should_go, priorities) = regions.borders, judge(regions)
        candidates = np.flatnonzero(should_go)
        if not len(candidates):
            break
        candidates = candidates[np.argsort(-priorities[candidates], kind="stable")]
        a, b = borders.a[candidates], borders.b[candidates]
        swapped = regions.sizes[a] < regions.sizes[b]
        large, small = np.where(swapped, b, a), np.where(swapped, a, b)
        chosen = np.zeros(len(candidates), bool)
        _choose(large, small, regions.sizes, np.zeros(len(regions.sizes), np.int8), chosen)

        parents, widths = np.arange(len(regions.sizes)), regions.widths.copy()
        parents[small[chosen]] = large[chosen]
        widest = np.maximum(widths[small[chosen]], borders.cuts[candidates[chosen]])
        np.maximum.at(widths, large[chosen], widest)
        regions = _contracted(regions._replace(widths=widths), parents)
    return regions


@kernel
def _propagate(
    who: np.ndarray, weights: np.ndarray, loops: np.ndarray, labels: np.ndarray, votes: np.ndarray
) -> None:
    """Label propagation: each point in turn takes the label of most weight among its edges."""
    for _ in range(_PATCH_SWEEPS):
        for i in range(len(who)):
            best = labels[i]
            votes[best] = loops[i]
            for rank in range(who.shape[1]):
                votes[labels[who[i, rank]]] += weights[i, rank]
            for j in who[i]:
                if votes[labels[j]] > votes[best]:
                    best = labels[j]
            for j in who[i]:
                votes[labels[j]] = 0
            votes[labels[i]] = 0
            labels[i] = best


@kernel
def _choose(
    large: np.ndarray, small: np.ndarray, sizes: np.ndarray, named: np.ndarray, chosen: np.ndarray
) -> None:
    """Take, in order, each pair that is the first to name its regions."""
    for at in range(len(chosen)):
        x, y = large[at], small[at]
        has_room = not named[x] or (named[x] == _WAITING and _DWARF * sizes[y] < sizes[x])
        chosen[at] = has_room and not named[y]
        named[x] = max(named[x], _WAITING)
        named[y] = _ABSORBED if chosen[at] else max(named[y], _WAITING)


def _contracted(regions: Regions, labels: np.ndarray) -> Regions:
    """The regions after those with one label have become one, as wide as the one so numbered."""
    is_used = np.bincount(labels) > 0
    new, count = (np.cumsum(is_used) - 1)[labels], int(is_used.sum())
    a, b = new[regions.borders.a], new[regions.borders.b]
    inner = np.bincount(new, regions.inner) + np.bincount(a, regions.borders.cuts * (a == b), count)
    parts = regions.borders._replace(a=np.minimum(a, b), b=np.maximum(a, b))
    whole = Borders(*(np.empty_like(column) for column in parts))
    order = by_key(parts.a, np.arange(len(a)), count)
    n_borders = _gather(parts, order, np.full(count, -1), whole)
    return Regions(
        new[regions.of_point],
        np.bincount(new, regions.sizes).astype(np.int64),
        inner,
        regions.widths[np.flatnonzero(is_used)],
        Borders(*(column[:n_borders] for column in whole)),
    )


@kernel
def _gather(parts: Borders, order: np.ndarray, slots: np.ndarray, whole: Borders) -> int:
    """Add up the parts of each border. In `order`, those with the same `a` come together."""
    count = 0
    for part in order:
        a, b = parts.a[part], parts.b[part]
        if a == b:
            continue
        if slots[b] < 0 or whole.a[slots[b]] != a:
            slots[b], whole.a[count], whole.b[count] = count, a, b
            whole.cuts[count], whole.heights[count] = 0, np.inf
            count += 1
        at = slots[b]
        whole.cuts[at] += parts.cuts[part]
        if parts.heights[part] < whole.heights[at]:
            whole.heights[at], whole.passes[at] = parts.heights[part], parts.passes[part]
    return count


def by_key(keys: np.ndarray, items: np.ndarray, n_keys: int) -> np.ndarray:
    """The items, stably sorted by `keys[item]`. A counting sort is ten times as fast as NumPy's."""
    counts, ordered = np.bincount(keys, minlength=n_keys), np.empty_like(items)
    _scatter(keys, items, np.cumsum(counts) - counts, ordered)
    return ordered


@kernel
def _scatter(keys: np.ndarray, items: np.ndarray, starts: np.ndarray, ordered: np.ndarray) -> None:
    for item in items:
        ordered[starts[keys[item]]] = item
        starts[keys[item]] += 1
