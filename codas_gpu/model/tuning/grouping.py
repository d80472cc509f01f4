"""The clusters, the count and the link that a review chooses for given micro-clusters.

docs/tuning.md describes the steps.
"""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.parameters import DEFAULT_LINK, LARGEST_COUNT, Parameters, Rules
from codas_gpu.core.state import State
from codas_gpu.engine.rebuild import offers
from codas_gpu.model.tuning.neighbourhoods import NOISE, Search, quantile
from codas_gpu.model.tuning.plain_rules import Agreement
from codas_gpu.model.tuning.survey import Survey

NO_EVIDENCE = -2  # the group of a micro-cluster that no row of the sample is near

_LINKS = np.r_[20:60:5, 60:130:10, 135, 150, 165, 180, 200, 220, 250] / 100
_COUNT_FACTORS = np.cumprod([1.0] + [1.4] * 10)
_HOLDERS = 4  # the nearest centres that may cover a row
_TIE = 0.015  # between agreements
_NOISE_BELOW = 0.95  # the share of the noise's micro-clusters that the count must exceed
_PLAINLY_BETTER, _FAIR = (
    2,
    0.3,
)  # how many times better, and how good, a link must be to replace 1.5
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
    agreement = Agreement(found, holders, state, rules.radius, search)
    if given.radius and given.min_samples:
        return Grouping(None, given.min_samples, _checked_link(agreement, given.min_samples))

    groups = _votes(found, holders[:, 0], state.centres, rules.radius, search)
    options = np.array([given.min_samples]) if given.min_samples else _counts(counts, groups, found)
    links = np.array([given.link]) if given.link else _LINKS
    scores = agreement.with_drift(options, links)
    # The lowest good count lets a new cluster appear soonest.
    row = int(np.argmax(scores.max(axis=1) >= scores.max() - _TIE))
    link = _best_link(links, scores[row])
    least = given.min_samples or min(int((options[row] - 1) * growth) + 1, LARGEST_COUNT)
    if given.link:
        return Grouping(None, least, link)

    is_full = counts >= least
    if (is_full & (groups == NOISE)).any():  # these must be core, so they join a group if they can
        in_groups = np.where(found.groups == NOISE, -1, holders.T).T
        nearby = _majorities(found, in_groups, np.full(len(counts), NOISE))
        groups = np.where(is_full & (groups == NOISE), nearby, groups)
    return Grouping(np.where(is_full, groups, NOISE) if given.min_samples else groups, least, link)


def _votes(
    found: Survey, holders: np.ndarray, centres: np.ndarray, radius: float, search: Search
) -> np.ndarray:
    """Each micro-cluster's group: that of most of the rows it holds, or else of a row nearby."""
    groups = _majorities(found, holders[:, None], np.full(len(centres), NO_EVIDENCE))
    if len(empty := np.flatnonzero(groups == NO_EVIDENCE)):
        farthest = max(float(found.horizons.max()), radius)
        who, squares = (
            a[:, 0] for a in search(centres[empty], found.points, 1, farthest * farthest)
        )
        is_near = (who >= 0) & (np.sqrt(squares) < np.maximum(found.horizons[who], radius))
        groups[empty[is_near]] = found.groups[who[is_near]]
    return groups


def _majorities(found: Survey, holders: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`groups`, with the commonest group of its points for each micro-cluster among `holders`."""
    point, rank = np.nonzero(holders >= 0)
    voted, winners = offers(holders[point, rank], found.groups[point] + 1, found.copies[point])
    groups[voted] = winners - 1
    return groups


def _counts(counts: np.ndarray, groups: np.ndarray, found: Survey) -> np.ndarray:
    """The counts worth trying: above those of noise, and leaving a third of the samples core."""
    noise, unseen = counts[groups == NOISE], counts[groups == NO_EVIDENCE]
    least, mass = 2.0, int(counts.sum())
    if len(noise):
        least = max(least, quantile(noise, _NOISE_BELOW) + 1)
    if len(unseen):  # noise too thin for the sample, unless the sample should have had three rows
        least = max(least, min(2 * quantile(unseen, _NOISE_BELOW), 3 * mass / found.copies.sum()))
    falling = np.sort(counts)[::-1]
    most = falling[np.searchsorted(np.cumsum(falling), mass // 3)]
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
