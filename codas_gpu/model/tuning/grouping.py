"""The clusters, the count and the link that a review chooses for given micro-clusters.

docs/tuning.md describes the steps.
"""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.parameters import DEFAULT_LINK, LARGEST_COUNT, Parameters, Rules
from codas_gpu.core.state import State
from codas_gpu.engine.rebuild import offers
from codas_gpu.model.tuning.neighbourhoods import NOISE, Neighbourhoods, Search, quantile
from codas_gpu.model.tuning.plain_rules import Agreement
from codas_gpu.model.tuning.survey import Survey
from codas_gpu.model.tuning.valleys import valleys

NO_EVIDENCE = -2  # the group of a micro-cluster that no row of the sample is near

_LINKS = np.r_[20:60:5, 60:130:10, 135, 150, 165, 180, 200, 220, 250] / 100
_COUNT_FACTORS = np.cumprod([1.0] + [1.4] * 10)
_HOLDERS = 4  # the nearest centres that may cover a row
_LONG_STREAM = 3  # times the sample: from here on, the counts know much more than it does
_WORTH = 2  # the independent rows that one is then worth, at the least
_MOST_CORRECTION = 4  # the factor by which they may change a row's weight
_MOST_NOISE = 0.95  # a quantile of the counts of noise
_TIE = 0.015  # between scores
_PLAINLY_BETTER, _FAIR = 2, 0.3  # to replace 1.5, a link must score so many times more, and so much
_NEAR_DUPLICATE_LINK = 1.0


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
        # Most samples are alone at the user's radius, so what it can show is near-duplicates.
        return Grouping(None, 2, given.link or _NEAR_DUPLICATE_LINK)

    holders = search(found.points, state.centres, _HOLDERS, rules.squared_radius).who
    if given.radius and given.min_samples:
        agreement = Agreement(found, holders, state, rules.radius, search)
        return Grouping(None, given.min_samples, _checked_link(agreement, given.min_samples))

    if found.graph and counts.sum() >= _LONG_STREAM * found.copies.sum():
        found = found._replace(groups=_regrouped(found.graph, holders[:, 0], counts, search))
    groups = _votes(found, holders[:, 0], state.centres, rules.radius, search)
    # A micro-cluster of noise that is full must be core, so it joins a group if it touches one.
    touching = (found.groups != NOISE)[:, None] & (groups[holders] == NOISE)
    if_full = _majorities(found, np.where(touching, holders, -1), groups.copy())

    options = np.array([given.min_samples])
    if not given.min_samples:
        options = _counts_from(_above_noise(counts, groups, if_full, found), counts)
    links = np.array([given.link]) if given.link else _LINKS
    scores = Agreement(found, holders, state, rules.radius, search).with_drift(options, links)
    row = int(np.argmax(scores.max(axis=1) >= scores.max() - _TIE))  # so new clusters show soonest
    least = given.min_samples or min(int(options[row] * growth), LARGEST_COUNT)
    groups = np.where(counts >= least, if_full, NOISE if given.min_samples else groups)
    return Grouping(None if given.link else groups, least, _best_link(links, scores[row]))


def best_score(
    found: Survey, state: State, radius: float, count: int | None, link: float, search: Search
) -> float:
    """How near the plain rules come to the survey's groups, with this `count` or the best one."""
    holders = search(found.points, state.centres, _HOLDERS, radius * radius).who
    options = np.array([count]) if count else _counts_from(2, state.counts)
    agreement = Agreement(found, holders, state, radius, search)
    return float(agreement.with_drift(options, np.array([link])).max())


def _regrouped(
    graph: Neighbourhoods, holders: np.ndarray, counts: np.ndarray, search: Search
) -> np.ndarray:
    """The points' groups, once the counts have corrected the luck of the sample.

    Where the sample has too few rows for a micro-cluster's count, each of them weighs more. That
    fills the valleys that chance made. A point's own row is no luck, hence the 1.
    """
    held = np.bincount(holders + 1, graph.copies, len(counts) + 1)[holders + 1]
    due = counts[holders] * (graph.copies.sum() / counts.sum()) + 1
    factors = np.where(holders < 0, 1, due / held).clip(1 / _MOST_CORRECTION, _MOST_CORRECTION)
    return valleys(graph._replace(copies=graph.copies * factors), search, _WORTH)


def _votes(
    found: Survey, holders: np.ndarray, centres: np.ndarray, radius: float, search: Search
) -> np.ndarray:
    """Each micro-cluster's group: that of most of the rows it holds, or else of a row nearby."""
    groups = _majorities(found, holders[:, None], np.full(len(centres), NO_EVIDENCE))
    if len(empty := np.flatnonzero(groups == NO_EVIDENCE)):
        horizons = found.graph.lengths[:, -1] if found.graph else np.zeros(len(found.points))
        farthest = max(float(horizons.max()), radius)
        who, squares = (
            a[:, 0] for a in search(centres[empty], found.points, 1, farthest * farthest)
        )
        is_near = (who >= 0) & (np.sqrt(squares) < np.maximum(horizons[who], radius))
        groups[empty[is_near]] = found.groups[who[is_near]]
    return groups


def _majorities(found: Survey, holders: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`groups`, with the commonest group of its points for each micro-cluster among `holders`."""
    point, rank = np.nonzero(holders >= 0)
    voted, winners = offers(holders[point, rank], found.groups[point] + 1, found.copies[point])
    groups[voted] = winners - 1
    return groups


def _above_noise(
    counts: np.ndarray, groups: np.ndarray, if_full: np.ndarray, found: Survey
) -> float:
    """A count that noise does not reach, at least where it would then be a cluster of its own."""
    noise, unseen, least = counts[groups == NOISE], counts[groups == NO_EVIDENCE], 2.0
    if found.has_islands:
        return least
    if len(noise):
        most, alone = quantile(noise, _MOST_NOISE), counts[if_full == NOISE].max(initial=0)
        least = float(np.clip(alone, most, 2 * most)) + 1
    if len(unseen):  # noise too thin for the sample to show, unless it should have had three rows
        three_rows = 3 * int(counts.sum()) / int(found.copies.sum())
        least = max(least, min(2 * quantile(unseen, _MOST_NOISE), three_rows))
    return least


def _counts_from(least: float, counts: np.ndarray) -> np.ndarray:
    """The counts worth trying: from `least`, for as long as a third of the samples stay core."""
    falling = np.sort(counts)[::-1]
    most = falling[np.searchsorted(np.cumsum(falling), counts.sum() // 3)]
    options = np.unique((least * _COUNT_FACTORS + 0.5).clip(max=LARGEST_COUNT).astype(np.int64))
    return options[: max(1, int(np.searchsorted(options, most, "right")))]


def _best_link(links: np.ndarray, scores: np.ndarray) -> float:
    """The middle one of the best links, or of those that are long enough to join neighbours."""
    good = links[scores >= scores.max() - _TIE / 4]
    if good[-1] >= DEFAULT_LINK:  # centres are founded at least a radius apart
        good = good[good > 1]
    return float(good[len(good) // 2])


def _checked_link(agreement: Agreement, min_samples: int) -> float:
    """The paper's link, unless it joins clusters that a shorter one shows to be plainly apart."""
    links = _LINKS[_LINKS <= DEFAULT_LINK]
    scores = agreement.at_once(np.array([min_samples]), links)[0]
    is_plain = scores.max() >= max(_PLAINLY_BETTER * scores[-1], _FAIR)
    return _best_link(links, scores) if is_plain else DEFAULT_LINK
