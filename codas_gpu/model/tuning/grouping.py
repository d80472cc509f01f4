"""The clusters, the count and the link that a review chooses for given micro-clusters.

docs/tuning.md describes the steps.
"""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.parameters import DEFAULT_LINK, LARGEST_COUNT, Parameters, Rules
from codas_gpu.core.state import State
from codas_gpu.engine.rebuild import offers
from codas_gpu.model.tuning.neighbourhoods import NOISE, Search, quantile
from codas_gpu.model.tuning.plain_rules import MicroClusters, agreements
from codas_gpu.model.tuning.survey import Survey

NO_EVIDENCE = -2  # the group of a micro-cluster that no row of the sample is near

_LINKS = np.array(
    [
        0.2,
        0.25,
        0.3,
        0.35,
        0.4,
        0.45,
        0.5,
        0.55,
        0.6,
        0.7,
        0.8,
        0.9,
        1.0,
        1.1,
        1.2,
        1.35,
        1.5,
        1.65,
        1.8,
        2.0,
        2.2,
        2.5,
    ]
)
_N_COUNTS = 10
_TIE = 0.03


class Grouping(NamedTuple):
    groups: np.ndarray | None  # for each micro-cluster; None if the plain rules make the clusters
    min_samples: int
    link: float


def grouping(
    found: Survey, state: State, rules: Rules, given: Parameters, growth: float, search: Search
) -> Grouping:
    """`growth` is the factor by which the counts will grow before the next review."""
    counts = state.counts
    if not len(counts):
        return Grouping(None, given.min_samples or 2, given.link or DEFAULT_LINK)
    if given.radius and not given.min_samples and 2 * np.count_nonzero(counts == 1) > counts.sum():
        # Most samples are alone at the user's radius, so the near-duplicates are what is wanted.
        return Grouping(None, 2, given.link or 1.0)

    groups, fallback = _votes(found, state.centres, rules.radius, search)
    fullest = np.argsort(-counts, kind="stable")[: found.copies.sum()]
    micro = MicroClusters(state.centres[fullest], counts[fullest], groups[fullest])
    if given.min_samples:
        options = np.array([given.min_samples])
    else:
        options = _counts(_above_noise(counts, groups, found), micro)
    links = np.array([given.link]) if given.link else _LINKS
    scores = agreements(micro, options, links * rules.radius, search)
    if given.radius and given.min_samples:
        return Grouping(None, given.min_samples, _checked_link(links, scores[0]))

    row = int(np.argmax(scores.max(axis=1) >= scores.max() - _TIE))
    good = links[scores[row] >= scores[row].max() - _TIE / 4]
    if good[-1] >= 1.5:
        good = good[good >= 1.2]
    link, least = float(good[len(good) // 2]), int(options[row])
    if not given.min_samples:
        least = min(max(least, int((least - 1) * growth) + 1), LARGEST_COUNT)
    if given.link:
        return Grouping(None, least, link)
    groups = np.where((counts >= least) & (groups == NOISE), fallback, groups)
    if given.min_samples:
        groups = np.where(counts >= least, groups, NOISE)
    return Grouping(groups, least, link)


def _votes(found: Survey, centres: np.ndarray, radius: float, search: Search):
    """Each micro-cluster's group: that of most of the sample's rows that it would hold."""
    holders = search(found.points, centres, 1, radius * radius).who[:, 0]
    groups, held = np.full(len(centres), NO_EVIDENCE), holders >= 0
    voted, winners = offers(holders[held], found.groups[held] + 1, found.copies[held])
    groups[voted] = winners - 1
    if len(empty := np.flatnonzero(groups == NO_EVIDENCE)):
        who, squares = (a[:, 0] for a in search(centres[empty], found.points, 1, np.inf))
        is_near = np.sqrt(squares) < np.maximum(found.horizons[who], radius)
        groups[empty[is_near]] = found.groups[who[is_near]]
    held &= found.groups != NOISE
    fallback = np.full(len(centres), NOISE)
    voted, winners = offers(holders[held], found.groups[held], found.copies[held])
    fallback[voted] = winners
    return groups, fallback


def _above_noise(counts: np.ndarray, groups: np.ndarray, found: Survey) -> int:
    """The least count that the micro-clusters of noise do not reach."""
    noise, unknown = counts[groups == NOISE], counts[groups == NO_EVIDENCE]
    least = 2
    if len(noise):
        least = max(least, int(noise.max()) + 1)
    if len(unknown):
        least = max(
            least,
            int(min(2 * quantile(unknown, 0.9), 3 * int(counts.sum()) / int(found.copies.sum()))),
        )
    return least


def _counts(least: int, micro: MicroClusters) -> np.ndarray:
    """Counts to try: from `least`, by factors of 1.4, while they leave a third of the mass core."""
    falling = micro.counts
    most = falling[np.searchsorted(np.cumsum(falling), falling.sum() // 3)]
    options = np.unique((least * np.cumprod([1.0] + [1.4] * _N_COUNTS) + 0.5).astype(np.int64))
    return options[: max(1, np.searchsorted(options, most, "right"))]


def _checked_link(links: np.ndarray, scores: np.ndarray) -> float:
    """The paper's link, unless it joins clusters that a shorter one shows to be plainly apart."""
    usual = int(np.searchsorted(links, DEFAULT_LINK))
    best = scores[: usual + 1].max()
    if best < max(2 * scores[usual], 0.3):
        return DEFAULT_LINK
    good = links[: usual + 1][scores[: usual + 1] >= best - _TIE / 4]
    return float(good[len(good) // 2])
