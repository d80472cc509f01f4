"""The index for up to 3 features: a hashed grid of cells a little wider than the radius.

A centre is listed under its own cell and all the cells around it, so one bucket holds every centre
within a radius of a sample. Cells that share a bucket only add candidates.

Why that bucket is enough: positions, in cells, are clamped to ±2^40, where their rounding error is
under 2^-11. Two points within r·ROOM differ by less than 1 − 2^-9 cells before rounding, so by
less than 1 after it, and clamping only brings them closer. Their cells are the same or adjacent.
"""

from functools import cache
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from codas_gpu.backends.cpu.index.meter import new_meter
from codas_gpu.backends.cpu.micro import ROOM, Micro
from codas_gpu.core.distance import narrow_distance
from codas_gpu.runtime.jit import inline, kernel, routine
from codas_gpu.runtime.prefetching import prefetch

MOST_FEATURES = 3
CELL = 1 + 2.0**-8  # in radii
_FARTHEST = 2.0**40
_ROUNDING = 2.0**-9

# A cell's key is linear in its position, modulo 2^64, so its neighbours' keys are at fixed offsets.
# Along the first axis, buckets are consecutive, which spares the cache. The other multipliers are
# 2^64 over the powers of a (generalised) golden ratio, which spreads those runs evenly.
_STRIDES = {1: (0, 0), 2: (0.6180339887498949, 0), 3: (0.7548776662466927, 0.5698402909980532)}
_CACHED = 4096  # a grid of more centres than this outgrows the cache, and is read ahead
START, COUNT = range(2)


class Cursor(NamedTuple):
    """What one thread needs to search farther than a radius."""

    meter: np.ndarray  # a grid is never chosen again, so it charges nothing
    near: np.ndarray  # room for all that a search finds
    left: np.ndarray  # one number: how many of them are still to be given out


class Grid(NamedTuple):
    origin: np.ndarray
    cells_per_unit: float
    multipliers: np.ndarray  # 3 of them; 0 for an absent feature
    around: np.ndarray  # key offsets to a cell's 3^d neighbours, itself included
    shift: int  # a key's top bits are its bucket
    buckets: np.ndarray  # the START of each bucket's stretch of `pool`, and the COUNT in it
    capacities: np.ndarray  # of the stretches
    pool: np.ndarray  # micro-clusters, ascending within a bucket
    used: np.ndarray  # one number: how much of `pool` is given out; beyond its length once full
    keys: np.ndarray  # the cell that each centre is listed around
    size: np.ndarray  # shared with the micro-clusters
    cursor: Cursor


def new_cursor(capacity: int) -> Cursor:
    return Cursor(new_meter(), np.empty(capacity, np.int32), np.zeros(1, np.int64))


