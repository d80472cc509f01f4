"""The radius at which micro-clusters cover a sample's groups and still keep them apart."""

from typing import NamedTuple

import numpy as np

from codas_gpu.model.tuning.neighbourhoods import NOISE, Neighbourhoods, ln, unrelated_distance

_CANDIDATES = np.cumprod([1.0] + [0.97] * 63)  # as shares of the largest
# A centre that absorbs unrelated rows moves towards their mean, which lies 0.71 of their distance
# from each of them. With a larger radius it then takes them all, and becomes a hub.
_BELOW_HUB = 0.68
_LEAST_MARGIN = 0.15  # by which the largest radius exceeds the usual neighbourhood
_MIXED = 0.5  # the chance that a row is mislabelled if another group is within the radius
_TIE, _GOOD_ENOUGH = 0.002, 0.01  # shares of the rows
_FILL = 4  # the usual ball should hold this many times a given `min_samples`


class Radii(NamedTuple):
    best: float
    low: float  # any from here
    high: float  # to here is nearly as good


def radii_for(graph: Neighbourhoods, groups: np.ndarray, dimension: float, least: float) -> Radii:
    """The largest radius that loses about the fewest rows, uncovered or mixed with another group."""
    usual = float(np.median(graph.lengths[:, -1]))
    below_hub = _BELOW_HUB * unrelated_distance(graph.points, groups)
    # Beyond a neighbourhood the graph cannot show what a radius would mix.
    radii = min(usual * (1 + max(1 / dimension, _LEAST_MARGIN)), below_hub) * _CANDIDATES

    # A new row is as far from the sample as a row without copies is from the others, and it is
    # somewhat further from the nearest centre.
    gaps = np.sort(graph.lengths[(graph.copies == 1) & (groups != NOISE), 0])
    uncovered = len(gaps) - np.searchsorted(gaps, radii / (1 + 1 / dimension))
    foreign = np.where(groups[graph.who] != groups[:, None], graph.lengths, np.inf).min(axis=1)
    order = np.argsort(foreign, kind="stable")
    mixed = np.append(0, np.cumsum(graph.copies[order]))[np.searchsorted(foreign[order], radii)]
    losses = (uncovered + _MIXED * mixed) / graph.copies.sum()
    best = float(radii[np.argmax(losses <= losses.min() + _TIE)])
    good = radii[losses <= losses.min() + _GOOD_ENOUGH].tolist()
    low, high = max(good[-1], best * (1 - 0.5 / dimension)), good[0] * (1 + 0.2 / dimension)

    if least:
        held = np.median(graph.copies) * graph.who.shape[1]  # by a ball of the usual radius
        sizes = np.concatenate([_CANDIDATES[:0:-1], 1 / _CANDIDATES**2])
        at = np.searchsorted(dimension * ln(sizes[:-1]), ln(_FILL * least / held))
        needed = min(usual * float(sizes[at]), below_hub)
        if needed > best:
            return Radii(needed, needed * (1 - 0.2 / dimension), needed * (1 + 0.2 / dimension))
    return Radii(best, low, high)
