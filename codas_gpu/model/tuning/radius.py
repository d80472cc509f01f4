"""The radius at which micro-clusters cover a sample's groups and still keep them apart."""

from typing import NamedTuple

import numpy as np

from codas_gpu.model.tuning.neighbourhoods import NOISE, Neighbourhoods, ln, unrelated_distance

_CANDIDATES = np.cumprod([1.0] + [0.97] * 79)  # as shares of the largest
# A centre that absorbs unrelated rows moves towards their mean, which lies 0.71 of their distance
# from each of them. With a larger radius it then takes them all, and becomes a hub.
_BELOW_HUB = 0.68
_LEAST_OVERREACH = 1.15  # the largest radius is at least this many times the usual neighbourhood
_MISLABELLED = 0.5  # the chance that a row is mislabelled if another group is within reach
_TIE, _GOOD_ENOUGH = 0.0005, 0.01  # shares of the rows
# A stream keeps a radius whose ball is up to about these shares too large, or needlessly small.
_SLACK, _WASTE = 0.2, 0.7
_FILL = 4  # the usual ball should hold this many times a given `min_samples`


class Radii(NamedTuple):
    best: float
    low: float  # any from here
    high: float  # to here is nearly as good


def radii_for(
    graph: Neighbourhoods,
    thinned: tuple[Neighbourhoods, int],
    groups: np.ndarray,
    dimension: float,
    least: float,
) -> Radii:
    """The largest radius that loses about the fewest rows, uncovered or mixed with another group.

    The `thinned` graph shows how far the radius can go where the groups are far apart. A ball must
    hold several times `least` rows.
    """
    # Centres lie up to a radius from their rows, which matters less the more dimensions there are.
    overreach, (wide, step) = 1 + 1 / dimension, thinned
    below_hub = _BELOW_HUB * unrelated_distance(graph.points, groups)
    largest = float(np.median(wide.lengths[:, -1])) * max(overreach, _LEAST_OVERREACH)
    radii = min(largest, below_hub) * _CANDIDATES

    # A new row is as far from the sample as a row without copies is from the others.
    gaps = np.sort(graph.lengths[(graph.copies == 1) & (groups != NOISE), 0])
    uncovered = len(gaps) - np.searchsorted(gaps, radii / overreach)
    reaches = radii * overreach
    mixed = np.maximum(_mixed(graph, groups, reaches), _mixed(wide, groups[::step], reaches))
    losses = uncovered / graph.copies.sum() + _MISLABELLED * mixed
    best = float(radii[np.argmax(losses <= losses.min() + _TIE)])
    if least and (needed := min(_holding(graph, dimension, _FILL * least), below_hub)) > best:
        return Radii(needed, needed * (1 - _SLACK / dimension), needed * (1 + _SLACK / dimension))
    good = radii[losses <= losses.min() + _GOOD_ENOUGH].tolist()
    low = max(good[-1], best * (1 - _WASTE / dimension))
    return Radii(best, low, good[0] * (1 + _SLACK / dimension))


def _mixed(graph: Neighbourhoods, groups: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """For each radius, the share of the rows that have a neighbour of another group within it."""
    foreign = np.where(groups[graph.who] != groups[:, None], graph.lengths, np.inf).min(axis=1)
    near = np.flatnonzero(foreign < radii[0])
    near = near[np.argsort(foreign[near], kind="stable")]
    rows = np.append(0, np.cumsum(graph.copies[near]))[np.searchsorted(foreign[near], radii)]
    return rows / graph.copies.sum()


def _holding(graph: Neighbourhoods, dimension: float, rows: float) -> float:
    """The radius of the usual ball that holds so many rows."""
    held = np.median(graph.copies) * graph.who.shape[1]
    factors = np.concatenate([_CANDIDATES[:0:-1], 1 / (_CANDIDATES * _CANDIDATES)])
    at = np.searchsorted(dimension * ln(factors[:-1]), ln(rows / held))
    return float(np.median(graph.lengths[:, -1]) * factors[at])
