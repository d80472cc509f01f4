"""Groups points that lie in many tight clusters, each smaller than a neighbourhood.

Such clusters have no density to compare, but the edges within them are far shorter than those
between them.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from codas_gpu.model.tuning.neighbourhoods import NEIGHBOURS, Neighbourhoods
from codas_gpu.model.tuning.radius import Radii
from codas_gpu.model.tuning.regions import merged, patches

_QUANTILES = 1000  # so a thousandth of the lengths may stray into a gap
_NARROWEST, _WIDEST = 2.5, 1000  # gaps, as ratios. Below a wider one are copies, but for rounding.
_FEWEST = 0.2  # the share of the points that must have edges on both sides of the gap
_DIMENSION_DROP = 2.5  # from the first few ranks to all, where most neighbourhoods have a step
_SMALL = 3 * NEIGHBOURS  # the most points on the usual point's island


class Islands(NamedTuple):
    groups: np.ndarray  # NOISE for a point that is alone
    radii: Radii


def islands(graph: Neighbourhoods) -> Islands | None:
    """The islands, if the lengths of the edges show any."""
    n = len(graph.points)
    for radii in _candidates(graph):
        is_short = graph.lengths <= radii.high
        if np.count_nonzero(is_short[:, 0] & ~is_short[:, -1]) < _FEWEST * n:
            continue
        inside = graph._replace(weights=is_short.astype(np.float64))
        parts = patches(inside, np.zeros(n), graph.lengths.ravel())
        found = merged(parts, lambda each: (each.borders.cuts > 0, each.borders.cuts))
        if np.median(found.sizes[found.of_point]) <= _SMALL:
            return Islands(graph.without_loners(found.of_point), radii)
    return None


def _candidates(graph: Neighbourhoods) -> Iterator[Radii]:
    """Radii in each gap among all the lengths, and then in the usual neighbourhood's own step."""
    lengths = graph.lengths
    rising = np.sort(lengths, axis=None)[:: 1 + lengths.size // _QUANTILES]
    ratios = rising[1:] / rising[:-1]
    for at in np.flatnonzero((ratios > _NARROWEST) & (ratios < _WIDEST))[::-1]:
        within, between = rising[at : at + 2].tolist()
        yield Radii(min(1.5 * within, between / 2), within, between / 2)
    is_whole = lengths.shape[1] == NEIGHBOURS
    if is_whole and graph.dimension(ranks=3) > _DIMENSION_DROP * graph.dimension():
        point, rank = np.arange(len(lengths)), (lengths[:, 1:] / lengths[:, :-1]).argmax(axis=1)
        middle = float(np.median(np.sqrt(lengths[point, rank]) * np.sqrt(lengths[point, rank + 1])))
        yield Radii(0.8 * middle, 0.7 * middle, middle)
