"""Groups points of high intrinsic dimension, such as embeddings, by the edges that they share.

Densities say little there: they span orders of magnitude within one topic, and most of a region
lies on its border. But that also means that two parts of one cluster share many of their edges.
"""

from functools import partial

import numpy as np

from codas_gpu.model.tuning.neighbourhoods import (
    Neighbourhoods,
    quantile,
    unrelated_distance,
)
from codas_gpu.model.tuning.regions import Regions, merged, patches

# Two regions also merge on this share, if their cut is _RESOLUTION times what edges drawn at random
# would give. That is the test of modularity.
_SMALL_SHARE, _RESOLUTION = 0.03, 4
# An edge says nothing if it is this share of the distance between unrelated points, which is their
# distance to their mean, and also this many times the distance between close neighbours.
_UNRELATED, _CLOSE = 0.72, 1.5
# A row that recurs more than usual is its own neighbour, with this weight for each time over.
_LOOP = 8


def communities(graph: Neighbourhoods) -> np.ndarray:
    """Each point's group, or NOISE for one that is as far from all as unrelated points are."""
    # Where most points recur, their close neighbours are their own copies.
    close = 0 if np.median(graph.copies) > 1 else quantile(graph.lengths[:, 0], 0.1)
    unrelated = unrelated_distance(graph.points, np.arange(len(graph.points)))
    longest = max(_UNRELATED * unrelated, _CLOSE * close)
    graph = graph._replace(weights=graph.weights * (graph.lengths < longest))
    loops = _LOOP * (graph.masses() - 1).clip(0)
    judge = partial(_share_enough, 2 * float(np.cumsum(graph.weights)[-1]))
    groups = merged(patches(graph, loops, graph.lengths.ravel()), judge).of_point
    return graph.without_loners(groups)


def _share_enough(volume: float, regions: Regions) -> tuple[np.ndarray, np.ndarray]:
    """Which cuts are a large enough share of the lesser inner weight. The largest go first."""
    a, b, cuts = regions.borders[:3]
    count, inner = len(regions.inner), regions.inner
    volumes = 2 * inner + np.bincount(a, cuts, count) + np.bincount(b, cuts, count)
    by_chance = volumes[a] * volumes[b] / volume
    shares = cuts / (np.minimum(inner[a], inner[b]) + 2.0**-20)
    # The parts of one cloud share less as they grow: at the last merges, about this much.
    ample = 1 / np.sqrt(np.sqrt(len(regions.of_point)))
    return shares > np.where(cuts > _RESOLUTION * by_chance, _SMALL_SHARE, ample), shares
