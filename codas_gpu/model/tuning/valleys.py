"""Groups points of low intrinsic dimension, such as coordinates, by the valleys in their density.

A point's *level* is minus the logarithm of its density, so a valley is high. Regions merge unless
the valley between them is deeper than a bar. Chance alone makes deep valleys along rings and
threads, deeper than those between clouds that touch, so no one bar suits both. Low ones are tried
first, and stand if the regions that they leave prove to be clouds.
"""

from functools import partial

import numpy as np

from codas_gpu.model.tuning.background import is_background
from codas_gpu.model.tuning.clouds import are_clouds
from codas_gpu.model.tuning.neighbourhoods import NOISE, Neighbourhoods, Search, ln
from codas_gpu.model.tuning.regions import Regions, merged, patches
from codas_gpu.runtime.jit import kernel

# Depths and bars are differences of level: 1 is a factor of e in density.
_CLOUD_BARS = 0.25, 0.31, 0.37
# Otherwise the bar is _BAR + _THREAD_BAR / dimension, as each dimension offers ways round a dip.
_BAR, _THREAD_BAR = 0.29, 0.75
_FEWEST_THINNED = 72  # points from which to read that dimension
# The bar falls, to a share of _EVEN, where the spacing varies less than _RANDOM (by chance, 0.69).
_RANDOM, _EVEN = 0.5, 0.6
# If a bar _CLUMPY times as high leaves _CLUMPS times fewer regions, the others were mere clumps.
_CLUMPY, _CLUMPS = 2.5, 5

_DEEPER_SIDE = 0.4  # the weight that the deeper of its two sides has in a valley's depth
_STEP = 1.5  # and again up to this, at a neck, as where a sparse shape comes near a dense one
_USUAL_CUT = 30  # a valley with a greater cut is less likely to be chance, by the fourth root
_NECK = 0.15  # the depth added for each factor of e by which a cut is less than the regions' widths
_LONG, _LONG_BAR = 20, 0.05  # and taken off for each by which they are longer than so many widths
_PATCH_WIDTH, _PATCH_WEIGHT = 1 / 20, 60  # the least width: a share of the inner weight, up to this
_THINNEST = 10  # the least width by which a length is reckoned


def valleys(graph: Neighbourhoods, search: Search, worth: float = 1) -> np.ndarray:
    """Each point's group, or NOISE for one of a background. `worth` is as for `are_clouds`."""
    levels = _levels(graph)
    densest_first = np.argsort(levels, kind="stable")
    heights = np.maximum(levels[:, None], levels[graph.who]).ravel()
    judge = partial(_is_shallow, levels, densest_first)
    stages = [patches(graph, np.zeros(len(levels)), heights)]
    for bar in _CLOUD_BARS:
        stages.append(merged(stages[-1], partial(judge, bar)))
    regions = next((stage for stage in stages[:0:-1] if are_clouds(graph, stage, worth)), None)
    if regions is None:
        bar = _bar_for_shapes(graph, search)
        regions = merged(stages[-1], partial(judge, bar))
        coarser = merged(regions, partial(judge, _CLUMPY * bar))
        has_several = 3 * coarser.sizes.max() < 2 * len(levels)
        if has_several and len(regions.sizes) >= _CLUMPS * len(coarser.sizes):
            regions = coarser
    return np.where(is_background(regions, levels, graph.dimension()), NOISE, regions.of_point)


def _levels(graph: Neighbourhoods) -> np.ndarray:
    """Each point's level, from the volume and the mass of its neighbourhood. The usual one is 0."""
    spans = np.cumsum(graph.lengths, axis=1)[:, -1]  # in order, which `sum` may not be
    masses = graph.copies + np.cumsum(graph.copies[graph.who], axis=1)[:, -1]
    volumes = graph.dimension() * ln(spans / np.median(spans))
    return volumes - ln(masses / np.median(masses))


def _bar_for_shapes(graph: Neighbourhoods, search: Search) -> float:
    """About the deepest valley that chance makes."""
    # On the scale of a hundred points, rings and threads have a dimension of about 1.
    bar = _BAR + _THREAD_BAR / graph.thinned(_FEWEST_THINNED, search)[0].dimension()
    # Points that fall at random have their second neighbour at twice the volume of their first.
    ratio = float(np.median(graph.lengths[:, :2][:, -1] / graph.lengths[:, 0]))
    return bar * float(np.clip(graph.dimension() * ln(ratio) / _RANDOM, _EVEN, 1))


def _is_shallow(
    levels: np.ndarray, densest_first: np.ndarray, bar: float, regions: Regions
) -> tuple[np.ndarray, np.ndarray]:
    """Which valleys are below the bar. The shallow and the dense go first, as in a flood."""
    a, b, cuts, heights, _ = regions.borders
    members, starts = regions.members(densest_first)
    levels = levels[members]
    sums, depths = np.append(0, np.cumsum(levels)), np.empty((2, len(cuts)))
    for side, out in zip((a, b), depths, strict=True):
        _depths(levels, sums, starts, side, heights, out)
    widths = np.maximum(regions.widths, _PATCH_WIDTH * regions.inner.clip(max=_PATCH_WEIGHT))
    narrowness = np.minimum(widths[a], widths[b]).clip(2.0**-20) / cuts
    lengths = regions.sizes / widths.clip(_THINNEST)
    lesser, step = depths.min(axis=0), np.abs(depths[0] - depths[1])
    depth = (lesser + _DEEPER_SIDE * np.minimum(step, lesser)) * np.sqrt(np.sqrt(cuts / _USUAL_CUT))
    depth += _NECK * ln(narrowness) + _DEEPER_SIDE * step.clip(max=_STEP) * (narrowness > 2)
    depth -= _LONG_BAR * ln((lengths[a] + lengths[b]) / _LONG).clip(0)
    return depth < bar, -depth - heights


@kernel
def _depths(
    levels: np.ndarray,
    sums: np.ndarray,
    starts: np.ndarray,
    regions: np.ndarray,
    heights: np.ndarray,
    depths: np.ndarray,
) -> None:
    """How far each pass is above the mean level of those points of its region that lie below it."""
    for at in range(len(regions)):
        first = starts[regions[at]]
        low, high = first + 1, starts[regions[at] + 1]
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if levels[middle] <= heights[at] else (low, middle)
        depths[at] = heights[at] - (sums[low] - sums[first]) / (low - first)
