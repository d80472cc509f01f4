"""The micro-clusters, and step 2: absorbing a sample, or founding a micro-cluster with it."""

from typing import NamedTuple

import numpy as np

from codas_gpu.runtime.jit import inline
from codas_gpu.runtime.prefetching import prefetch, prefetch_row
from codas_gpu.runtime.simd import load, multiply_add, repeat, store, tree_sum, widen

# Rounding in D, in q and in a sum of steps is below 1e-9 of their values. Every comparison of a
# bound with one of them leaves this much room, so that ties and near ties are decided exactly.
ROOM = 1 + 2.0**-20
_UNDERFLOW = 1e-150  # more than the length that a step can lose when its squares underflow
_LANES = 8


class Micro(NamedTuple):
    """Arrays with room to spare, oldest first, and the constants of the rules."""

    centres: np.ndarray
    counts: np.ndarray
    spreads: np.ndarray
    parents: np.ndarray  # the clusters, as disjoint sets; -1 where not core
    size: np.ndarray  # one number: how many there are
    r_squared: float
    alpha: float
    min_samples: int
    squared_reach: float

    def present(self) -> np.ndarray:
        return self.centres[: self.size[0]]

    def core(self) -> np.ndarray:
        return np.flatnonzero(self.parents[: self.size[0]] >= 0)


@inline
def squared_radius(micro: Micro, i: int) -> float:
    return micro.alpha * micro.r_squared + (1 - micro.alpha) * micro.spreads[i]


@inline
def fetch(micro: Micro, i: int) -> None:
    """Start bringing a micro-cluster into the cache."""
    prefetch_row(micro.centres, i)
    # A row may straddle one more line.
    prefetch(micro.centres, (i + 1) * micro.centres.shape[1] - 1)
    prefetch(micro.counts, i)
    prefetch(micro.spreads, i)
    prefetch(micro.parents, i)


@inline
def found(micro: Micro, x: np.ndarray, weight: int) -> int:
    i = micro.size[0]
    micro.size[0] += 1
    for at in range(len(x)):
        micro.centres[i, at] = x[at]
    micro.counts[i] = weight
    micro.spreads[i] = micro.r_squared
    micro.parents[i] = -1
    return i


@inline
def absorb(micro: Micro, i: int, x: np.ndarray, weight: int, D: float, q: float) -> float:
    """Returns how far the centre moved, which is 0 only if the sample was within half a radius."""
    micro.counts[i] += weight
    w = weight / micro.counts[i]
    micro.spreads[i] += (D - micro.spreads[i]) * w
    if not q / 4 < D:
        return 0.0
    # The step is measured, since rounding can make it longer than w·sqrt(D).
    centre, squared_step = micro.centres[i], 0.0
    whole = len(x) & -_LANES
    if whole:
        squares = repeat(0.0, _LANES)
        for at in range(0, whole, _LANES):
            old = load(centre, at, _LANES)
            new = old + (widen(load(x, at, _LANES)) - old) * repeat(w, _LANES)
            store(centre, at, new)
            squares = multiply_add(new - old, new - old, squares)
        squared_step = tree_sum(squares)
    for at in range(whole, len(x)):
        before = centre[at]
        centre[at] += (x[at] - before) * w
        squared_step += (centre[at] - before) * (centre[at] - before)
    return np.sqrt(squared_step) + _UNDERFLOW
