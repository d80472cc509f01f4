"""Runs CODAS on the sample, and keeps the values that best reproduce its density peaks.

The micro-clusters do not depend on `min_samples` or `link`, so one run at a radius is enough to
score every pair of those from the final centres. That misses the joins made on the way, so the
best few are then run in full.
"""

from itertools import accumulate, pairwise, repeat
from math import sqrt
from operator import mul
from typing import NamedTuple

import numpy as np

from codas_gpu.backends.cpu.neighbours import Queries
from codas_gpu.core.parameters import (
    LARGEST_COUNT,
    LARGEST_VALUE,
    SMALLEST_RADIUS,
    Parameters,
    Rules,
)
from codas_gpu.core.state import State
from codas_gpu.engine.choice import open_learner
from codas_gpu.engine.learner import Learner, learn_all
from codas_gpu.errors import CapacityError
from codas_gpu.model.tuning.agreement import Jury
from codas_gpu.model.tuning.peaks import power, survey
from codas_gpu.model.tuning.sampling import sample_positions

_LINKS = np.array([round(link, 2) for link in accumulate(repeat(1.07, 34), mul, initial=0.25)])
_COUNTS = np.array([2, 3, 4, 5, 6, 8, 10, 13, 16, 20, 25, 32, 40, 50, 64, 90, 128, 180, 256])
_PROBES = 3000  # the rows that are scored
_HOLDERS, _PARTNERS = 6, 24  # the centres considered for each row, and for each centre
_TIE = 0.003
# The fewest and the most runs, and the work in multiply-adds after which the fewest suffice.
_RADII, _FINALISTS, _WORK = (9, 14), (2, 24), 4e9


class Candidate(NamedTuple):
    score: float
    rules: Rules


class Trial(NamedTuple):
    radius: float
    size: int  # the number of micro-clusters
    candidates: list[Candidate]  # best first

    @property
    def score(self) -> float:
        return self.candidates[0].score if self.candidates else 0.0


