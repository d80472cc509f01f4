"""Groups points that lie in many tight clusters, each smaller than a neighbourhood.

Such clusters have no density and share no edges to speak of, but the edges within them are all far
shorter than those between them.
"""

from typing import NamedTuple

import numpy as np

from codas_gpu.model.tuning.neighbourhoods import Neighbourhoods
from codas_gpu.model.tuning.regions import merged, patches

_QUANTILES = 1000  # so a thousandth of the lengths may stray into the gap
_NARROWEST, _WIDEST = 2.5, 1000  # ratios. Below a wider gap are copies that differ by rounding.
_FEWEST = 0.2  # the share of the points that must have edges on both sides of the gap


class Islands(NamedTuple):
    groups: np.ndarray  # NOISE for a point that is alone
    within: float  # the longest edge inside an island
    between: float  # and the shortest from one to another


def islands(graph: Neighbourhoods) -> Islands | None:
    """The islands, if there is a gap among the lengths of the edges."""
    n, lengths = len(graph.points), graph.lengths
    rising = np.sort(lengths, axis=None)[:: 1 + lengths.size // _QUANTILES]
    ratios = rising[1:] / rising[:-1]
    for at in np.flatnonzero((ratios > _NARROWEST) & (ratios < _WIDEST))[::-1]:
        is_short = lengths < (rising[at] + rising[at + 1]) / 2
        if np.count_nonzero(is_short[:, 0] & ~is_short[:, -1]) >= _FEWEST * n:
            inside = graph._replace(weights=is_short.astype(np.float64))
            regions = merged(
                patches(inside, np.zeros(n), lengths.ravel()),
                lambda regions: (regions.borders.cuts > 0, regions.borders.cuts),
            )
            groups = graph.without_loners(regions.of_point)
            return Islands(groups, float(rising[at]), float(rising[at + 1]))
    return None
