"""The spatial index for up to 3 features: a hashed grid of cells a little wider than the radius.

A centre is listed under its own cell and all the cells around it, so one bucket holds every centre
within a radius of a sample. Cells that share a bucket only add candidates.

Why that bucket is enough: positions, in cells, are clamped to ±2^40, where their rounding error is
under 2^-11. Two points within r·ROOM differ by less than 1 − 2^-9 cells before rounding, so by
less than 1 after it, and clamping only brings them closer. Their cells are the same or adjacent.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from codas_gpu.backends.cpu.distance import narrow_distance
from codas_gpu.backends.cpu.micro import Micro
from codas_gpu.jit import inline, kernel, routine

MOST_FEATURES = 3
CELL = 1 + 2.0**-8  # in radii
_FARTHEST = 2.0**40
_ROUNDING = 2.0**-9

# A cell's key is linear in its position, modulo 2^64, so its neighbours' keys are at fixed offsets.
# The multipliers are 2^64 over the powers of the generalised golden ratio, which spreads a block of
# cells evenly over the buckets.
_RATIOS = {1: 1.618033988749895, 2: 1.324717957244746, 3: 1.2207440846057596}
START, COUNT, CAPACITY = range(3)


class Grid(NamedTuple):
    origin: np.ndarray
    cells_per_unit: float
    multipliers: np.ndarray  # 3 of them; 0 for an absent feature
    around: np.ndarray  # key offsets to a cell's 3^d neighbours, itself included
    shift: int  # a key's top bits are its bucket
    buckets: np.ndarray  # START, COUNT and CAPACITY of each bucket's stretch of `pool`
    pool: np.ndarray  # micro-clusters, ascending within a bucket
    used: np.ndarray  # one number: how much of `pool` is given out; beyond its length once full
    keys: np.ndarray  # the cell that each centre is listed around


def build(micro: Micro, size: int, origin: np.ndarray) -> Grid:
    """A grid of the first `size` centres, with room for the rest of `micro`."""
    capacity, d = micro.centres.shape
    multipliers = np.zeros(3, np.int64)
    multipliers[:d] = [int(2**64 / _RATIOS[d] ** (at + 1)) - 2**63 ^ -(2**63) for at in range(d)]
    around = np.array(list(product((-1, 0, 1), repeat=d))) @ multipliers[:d]
    bits = (2 ** (d - 1) * capacity - 1).bit_length()
    # A bucket's stretches add up to at most 4 times its count, or to its first 8 places.
    pool = np.empty(4 * len(around) * capacity + 8 * 2**bits, np.int32)
    grid = Grid(
        origin,
        1 / (CELL * micro.r_squared**0.5),
        multipliers,
        around,
        64 - bits,
        np.zeros((2**bits, 3), np.int64),
        pool,
        np.zeros(1, np.int64),
        np.empty(capacity, np.int64),
    )
    if size:
        _list_all(grid, micro, size)
    return grid


@kernel
def _list_all(grid: Grid, micro: Micro, size: int) -> None:
    for i in range(size):
        _enter(grid, i, _key(grid, micro.centres[i]))


@inline
def _key(grid: Grid, x: np.ndarray) -> int:
    key = 0
    for at in range(len(x)):
        position = (x[at] - grid.origin[at]) * grid.cells_per_unit
        key += np.int64(np.floor(min(max(position, -_FARTHEST), _FARTHEST))) * grid.multipliers[at]
    return key


@inline
def _bucket(grid: Grid, key: int) -> np.uint64:
    return np.uint64(key) >> np.uint64(grid.shift)


@routine
def _enter(grid: Grid, i: int, key: int) -> None:
    """List `i` around a cell. If the pool runs out, `has_room` turns false; others stay listed."""
    grid.keys[i] = key
    pool = grid.pool
    for offset in grid.around:
        bucket = grid.buckets[_bucket(grid, key + offset)]
        if bucket[COUNT] == bucket[CAPACITY]:
            start, capacity = grid.used[0], max(8, 2 * bucket[COUNT])
            grid.used[0] += capacity
            if grid.used[0] > len(pool):
                return
            for at in range(bucket[COUNT]):
                pool[start + at] = pool[bucket[START] + at]
            bucket[START], bucket[CAPACITY] = start, capacity
        at = bucket[START] + bucket[COUNT]
        while at > bucket[START] and pool[at - 1] > i:
            pool[at] = pool[at - 1]
            at -= 1
        pool[at] = i
        bucket[COUNT] += 1


@routine
def _leave(grid: Grid, i: int) -> None:
    pool = grid.pool
    for offset in grid.around:
        bucket = grid.buckets[_bucket(grid, grid.keys[i] + offset)]
        bucket[COUNT] -= 1
        at = bucket[START] + bucket[COUNT]
        carried = pool[at]
        while carried != i:
            at -= 1
            carried, pool[at] = pool[at], carried


def has_room(index: Any) -> bool:
    return index.used[0] <= len(index.pool)


def track(index: Any, micro: Micro, i: int, step: float) -> None:
    key = _key(index, micro.centres[i])
    if step == np.inf or key != index.keys[i]:
        if step < np.inf:
            _leave(index, i)
        _enter(index, i, key)


def nearest(
    index: Any, lists: Any, micro: Micro, x: np.ndarray, row: int, cutoff: float, core_only: bool
) -> tuple[int, float]:
    bucket = index.buckets[_bucket(index, _key(index, x))]
    best, least = -1, cutoff
    for at in range(bucket[START], bucket[START] + bucket[COUNT]):
        j = np.uint32(index.pool[np.uint64(at)])
        D = narrow_distance(x, micro.centres[j])
        closer = (least > D) & (not core_only or micro.parents[j] >= 0)  # ties stay with the oldest
        best = np.int64(j) if closer else best
        least = D if closer else least
    return best, least


def neighbours(index: Any, micro: Micro, size: int, i: int, reach: float, out: np.ndarray) -> int:
    # Cells within `span` of the centre's own are covered by every third bucket.
    span = np.int64(min(reach * index.cells_per_unit + _ROUNDING, 2.0**18)) + 1
    side = (2 * span + 3) // 3
    d = micro.centres.shape[1]
    side_y, side_z = side if d > 1 else 1, side if d > 2 else 1
    a, b, c = index.multipliers[0], index.multipliers[1], index.multipliers[2]
    corner = index.keys[i] + (1 - span) * (a + b + c)
    count = 0 if span <= 2**18 and side * side_y * side_z <= size else len(out)
    for x in range(side if count == 0 else 0):
        for y in range(side_y):
            for z in range(side_z):
                bucket = index.buckets[_bucket(index, corner + 3 * (x * a + y * b + z * c))]
                for at in range(min(bucket[COUNT], len(out) - count)):
                    out[count] = index.pool[bucket[START] + at]
                    count += 1
    if count < len(out):
        return count
    for j in range(size):  # the reach is so long that it is cheaper to offer all
        out[j] = j
    return size
