"""Exact nearest neighbours. An index rules points out, and the exact D ranks the rest."""

from typing import Any

import numpy as np
from numba import uint64

from codas_gpu.backends.contract import Neighbours
from codas_gpu.backends.cpu.index import grid, plans, screen
from codas_gpu.backends.cpu.index.frame import evenly
from codas_gpu.backends.cpu.index.meter import has_time
from codas_gpu.backends.cpu.index.search import advance, look
from codas_gpu.backends.cpu.index.shared import SharedIndex
from codas_gpu.core.distance import distance
from codas_gpu.runtime.jit import frozen, inline, kernel, thawed

PATIENCE = 5  # plans are tried if the search would cost this many times the planning
_NEIGHBOUR_NS = 200  # the nominal cost of listing and ranking, for each neighbour found


def neighbours(queries: np.ndarray, points: np.ndarray, count: int, cutoff: float) -> Neighbours:
    """For each query, the `count` nearest points with D below `cutoff`."""
    shape = len(queries), count
    found = Neighbours(np.full(shape, -1), np.full(shape, cutoff, np.float64))
    if not (found.who.size and len(points) and cutoff > 0):
        return found
    is_among_themselves = queries is points
    points = thawed(np.ascontiguousarray(points, np.float64))  # the types that centres have
    queries = frozen(points if is_among_themselves else np.ascontiguousarray(queries, np.float64))
    members = _without_surplus_copies(points, count)
    plan = _plan(queries, points, members, count, cutoff)

    def work(index: Any, rows: slice) -> None:
        search(index, points, queries[rows], found.who[rows], found.squares[rows])

    SharedIndex.built(plan, points, members, count).search(work, len(queries))
    return found


def _plan(
    queries: np.ndarray, points: np.ndarray, members: np.ndarray, count: int, cutoff: float
) -> plans.Plan:
    size, d = len(members), points.shape[1]
    cost = len(queries) * (screen.least_cost(d, size) + count * _NEIGHBOUR_NS)
    if d <= grid.MOST_FEATURES or cost < PATIENCE * plans.planning_cost(d, size):
        return plans.first_plan(points[evenly(members, 15)], np.inf)
    probes = frozen(evenly(queries, plans.PROBES))

    def trial(index: Any) -> None:
        shape = len(probes), count
        search(index, points, probes, np.full(shape, -1), np.full(shape, cutoff, np.float64))

    return plans.best_plan(points, members, np.inf, trial, count)


def _without_surplus_copies(points: np.ndarray, count: int) -> np.ndarray:
    """The points that have fewer than `count` earlier copies. No other is ever a neighbour.

    No bound can rule out a tie, so a large number of copies would each need the exact distance.
    """
    keys = np.vecdot(points, np.cos(np.arange(points.shape[1])))  # equal rows have equal keys
    ascending = np.sort(keys)
    crowded = np.unique(ascending[count:][ascending[count:] == ascending[:-count]])
    suspects = np.flatnonzero(np.isin(keys, crowded))
    suspects = suspects[np.argsort(keys[suspects], kind="stable")]
    first = np.searchsorted(keys[suspects], keys[suspects])
    is_copy = (points[suspects] == points[suspects[first]]).all(axis=1)
    copies = np.cumsum(is_copy)
    return np.delete(np.arange(len(points)), suspects[is_copy & (copies - copies[first] >= count)])


@kernel
def search(
    index: Any, points: np.ndarray, queries: np.ndarray, who: np.ndarray, squares: np.ndarray
) -> None:
    """`who` starts as -1, and `squares` as the cutoff. A trial stops when its meter runs out."""
    last = who.shape[1] - 1
    for row in range(len(queries)):
        if not has_time(index.cursor.meter):
            return
        x, nearest, least = queries[row], who[row], squares[row]
        length, filled = np.sqrt(least[last]), 0
        look(index, queries, row, length)
        while True:
            j = advance(index, x, length)
            if j < 0:
                break
            D = distance(x, points[j])
            if least[last] < D or (least[last] == D and j >= nearest[last]):
                continue
            if _insert(nearest, least, min(filled, last), j, D):
                length, filled = np.sqrt(least[last]), filled + 1


@inline
def _insert(who: np.ndarray, squares: np.ndarray, end: int, j: int, D: float) -> bool:
    """Insert into sorted lists, overwriting place `end`. A search may give a point out twice."""
    place = 0
    for at in range(end):  # counting needs no branch
        place += squares[at] < D
    while place < end and squares[place] == D and who[place] <= j:
        if who[place] == j:
            return False
        place += 1
    at = uint64(end)
    while at > uint64(place):
        before = at - uint64(1)
        who[at], squares[at], at = who[before], squares[before], before
    who[place], squares[place] = j, D
    return True
