"""Groups points of high intrinsic dimension, such as embeddings, by the edges that they share.

Densities say little there: they span orders of magnitude within one topic, and most of a region
lies on its border. But that also means that two parts of one cluster share many of their edges.
"""

import numpy as np

from codas_gpu.model.tuning.neighbourhoods import (
    NOISE,
    Neighbourhoods,
    quantile,
    unrelated_distance,
)
from codas_gpu.model.tuning.regions import Regions, merged, patches

# Two regions merge if their cut is this share of the lesser inner weight: the first in any case,
# and the second if the cut is also _RESOLUTION times what random edges would give (modularity).
_STRONG_CUT, _WEAK_CUT, _RESOLUTION = 0.2, 0.03, 4
# An edge says nothing if it is this share of the distance between unrelated points, which is their
# distance to their mean, and also this many times the distance between close neighbours.
_UNRELATED, _CLOSE = 0.72, 1.5
_LOOP = 1.0  # the weight with which each surplus copy of a point holds it apart


def communities(graph: Neighbourhoods) -> np.ndarray:
    """Each point's group, or NOISE for one that is as far from all as unrelated points are."""
    n = len(graph.points)
    longest = max(
        _UNRELATED * unrelated_distance(graph.points, np.arange(n)),
        _CLOSE * quantile(graph.lengths[:, 0], 0.1),
    )
    graph = graph._replace(weights=graph.weights * (graph.lengths < longest))
    loops = _LOOP * (graph.masses() - 1).clip(0)
    groups = merged(patches(graph, loops, graph.lengths.ravel()), _share_enough).of_point
    return np.where(np.bincount(groups, graph.copies)[groups] > 1, groups, NOISE)


def _share_enough(regions: Regions) -> tuple[np.ndarray, np.ndarray]:
    a, b, cuts = regions.borders[:3]
    count, inner = len(regions.inner), regions.inner
    volumes = 2 * inner + np.bincount(a, cuts, count) + np.bincount(b, cuts, count)
    by_chance = volumes[a] * volumes[b] / np.cumsum(volumes)[-1]
    shares = cuts / (np.minimum(inner[a], inner[b]) + 2.0**-20)
    return shares > np.where(cuts > _RESOLUTION * by_chance, _WEAK_CUT, _STRONG_CUT), shares
