"""How near CODAS's own rules, with a count and a link, come to the groups of a survey."""

import numpy as np

from codas_gpu.core.disjoint_set import root, unite
from codas_gpu.core.state import State
from codas_gpu.model.tuning.neighbourhoods import NOISE, Search
from codas_gpu.model.tuning.survey import Survey
from codas_gpu.runtime.jit import kernel, routine

_PARTNERS = 10  # the nearest centres through which each may join a cluster
_MOST_SCORED = 2000  # points
_CENTRES_A_POINT = 2  # the most micro-clusters that are considered
_DRIFT = 1.2  # a stream's link may act as one that is this many times as long
_CAUTION = 0.7  # the share of the loss from that which is counted


class Agreement:
    """Scores counts and links, from 0 to 1, by the labels that they would give the survey's points.

    The score is the harmonic mean of the B-cubed precision and recall. Noise is one group, and a
    point of another group that is left as noise is lost.
    """

    def __init__(
        self, found: Survey, holders: np.ndarray, state: State, radius: float, search: Search
    ) -> None:
        """`holders` has each point's nearest few centres within the radius, and then -1."""
        chosen = np.argsort(found.groups[:_MOST_SCORED], kind="stable")
        self._groups, self._copies = found.groups[chosen], found.copies[chosen]
        # In a long stream the rest hold too little to matter, and would take long to search.
        fullest = np.argsort(-state.counts, kind="stable")[: _CENTRES_A_POINT * len(found.points)]
        ranks = np.full(len(state.counts) + 1, len(fullest))  # the last is that of the holder -1
        ranks[fullest] = np.arange(len(fullest))
        self._holders, self._fullest = ranks[holders[chosen]], fullest
        self._state, self._radius, self._search = state, radius, search

    def at_once(self, counts: np.ndarray, links: np.ndarray) -> np.ndarray:
        """For each of the ascending counts and links, the score of a rebuild."""
        sizes = self._state.counts[self._fullest]
        core = self._fullest[sizes >= counts[0]]
        squares = np.square(links * self._radius)
        edges, stops = _joins(self._state.centres[core], squares, self._search)
        scores, work = np.zeros((len(counts), len(links))), np.zeros((2, len(core) + 1))
        everyone = np.arange(len(self._holders))
        for least, row in zip(counts, scores, strict=True):
            n_core = np.count_nonzero(sizes >= least)
            first = self._holders[everyone, (self._holders < n_core).argmax(axis=1)].clip(0, n_core)
            parents = np.arange(n_core + 1)
            _sweep(self._groups, self._copies, first, edges, stops, parents, work, row)
        return scores

    def with_drift(self, counts: np.ndarray, links: np.ndarray) -> np.ndarray:
        """The scores of a stream, in which centres also join those that they pass on their way."""
        every = np.unique(np.concatenate([links, _DRIFT * links]))
        scores = self.at_once(counts, every)
        own, longer = (scores[:, np.searchsorted(every, some)] for some in (links, _DRIFT * links))
        return own - _CAUTION * (own - longer).clip(0)


def _joins(
    centres: np.ndarray, squares: np.ndarray, search: Search
) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of near centres, and how many of the leading ones lie within each squared reach."""
    if len(centres) < 2:
        return np.empty((0, 2), np.int64), np.zeros(len(squares), np.int64)
    who, D = search(centres, centres, min(_PARTNERS + 1, len(centres)), squares[-1])
    i, rank = np.nonzero(who >= 0)
    steps = np.searchsorted(squares, D[i, rank], "right").astype(np.uint8)
    edges = np.column_stack([i, who[i, rank]])[np.argsort(steps, kind="stable")]
    return edges, np.cumsum(np.bincount(steps, minlength=len(squares)))


@kernel
def _sweep(
    groups: np.ndarray,
    copies: np.ndarray,
    holders: np.ndarray,
    edges: np.ndarray,
    stops: np.ndarray,
    parents: np.ndarray,
    work: np.ndarray,
    scores: np.ndarray,
) -> None:
    """The score at each reach. The last of `parents` is the noise, and those before it are core."""
    at, score = 0, 0.0
    for step in range(len(stops)):
        changed = step == 0
        while at < stops[step]:
            i, j = edges[at, 0], edges[at, 1]
            if max(i, j) < len(parents) - 1 and root(parents, i) != root(parents, j):
                unite(parents, i, j)
                changed = True
            at += 1
        if changed:
            score = _agreement(groups, copies, holders, parents, work[0], work[1])
        scores[step] = score


@routine
def _agreement(
    groups: np.ndarray,
    copies: np.ndarray,
    holders: np.ndarray,
    parents: np.ndarray,
    totals: np.ndarray,
    cells: np.ndarray,
) -> float:
    """The points are sorted by group. `cells` is all 0, and is left so."""
    for i in range(len(parents)):
        parents[i], totals[i] = parents[parents[i]], 0  # a parent comes before its child
    for point in range(len(groups)):
        totals[parents[holders[point]]] += copies[point]
    precision = recall = mass = 0.0
    start = 0
    while start < len(groups):
        stop, in_group = start, 0.0
        while stop < len(groups) and groups[stop] == groups[start]:
            cells[parents[holders[stop]]] += copies[stop]
            in_group += copies[stop]
            stop += 1
        for point in range(start, stop):
            cluster = parents[holders[point]]
            shared, cells[cluster] = cells[cluster], 0
            if cluster < len(parents) - 1 or groups[start] == NOISE:
                precision += shared * shared / totals[cluster]
                recall += shared * shared / in_group
        start, mass = stop, mass + in_group
    return 2 * precision * recall / ((precision + recall) * mass) if precision else 0.0
