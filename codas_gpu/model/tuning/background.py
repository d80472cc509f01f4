"""Finds an even background of noise, and tells it from the tails of clouds.

Both are sparse. But a tail has ever fewer points as the level rises, and a background has many at
one level. All the constants but the last two are differences of level: 1 is a factor of e.
"""

import numpy as np

from codas_gpu.model.tuning.neighbourhoods import Neighbourhoods, dimension
from codas_gpu.model.tuning.regions import Regions

_SPARSE = 1.0  # above the median of a point's region
_HALF_WINDOW = 0.35  # about the standard error of a level
_STEP = 0.85
_MARGIN = 0.95  # a point is noise from this far below the background's level
_TAIL_RATIO = 0.6  # a tail has less than this share of the points that it has one step lower
_EVIDENCE = 1.4  # between the square roots of two counts; its standard error is 0.6


def is_background(graph: Neighbourhoods, regions: Regions, levels: np.ndarray) -> np.ndarray:
    """Which points belong to the background, if there is one."""
    members, starts = regions.members(np.argsort(levels, kind="stable"))
    excess = levels - levels[members[starts[:-1] + regions.sizes // 2]][regions.of_point]
    # Within one cloud the levels spread in proportion to the dimension.
    spread = max(1.0, dimension(graph.lengths, graph.points.shape[1]) / 2)
    sparse = np.sort(levels[excess > _SPARSE * spread])
    counts, lower = _around(sparse, sparse), _around(np.sort(levels), sparse - _STEP)
    is_even = np.sqrt(counts) - np.sqrt(_TAIL_RATIO * lower) >= _EVIDENCE
    if not is_even.any():
        return np.zeros(len(levels), bool)
    return (levels > sparse[np.argmax(counts * is_even)] - _MARGIN) & (excess > _SPARSE)


def _around(rising: np.ndarray, middles: np.ndarray) -> np.ndarray:
    """How many of the sorted levels lie in a window about each of the middles."""
    low, high = np.searchsorted(rising, [middles - _HALF_WINDOW, middles + _HALF_WINDOW])
    return high - low
