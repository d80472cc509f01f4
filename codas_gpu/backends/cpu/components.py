"""The connected components of core centres under the test of step 3, for a rebuild."""

from typing import Any

import numpy as np
from numba import int64

from codas_gpu.backends.cpu import core_screen, grid
from codas_gpu.backends.cpu.directions import middle
from codas_gpu.backends.cpu.micro import ROOM, Micro
from codas_gpu.backends.cpu.search import neighbours
from codas_gpu.backends.cpu.tuning import scan_projection
from codas_gpu.core.disjoint_set import root, unite
from codas_gpu.core.distance import distance
from codas_gpu.core.parameters import Rules
from codas_gpu.runtime.jit import kernel


def components(centres: np.ndarray, together: np.ndarray, rules: Rules) -> np.ndarray:
    """Each centre's component, named by its oldest member.

    Two centres with the same value in `together`, other than -1, join at twice the squared reach.
    """
    size, d = centres.shape
    parents = np.arange(size)
    if size < 2:
        return parents
    _, cluster, members = np.unique(together, return_inverse=True, return_counts=True)
    together = np.where(members[cluster] > 1, together, -1)  # one alone need not look as far
    micro = Micro.of(rules, size, centres, np.empty(0, np.int64), np.empty(0), parents)
    index: grid.Grid | core_screen.CoreScreen
    if d <= grid.MOST_FEATURES:
        index = grid.build(micro, middle(centres))
    else:
        reach = (rules.squared_reach * (2 if together.max() >= 0 else 1)) ** 0.5
        index = core_screen.build(micro, parents[:0], scan_projection(centres, rules.radius, reach))
    _connect(index, micro, together, np.empty(size, np.int32))
    return parents


@kernel
def _connect(index: Any, micro: Micro, together: np.ndarray, near: np.ndarray) -> None:
    size, parents = len(together), micro.parents
    for i in range(size):
        reach = np.sqrt(micro.squared_reach * (2 if together[i] >= 0 else 1)) * ROOM
        for at in range(neighbours(index, micro, i, reach, near)):
            j = int64(near[at])
            if j < i and root(parents, i) != root(parents, j):
                allowance = 2 if together[i] == together[j] >= 0 else 1
                if distance(micro.centres[i], micro.centres[j]) < allowance * micro.squared_reach:
                    unite(parents, i, j)
    for i in range(size):
        parents[i] = root(parents, i)
