"""Finds a background of noise, and tells it from the tails of clouds.

Take each point's level above the median of its region. For clouds and for evenly filled shapes,
from two dimensions on, the logarithm of the histogram of those is concave. A background adds a
shoulder to it, and begins at the knee before the shoulder.
"""

import numpy as np

from codas_gpu.model.tuning.neighbourhoods import ln
from codas_gpu.model.tuning.regions import Regions

_BIN, _N_BINS = 0.25, 48  # in levels. Two neighbouring bins are read as one.
_ERRORS = 3  # the standard errors that are taken off the depth of a knee
_LEAST_KNEE = 0.15  # as the logarithm of a ratio of counts
_OWN_KNEE = 0.5  # which a cloud has of itself in one dimension
_CONTRAST = 0.7  # the levels by which a region must lie below the background, or be part of it


def is_background(regions: Regions, levels: np.ndarray, dimension: float) -> np.ndarray:
    """Which points belong to the background, if there is one."""
    members, starts = regions.members(np.argsort(levels, kind="stable"))
    medians = levels[members[starts[:-1] + regions.sizes // 2]][regions.of_point]
    least = _LEAST_KNEE + _OWN_KNEE * max(0.0, 2 - dimension)
    is_noise = levels - medians > _knee(levels - medians, least)
    if is_noise.any():
        is_noise |= medians > np.median(levels[is_noise]) - _CONTRAST
    return is_noise


def _knee(excesses: np.ndarray, least: float) -> float:
    """Where the histogram lies furthest below a chord, if that is more than chance; else inf."""
    bins = (excesses[excesses >= -_BIN] / _BIN + 1).clip(max=_N_BINS).astype(np.int64)
    counts = np.bincount(bins, minlength=_N_BINS + 1)[:_N_BINS]
    counts = counts[:-1] + counts[1:] + 0.5  # about the excesses 0, _BIN, and so on
    left, right = np.triu_indices(len(counts), 4)
    left, right = left[(right - left) % 2 == 0], right[(right - left) % 2 == 0]
    middle, logarithms = (left + right) // 2, ln(counts)
    depths = (logarithms[left] + logarithms[right]) / 2 - logarithms[middle]
    depths -= _ERRORS * np.sqrt(1 / counts[middle] + (1 / counts[left] + 1 / counts[right]) / 4)
    return _BIN * middle[depths.argmax()] if depths.max() > least else np.inf