class Trials:
    """`given` has the values to hold fixed, with `min_samples` as a count within the sample.

    `whole` says that no more rows will follow, and `complete` that the sample is all of them. Only
    then will the model meet what the trials did; otherwise the values need a margin.
    """

    def __init__(self, sample: np.ndarray, given: Parameters, whole: bool, complete: bool) -> None:
        self._sample, self._given, self._whole, self._complete = sample, given, whole, complete
        self._counts = np.array([given.min_samples]) if given.min_samples else _COUNTS
        self._links = np.array([given.link]) if given.link else _LINKS
        self._landscape = survey(sample, whole)
        probes = sample_positions(len(sample), _PROBES)
        self._probes, self._queries = sample[probes], Queries(sample[probes])
        self._jury = Jury(self._landscape.groupings[:, probes])
        self._work = 0

    def best(self) -> Rules:
        radius = self._given.radius
        trials = [self._try(radius, len(self._sample))] if radius else self._search()
        candidates = [candidate for trial in trials for candidate in trial.candidates]
        candidates.sort(key=lambda candidate: -candidate.score)
        # Among equals, as when the clusters are far apart, the middle radius is the safest.
        tied = sorted(
            (each for each in candidates if each.score >= candidates[0].score - _TIE),
            key=lambda candidate: candidate.rules,
        )
        finalists, self._work = list[Candidate](), 0
        for score, rules in dict.fromkeys([tied[len(tied) // 2], *candidates]):
            if self._enough(len(finalists), _FINALISTS) or score < candidates[0].score - 0.1:
                break
            ids, ratios = self._run(rules, len(self._sample)).nearest_core(self._probes, False)
            labels = np.where(ratios < 1, ids, -1)
            finalists.append(Candidate(0.4 * score + 0.6 * self._jury.score(labels), rules))
        top = max(score for score, _ in finalists)
        return next(rules for score, rules in finalists if score >= top - _TIE)

    def _enough(self, runs: int, bounds: tuple[int, int]) -> bool:
        return runs >= bounds[self._work < _WORK]

    def _search(self) -> list[Trial]:
        """Bisect the range of radii where the scores are high and the micro-clusters change."""
        n, land = len(self._sample), self._landscape
        # More samples blur a coarse radius's gaps, but only sharpen what a fine one shows.
        high = 2 * land.far if self._complete else 2.2 * land.middle
        high *= power(max(1, int(self._counts[0]) / 8), 1 / land.dimension)
        # A centre is nearer to its samples than they are to each other, by up to √2.
        low, high = np.clip([0.7 * land.near, high], SMALLEST_RADIUS, LARGEST_VALUE).tolist()
        trials = [Trial(low, n, []), self._try(_rounded(high), n)]
        while not self._enough(len(trials) - 1, _RADII):
            top = max(trial.score for trial in trials) + 1e-9
            at = int(np.argmax([_promise(a, b, top) for a, b in pairwise(trials)]))
            radius = _rounded(sqrt(trials[at].radius * trials[at + 1].radius))
            trials.insert(at + 1, self._try(radius, max(32, n * 3 // 4)))
        return trials

    def _try(self, radius: float, limit: int) -> Trial:
        rules = Rules(radius, LARGEST_COUNT, alpha=self._given.alpha)
        try:
            state = self._run(rules, limit).state()
        except CapacityError:
            return Trial(radius, len(self._sample), [])
        scores, links = _blurred(_blurred(self._scores(state, rules)).T).T, self._links
        if not self._complete:
            scores, links = self._with_margin(scores)
        candidates = []
        for least, row in zip(self._counts.tolist(), scores, strict=True):
            good = links[row >= row.max() - _TIE / 3]
            if good[-1] >= 1 and not self._complete:  # so that later micro-clusters can join
                good = good[good >= 1]
            values = rules._replace(min_samples=least, link=float(good[len(good) // 2]))
            candidates.append(Candidate(float(row.max()), values))
        candidates.sort(key=lambda candidate: -candidate.score)
        return Trial(radius, len(state.counts), candidates[:3])

    def _scores(self, state: State, rules: Rules) -> np.ndarray:
        """The score of each count and link, were the clusters built from the final centres."""
        scores = np.zeros((len(self._counts), len(self._links)))
        kept = state.counts >= self._counts[0]
        if not kept.any():
            return scores
        centres, counts = state.centres[kept], np.append(state.counts[kept], 0)  # 0 for index -1
        near = self._queries.nearest(centres, _HOLDERS, rules.squared_radius)
        inside = np.sqrt(near.squares) < state.radii(rules)[kept][near.who]
        reaches = np.square(self._links * rules.radius)
        partners = Queries(centres).nearest(centres, _PARTNERS, reaches[-1])
        found = np.flatnonzero(partners.who >= 0)
        found = found[np.argsort(partners.squares.ravel()[found], kind="stable")]
        edges = np.column_stack([found // _PARTNERS, partners.who.ravel()[found]])
        squares = partners.squares.ravel()[found]
        for row, least in enumerate(self._counts[self._counts <= counts.max()]):
            core = counts >= least
            first = np.arange(len(inside)), core[near.who].argmax(axis=1)
            holders = np.where(core[near.who[first]] & inside[first], near.who[first], -1)
            among_core = core[edges[:, 0]] & core[edges[:, 1]]
            edges, squares = edges[among_core], squares[among_core]
            stops = np.searchsorted(squares, reaches)
            scores[row] = self._jury.sweep(holders, len(centres), edges, stops)
        return scores

    def _with_margin(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The links that are safe with more samples, and scores that allow for more joins."""
        counts, links = self._counts, self._links
        # A count of 2 or 3 has none below it to try, so it is trusted a little less.
        fewer = np.searchsorted(counts, 0.6 * counts, "right") - 1
        sparser = scores[fewer.clip(0)] * np.where(fewer < 0, 0.95, 1)[:, None]
        wider = scores[:, np.searchsorted(links, 1.25 * links).clip(max=len(links) - 1)]
        safe = links < 2.1
        if not self._whole:
            # Centres are founded a radius apart. Only averaging brings them closer, and that goes
            # on with the stream, until a link of 0.6 that suited its head joins everything.
            safe &= (links <= 0.4) | (links >= 1)
        safe |= bool(self._given.link)
        return ((scores + sparser + wider) / 3)[:, safe], links[safe]

    def _run(self, rules: Rules, limit: int) -> Learner:
        learner = open_learner("cpu", State.empty(self._sample.shape[1]), rules)
        try:
            if len(learn_all(learner, self._sample, None, limit)[0]) < len(self._sample):
                raise CapacityError
        finally:
            self._work += self._sample.size * (learner.sizes()[0] + 200)
        return learner


def _promise(a: Trial, b: Trial, top: float) -> float:
    """What a trial between two others may gain: more if they differ, far more if one is good."""
    change = max(a.size / b.size, 1) * b.radius / a.radius
    merit = 0.1 + max(a.score, b.score) / top
    return (sqrt(sqrt(change)) - 1) * merit * merit * merit * merit


def _blurred(scores: np.ndarray) -> np.ndarray:
    """Each row mixed with its neighbours, so that a plateau beats a lucky point."""
    padded = np.concatenate([scores[:1], scores, scores[-1:]])
    return (0.3 * padded[:-2] + scores + 0.3 * padded[2:]) / 1.6


def _rounded(radius: float) -> float:
    return float(f"{radius:.4g}")
