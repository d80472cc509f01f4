"""The exact squared distance D, the only arithmetic that decides anything."""

import numpy as np

from codas_gpu.runtime.jit import inline, routine
from codas_gpu.runtime.simd import load, load_rest, repeat, tree_sum, widen

LANES = 32


@routine
def wide_distance(a: np.ndarray, b: np.ndarray) -> float:
    lanes = repeat(0.0, LANES)
    whole = len(a) & -LANES
    for at in range(0, whole, LANES):
        difference = widen(load(a, at, LANES)) - widen(load(b, at, LANES))
        lanes = lanes + difference * difference
    if whole < len(a):
        difference = widen(load_rest(a, whole, LANES)) - widen(load_rest(b, whole, LANES))
        lanes = lanes + difference * difference
    return tree_sum(lanes)


@inline
def narrow_distance(a: np.ndarray, b: np.ndarray) -> float:
    """D of up to 3 features. The empty lanes add nothing, so the tree is (0 + 2) + 1."""
    difference = np.float64(a[0]) - b[0]
    total = difference * difference
    if len(b) > 2:
        difference = np.float64(a[2]) - b[2]
        total += difference * difference
    if len(b) > 1:
        difference = np.float64(a[1]) - b[1]
        total += difference * difference
    return total


@inline
def distance(a: np.ndarray, b: np.ndarray) -> float:
    """D between two contiguous float32 or float64 rows."""
    return narrow_distance(a, b) if len(b) <= 3 else wide_distance(a, b)
