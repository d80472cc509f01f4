"""The connected components of some centres under the test of step 3, for a rebuild."""

from typing import Any

import numpy as np

from codas_gpu.backends.cpu.index import grid, plans, screen, tree
from codas_gpu.backends.cpu.index.frame import Frame, evenly, middle
from codas_gpu.backends.cpu.index.meter import new_meter
from codas_gpu.backends.cpu.index.search import advance, look
from codas_gpu.backends.cpu.micro import ROOM, Micro
from codas_gpu.backends.cpu.prediction import range_trial
from codas_gpu.core.disjoint_set import root, unite
from codas_gpu.core.distance import distance
from codas_gpu.runtime.jit import frozen, inline, kernel

INDEX_NS = 1.5e5  # about what it takes to build and search even the smallest index
_CROWDED = 6  # centres in reach of each, from which most are likely in a few large components
_FEW_CANDIDATES = 24
_BLOCK = 1024  # centres that are screened against the same earlier ones


def are_few(size: int, n_features: int) -> bool:
    """Whether it is quickest to test all pairs of `size` centres."""
    return size * size / 2 * (2 + n_features / 4) < INDEX_NS


def components(
    micro: Micro, members: np.ndarray, together: np.ndarray, squared_reach: float
) -> np.ndarray:
    """For each of the `members`, the position among them of its component's oldest.

    Two with the same value in `together`, other than -1, join at twice the squared reach.
    """
    size, d = len(members), micro.centres.shape[1]
    centres, parents = micro.centres[members], np.arange(size)
    if are_few(size, d):
        _connect_all_pairs(centres, together, squared_reach, parents)
        return parents
    own = micro._replace(centres=centres, parents=parents, size=np.array([size]))
    length = (squared_reach * (2 if together.max() >= 0 else 1)) ** 0.5 * ROOM
    index = _index(own, length)

    def connect(queries: np.ndarray, stops_early: bool) -> np.ndarray:
        rows, unfinished = frozen(centres[queries]), np.zeros(len(queries), np.bool_)
        arguments = centres, together, squared_reach, parents, length, stops_early, unfinished
        _connect(index, queries, rows, *arguments)
        return queries[unfinished]

    everyone = np.arange(size)
    if isinstance(index, screen.Screen):
        connect(evenly(everyone, plans.PROBES), stops_early=False)
        if size < _BLOCK or np.count_nonzero(parents != everyone) < _CROWDED * plans.PROBES:
            for start in range(0, size, _BLOCK):  # each pair is screened only once
                index.counters[screen.SIZE] = min(start + _BLOCK, size)
                connect(everyone[start : start + _BLOCK], stops_early=False)
            return _roots(parents)
        if d <= tree.MOST_WIDTH:  # it finds the nearest first, so a search that stops is short
            plan = plans.Plan(True, Frame.around(centres, length))
            index = plan.build(centres, everyone, size, plan.cursor(new_meter()))
    # Searches that stop early already connect nearly all that can be. Two centres that are still to
    # be joined both stopped early, and at least one of them is outside the largest component. So
    # only those need a whole search.
    unfinished = connect(everyone, stops_early=True)
    roots = _roots(parents)
    connect(unfinished[roots[unfinished] != np.bincount(roots).argmax()], stops_early=False)
    return _roots(parents)


def _roots(parents: np.ndarray) -> np.ndarray:
    while not np.array_equal(grandparents := parents[parents], parents):
        parents = grandparents
    return parents


def _index(micro: Micro, length: float) -> Any:
    size, d = micro.centres.shape
    everyone = np.arange(size)
    if d <= grid.MOST_FEATURES:  # with cells of a third of the length, a search reads 3^d buckets
        cell = max(micro.r_squared**0.5, length / 3)
        return grid.build(micro._replace(r_squared=cell * cell), middle(micro.centres))
    plan = plans.first_plan(micro.centres, length)
    if size * screen.least_cost(d, size // 2) > 5 * plans.planning_cost(d, size):
        trial = range_trial(micro, everyone, length, np.float64)
        plan = plans.best_plan(micro.centres, everyone, length, trial)
    return plan.build(micro.centres, everyone, size, plan.cursor(new_meter()))


@inline
def _joined(
    centres: np.ndarray, together: np.ndarray, squared_reach: float, parents: Any, i: int, j: int
) -> bool:
    """Unite two centres' components if they differ and the centres are in reach."""
    if root(parents, i) == root(parents, j):
        return False
    allowance = 2 if together[i] == together[j] >= 0 else 1
    if not distance(centres[i], centres[j]) < allowance * squared_reach:
        return False
    unite(parents, i, j)
    return True


@kernel
def _connect_all_pairs(
    centres: np.ndarray, together: np.ndarray, squared_reach: float, parents: np.ndarray
) -> None:
    for i in range(len(centres)):
        for j in range(i):
            _joined(centres, together, squared_reach, parents, i, j)
    for i in range(len(centres)):
        parents[i] = root(parents, i)


@kernel
def _connect(
    index: Any,
    queries: np.ndarray,
    rows: np.ndarray,
    centres: np.ndarray,
    together: np.ndarray,
    squared_reach: float,
    parents: np.ndarray,
    length: float,
    stops_early: bool,
    unfinished: np.ndarray,
) -> None:
    """Join the centres `queries`, which are `rows`, to those in reach.

    A search that `stops_early` does so at its first join, or after a few candidates.
    """
    for row in range(len(queries)):
        look(index, rows, row, length)
        candidates = 0
        while not unfinished[row]:
            j = advance(index, rows[row], length)
            if j < 0:
                break
            candidates += 1
            is_joined = _joined(centres, together, squared_reach, parents, queries[row], j)
            unfinished[row] = stops_early and (is_joined or candidates == _FEW_CANDIDATES)
