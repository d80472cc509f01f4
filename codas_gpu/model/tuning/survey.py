"""What a sample of rows says: which belong together, and the radius that can show it.

docs/tuning.md describes the steps.
"""

from typing import NamedTuple

import numpy as np

from codas_gpu.model.tuning.communities import communities
from codas_gpu.model.tuning.neighbourhoods import (
    NEIGHBOURS,
    Neighbourhoods,
    Search,
    distinct,
    nearest_others,
)
from codas_gpu.model.tuning.radius import Radii, radii_for
from codas_gpu.model.tuning.valleys import valleys

_MANY_DIMENSIONS = 5.5  # from here on, shared edges tell more than densities do
_FEWEST_THINNED = 400  # points, which leave some dozens of micro-clusters at the largest radius


class Survey(NamedTuple):
    radius: float | None  # None if all the rows are the same
    radii: tuple[float, float]  # a stream may keep any radius in this range
    points: np.ndarray  # the different rows
    copies: np.ndarray  # how often each occurs
    groups: np.ndarray  # each one's group, from 0, or NOISE
    graph: Neighbourhoods | None = None  # where the groups were found by their densities


def survey(
    rows: np.ndarray, search: Search, least: float = 0, weights: np.ndarray | None = None
) -> Survey:
    """The survey of scaled float64 rows.

    `least` is a given `min_samples`, in rows of this sample: the radius must gather that many.
    """
    points, copies = distinct(rows, weights)
    n = len(points)
    groups, by_density = np.arange(n), None
    if n == 1:
        return Survey(None, (0.0, np.inf), points, copies, groups)
    if n == 2 or (n <= NEIGHBOURS and copies.sum() >= 2 * n):  # a few values: each is a group
        gap = float(nearest_others(points, 1, search)[1].min())
        radii = Radii(best=gap / 4, low=gap / 100, high=gap / 3)
    else:
        graph = Neighbourhoods.of(points, copies, search)
        # Clusters smaller than a neighbourhood show their dimension only in the first few ranks.
        dimensions = max(graph.dimension(), graph.dimension(ranks=3))
        if dimensions >= _MANY_DIMENSIONS:
            groups, wider = communities(graph), (graph, 1)
        else:
            groups, by_density = valleys(graph, search), graph
            wider = graph.thinned(_FEWEST_THINNED, search)
        radii = radii_for(graph, wider, groups, dimensions, least)
    return Survey(radii.best, (radii.low, radii.high), points, copies, groups, by_density)
