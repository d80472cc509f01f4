"""What a sample of rows says: which belong together, and the radius that can show it.

docs/tuning.md describes the steps.
"""

from typing import NamedTuple

import numpy as np

from codas_gpu.model.tuning.communities import communities
from codas_gpu.model.tuning.neighbourhoods import (
    NEIGHBOURS,
    NOISE,
    Neighbourhoods,
    Search,
    dimension,
    distinct,
    nearest_others,
    unrelated_distance,
)
from codas_gpu.model.tuning.valleys import valleys

_MANY_DIMENSIONS = 5.5
_HUB = 0.68
_CAP = 1.1
_BLUR = 0.3
_REACH = 1.0
_TIE, _GOOD_ENOUGH = 0.002, 0.01


class Survey(NamedTuple):
    radius: float | None  # None if all the rows are the same
    radii: tuple[float, float]  # a stream may keep any radius in this range
    points: np.ndarray  # the different rows
    copies: np.ndarray  # how often each occurs
    groups: np.ndarray  # each one's group, from 0, or NOISE
    horizons: np.ndarray  # how far around each its group may be taken to extend
    dimension: float  # the intrinsic one


def survey(rows: np.ndarray, search: Search) -> Survey:
    """The survey of scaled float64 rows."""
    points, copies = distinct(rows)
    n, n_features = points.shape
    if n == 1:
        return Survey(None, (0.0, np.inf), points, copies, np.zeros(1, np.int64), np.zeros(1), 1.0)
    if n == 2 or (n <= NEIGHBOURS and len(rows) >= 2 * n):  # a few values: each is a group
        gap = float(nearest_others(points, 1, search)[1].min())
        return Survey(gap / 3, (gap / 100, gap / 2), points, copies, np.arange(n), np.zeros(n), 1.0)

    graph = Neighbourhoods.of(points, copies, search)
    # Clusters smaller than a neighbourhood show their dimension only among the first neighbours.
    dimensions = max(dimension(graph.lengths[:, :k], n_features) for k in (3, NEIGHBOURS))
    if dimensions >= _MANY_DIMENSIONS:
        groups, horizons = communities(graph), np.zeros(n)
    else:
        groups, horizons = valleys(graph, search), graph.lengths[:, -1]
    return Survey(*_radius(graph, groups, dimensions), points, copies, groups, horizons, dimensions)


def _radius(graph: Neighbourhoods, groups: np.ndarray, d) -> tuple[float, tuple[float, float]]:
    """The radius that loses fewest rows, and the range of those that lose few more."""
    largest = _CAP * float(np.median(graph.lengths[:, -1]))
    largest = min(largest, _HUB * unrelated_distance(graph.points, groups))
    radii = largest * np.cumprod(np.full(64, 0.97)) / 0.97
    lone = (graph.copies == 1) & (groups != NOISE)
    uncovered = len(graph.lengths[lone]) - np.searchsorted(
        np.sort(graph.lengths[lone, 0]), radii / (1 + _REACH / d)
    )
    foreign = np.where(groups[graph.who] != groups[:, None], graph.lengths, np.inf).min(axis=1)
    order = np.argsort(foreign, kind="stable")
    mixed = np.append(0, np.cumsum(graph.copies[order]))[np.searchsorted(foreign[order], radii)]
    losses = (uncovered + _BLUR * mixed) / graph.copies.sum()
    best = radii[np.argmax(losses <= losses.min() + _TIE)]
    good = radii[losses <= losses.min() + _GOOD_ENOUGH]
    return float(best), (max(float(good[-1]), best * (1 - 0.5 / d)), float(good[0]) * (1 + 0.2 / d))
