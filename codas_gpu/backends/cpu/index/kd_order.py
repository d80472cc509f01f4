"""The order of a k-d tree: each aligned block of 2^n points is halved across its widest axis."""

import numpy as np
from numba import int64, uint64

from codas_gpu.runtime.jit import inline, routine

_SAMPLED = 32  # points from which a block's widest axis is judged


@routine
def kd_order(points: np.ndarray, leaf: int, order: np.ndarray, keys: np.ndarray) -> None:
    """Permute `order`, which indexes `points`, down to blocks of `leaf`. `keys` is scratch."""
    half = leaf
    while 2 * half < len(order):
        half *= 2
    while half >= leaf:
        for start in range(0, len(order) - half, 2 * half):
            block = order[start : start + 2 * half]
            axis = _widest_axis(points, block)
            for at in range(len(block)):
                keys[at] = points[block[at], axis]
            _select(keys, block, half)
        half //= 2


@inline
def _widest_axis(points: np.ndarray, block: np.ndarray) -> int:
    widest, widest_spread, stride = 0, np.float32(-1), max(1, len(block) // _SAMPLED)
    for axis in range(points.shape[1]):
        spread = np.float32(0)
        for at in range(stride, len(block), stride):
            spread += abs(points[block[at], axis] - points[block[at - stride], axis])
        if spread > widest_spread:
            widest, widest_spread = axis, spread
    return widest


@inline
def _select(keys: np.ndarray, block: np.ndarray, rank: int) -> None:
    """Move the `rank` least keys, and their entries of `block`, to the front (quickselect)."""
    low, high, seed = 0, len(block), len(block)
    while low < rank < high:
        seed = (seed * 48271 + 11) & 0x7FFFFFFF
        pivot = keys[low + seed % (high - low)]
        split = _partition(keys[low:high], block[low:high], pivot, False) + low
        if split == low:  # the pivot is the least, and may have many equals
            split = _partition(keys[low:high], block[low:high], pivot, True) + low
            if split >= rank:
                return
        low, high = (split, high) if split <= rank else (low, split)


@inline
def _partition(keys: np.ndarray, block: np.ndarray, pivot: float, or_equal: bool) -> int:
    """Move the keys below `pivot` to the front, without branching. Returns their number."""
    count = uint64(0)
    for at in range(len(keys)):
        key, entry = keys[at], block[at]
        keys[at], block[at] = keys[count], block[count]
        keys[count], block[count] = key, entry
        count += uint64(key <= pivot if or_equal else key < pivot)
    return int64(count)