@cache
def _key_steps(d: int, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """The `multipliers` and `around` of a grid of 2^bits buckets."""
    strides = 2.0**-bits, *_STRIDES[d]
    multipliers = np.array([int(2**64 * stride) for stride in strides], np.uint64).view(np.int64)
    return multipliers, np.array(list(product((-1, 0, 1), repeat=d))) @ multipliers[d - 1 :: -1]


def build(micro: Micro, origin: np.ndarray) -> Grid:
    """A grid of the present centres, with as much room as `micro` has."""
    capacity, d = micro.centres.shape
    bits = (4 * capacity - 1).bit_length()
    multipliers, around = _key_steps(d, bits)
    # A bucket's stretches add up to at most 4 times its count, or to its first 8 places.
    pool = np.empty(4 * len(around) * capacity + 8 * 2**bits, np.int32)
    grid = Grid(
        origin,
        1 / (CELL * micro.r_squared**0.5),
        multipliers,
        around,
        64 - bits,
        np.zeros((2**bits, 2), np.int64),
        np.zeros(2**bits, np.uint32),
        pool,
        np.zeros(1, np.int64),
        np.empty(capacity, np.int64),
        micro.size,
        new_cursor(capacity),
    )
    if micro.size[0]:
        _list_all(grid, micro)
    return grid


@kernel
def _list_all(grid: Grid, micro: Micro) -> None:
    for i in range(micro.size[0]):
        _enter(grid, i, _key(grid, micro.centres[i]))


@inline
def _position(grid: Grid, x: np.ndarray, axis: int) -> float:
    return min(max((x[axis] - grid.origin[axis]) * grid.cells_per_unit, -_FARTHEST), _FARTHEST)


@inline
def _key(grid: Grid, x: np.ndarray) -> int:
    key = 0
    for axis in range(MOST_FEATURES):  # a constant count, so that the loop unrolls
        if axis < len(x):
            key += int64(np.floor(_position(grid, x, axis))) * grid.multipliers[axis]
    return key


@inline
def _bucket(grid: Grid, key: int) -> np.uint64:
    return uint64(key) >> uint64(grid.shift)


@routine
def _enter(grid: Grid, i: int, key: int) -> None:
    """List `i` around a cell. If the pool runs out, `has_room` turns false; others stay listed."""
    grid.keys[i] = key
    pool = grid.pool
    for offset in grid.around:
        prefetch(pool, grid.buckets[_bucket(grid, key + offset), START])
    for offset in grid.around:
        number = _bucket(grid, key + offset)
        bucket = grid.buckets[number]
        if bucket[COUNT] == grid.capacities[number]:
            start, capacity = grid.used[0], max(8, 2 * bucket[COUNT])
            grid.used[0] += capacity
            if grid.used[0] > len(pool):
                return
            for at in range(bucket[COUNT]):
                pool[start + at] = pool[bucket[START] + at]
            bucket[START], grid.capacities[number] = start, capacity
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
    index: Any, micro: Micro, samples: np.ndarray, row: int, cutoff: float, core_only: bool
) -> tuple[int, float]:
    if micro.size[0] > _CACHED and row + 8 < len(samples):
        prefetch(index.buckets, 2 * int64(_bucket(index, _key(index, samples[row + 8]))))
        soon = index.buckets[_bucket(index, _key(index, samples[row + 4]))]
        prefetch(index.pool, soon[START])
        prefetch(index.pool, soon[START] + soon[COUNT])
    x = samples[row]
    bucket = index.buckets[_bucket(index, _key(index, x))]
    best, least = -1, cutoff
    for at in range(bucket[START], bucket[START] + bucket[COUNT]):
        j = uint32(index.pool[uint64(at)])
        D = narrow_distance(x, micro.centres[j])
        closer = (least > D) & (not core_only or micro.parents[j] >= 0)  # ties stay with the oldest
        best = int64(j) if closer else best
        least = D if closer else least
    if least > micro.r_squared * ROOM:  # only a score looks farther than the bucket reaches
        best, least = -1, cutoff
        for i in range(micro.size[0]):
            D = narrow_distance(x, micro.centres[i])
            if least > D and (not core_only or micro.parents[i] >= 0):
                best, least = i, D
    return best, least


@routine
def _span(grid: Grid, centre: np.ndarray, axis: int, reach: float) -> tuple[int, int]:
    """Every third cell along an axis, to cover `reach`: the key of the first, and how many."""
    if axis >= len(centre):
        return 0, 1
    position = _position(grid, centre, axis)
    cells = min(reach * grid.cells_per_unit + _ROUNDING, 2 * _FARTHEST)
    low, high = int64(np.floor(position - cells)), int64(np.floor(position + cells))
    return (low + 1) * grid.multipliers[axis], (high - low) // 3 + 1


def look(index: Any, rows: np.ndarray, row: int, length: float) -> None:
    index.cursor.left[0] = _gather(index, rows[row], length * ROOM, index.cursor.near)


def advance(index: Any, x: np.ndarray, length: float) -> int:
    left = index.cursor.left
    left[0] -= 1
    return int64(index.cursor.near[uint64(left[0])]) if left[0] >= 0 else -1


@inline
def _gather(grid: Grid, x: np.ndarray, reach: float, out: np.ndarray) -> int:
    """Write at least the centres within `reach` of `x`. Returns their number."""
    a, across = _span(grid, x, int64(0), reach)
    b, down = _span(grid, x, int64(1), reach)
    c, deep = _span(grid, x, int64(2), reach)
    size, steps = grid.size[0], grid.multipliers
    if np.float64(across) * down * deep <= size:
        count = 0
        for layer in range(deep):
            for line in range(down):
                for cell in range(across):
                    key = a + b + c + 3 * (cell * steps[0] + line * steps[1] + layer * steps[2])
                    bucket = grid.buckets[_bucket(grid, key)]
                    start, length = bucket[START], min(bucket[COUNT], len(out) - count)
                    for at in range(length):
                        out[uint64(count + at)] = grid.pool[uint64(start + at)]
                    count += length
        if count < len(out):
            return count
    for j in range(size):  # the reach is so long that it is cheaper to offer all
        out[j] = j
    return size
