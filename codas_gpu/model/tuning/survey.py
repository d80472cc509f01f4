"""What a sample of rows says: which belong together, and the radius that can show it.

docs/tuning.md describes the steps.
"""

from typing import NamedTuple

import numpy as np

from codas_gpu.model.tuning.communities import communities
from codas_gpu.model.tuning.islands import islands
from codas_gpu.model.tuning.neighbourhoods import (
    NEIGHBOURS,
    Neighbourhoods,
    Search,
    distinct,
    nearest_others,
)
from codas_gpu.model.tuning.radius import radii_for
from codas_gpu.model.tuning.valleys import valleys

_MANY_DIMENSIONS = 5.5  # from here on, shared edges tell more than densities do
_FEWEST_THINNED = 400  # points, which leave some dozens of micro-clusters at the largest radius


class Survey(NamedTuple):
    radius: float | None  # None if all the rows are the same
    radii: tuple[float, float]  # a stream may keep any radius in this range
    points: np.ndarray  # the different rows
    copies: np.ndarray  # how often each occurs
    groups: np.ndarray  # each one's group, from 0, or NOISE
    has_islands: bool = False  # clusters so small that the sample may have missed many
    graph: Neighbourhoods | None = None  # where the groups were found by their densities


def survey(
    rows: np.ndarray, search: Search, least: float = 0, weights: np.ndarray | None = None
) -> Survey:
    """The survey of scaled float64 rows.

    `least` is a given `min_samples`, in rows of this sample: the radius must gather that many.
    """
    points, copies = distinct(rows, weights)
    n = len(points)
    if n == 1:
        return Survey(None, (0.0, np.inf), points, copies, np.arange(n))
    if n == 2 or (n <= NEIGHBOURS and copies.sum() >= 2 * n):  # a few values: each is a group
        gap = float(nearest_others(points, 1, search)[1].min())
        return Survey(gap / 4, (gap / 100, gap / 3), points, copies, np.arange(n))

    graph = Neighbourhoods.of(points, copies, search)
    if found := islands(graph):
        best, low, high = found.radii
        return Survey(best, (low, high), points, copies, found.groups, has_islands=True)

    # Small clusters show their dimension only in the first few ranks.
    dimension = max(graph.dimension(), graph.dimension(ranks=3))
    if dimension >= _MANY_DIMENSIONS:
        groups, wider, by_density = communities(graph), (graph, 1), None
    else:
        groups, by_density = valleys(graph, search), graph
        wider = graph.thinned(_FEWEST_THINNED, search)
    best, low, high = radii_for(graph, wider, groups, dimension, least)
    return Survey(best, (low, high), points, copies, groups, graph=by_density)
