"""Scores at arrival: distances to the landmarks, a copy of the well-established centres.

The copy is renewed at moments that depend on the samples alone, so a row's score does not depend
on where the calls begin and end. Until a score is wanted, learning pays only for the copying.
"""

from typing import NamedTuple

import numpy as np

from codas_gpu.backends.contract import Samples
from codas_gpu.backends.memory import to_host
from codas_gpu.core.disjoint_set import root
from codas_gpu.core.parameters import LARGEST_COUNT, SMALLEST_RADIUS, Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import State
from codas_gpu.engine.learner import Learner
from codas_gpu.model.history.ledger import NONE, Ledger
from codas_gpu.model.input import Batch, blank_rows, scaled
from codas_gpu.runtime.jit import kernel

# The micro-clusters of highest standing that have this share of all standing are landmarks. So are
# those with at least half the standing of the last of them, so that equals are treated alike.
_COVERED = 0.9
# A cluster with this share of all standing has landmarks, however thinly it is spread: its members
# with at least a quarter of the standing of its best.
_CLUSTER_SHARE = 0.01

# Between renewals the total count grows by a quarter. A renewal costs about as much as a thousand
# samples, so a young stream goes on for this many samples, or until its count has grown fivefold.
_SHORTEST_INTERVAL = 4096
# Up to this many values, copying all centres is quicker than choosing the landmarks among them.
_MOST_UNSIFTED_VALUES = 2**16


class Standings(NamedTuple):
    """How well established each micro-cluster is, and the slot of its cluster."""

    values: np.ndarray
    slots: np.ndarray

    @classmethod
    def of(cls, ledger: Ledger, n_micro: int) -> "Standings":
        standings = cls(np.empty(n_micro), np.empty(n_micro, np.int64))
        _rate(ledger, *standings)
        return standings

    def established(self) -> np.ndarray:
        """The micro-clusters whose centres are landmarks."""
        is_landmark, clusters = (
            np.empty(len(self.values), np.bool_),
            np.zeros((2, len(self.slots) + 1)),
        )
        if len(is_landmark):
            _choose(*self, np.sort(self.values), *clusters, is_landmark)
        return is_landmark.nonzero()[0]


@kernel
def _choose(
    values: np.ndarray,
    slots: np.ndarray,
    rising: np.ndarray,
    totals: np.ndarray,
    best: np.ndarray,
    is_landmark: np.ndarray,
) -> None:
    """`rising` has the values in order. `totals` and `best` are zeros, for each slot and NONE."""
    total = covered = 0.0
    for at in range(len(rising) - 1, -1, -1):
        total += rising[at]
    last = len(rising)
    while last and covered < _COVERED * total:
        last -= 1
        covered += rising[last]
    for i in range(len(values)):
        totals[slots[i]] += values[i]
        best[slots[i]] = max(best[slots[i]], values[i])
    for i in range(len(values)):
        matters = (slots[i] != NONE) & (totals[slots[i]] >= _CLUSTER_SHARE * total)
        is_high = values[i] >= rising[last] / 2
        is_landmark[i] = is_high | (matters & (values[i] >= best[slots[i]] / 4))


@kernel
def _rate(ledger: Ledger, values: np.ndarray, slots: np.ndarray) -> None:
    """A micro-cluster's standing grows with its count, and more with how long it has been in use.

    That span is measured from its mean row to the nearer of its first and last, so a burst stays a
    burst even if a stray row comes long before or after it.
    """
    for i in range(len(values)):
        micro = ledger.micro[i]
        middle = micro.row_sum / micro.size
        span = 1 + max(min(middle - micro.first_row, micro.last_row - middle), 0.0)
        values[i] = micro.size * (span * span)
        slots[i] = NONE if micro.slot == NONE else root(ledger.parents, micro.slot)


class Landmarks:
    """One set of landmarks. They stay in the backend's memory until they are searched or saved."""

    def __init__(
        self, centres: Samples, radius: float, scaling: Scaling, unsifted: Standings | None = None
    ) -> None:
        """With `unsifted`, the `centres` are those of all micro-clusters."""
        self._held, self.radius, self._scaling = (centres, unsifted), radius, scaling
        self._searcher: Learner | None = None

    def renewed(self, ledger: Ledger, learner: Learner, scaling: Scaling) -> "Landmarks":
        (n_micro, n_clusters), radius = learner.sizes(), learner.rules.radius
        centres, standings = self._held[0], Standings.of(ledger, n_micro)
        if not n_micro or (radius == SMALLEST_RADIUS and not n_clusters):  # it is yet to be tuned
            return Landmarks(np.empty((0, centres.shape[1])), radius, scaling)
        if n_micro * centres.shape[1] <= _MOST_UNSIFTED_VALUES:
            return Landmarks(learner.chosen_centres(np.arange(n_micro)), radius, scaling, standings)
        return Landmarks(learner.chosen_centres(standings.established()), radius, scaling)

    @property
    def centres(self) -> np.ndarray:
        """Threads that save the model may ask for them at once."""
        held, unsifted = self._held
        centres = to_host(held, None if unsifted is None else unsifted.established())
        self._held = centres, None
        return centres

    def scores(self, batch: Batch, learner: Learner) -> np.ndarray:
        """Minus each row's distance to the nearest one, in radii. `learner` says which backend."""
        scores = np.zeros(batch.n_rows)
        if not (batch.n_rows and len(self.centres)):
            return scores
        self._searcher = searcher = self._searcher or self._opened(learner)
        for start, page in batch.pages(searcher.batch_rows, self._scaling):
            _, ratios = searcher.nearest_core(scaled(page, self._scaling), anywhere=True)
            ratios[blank_rows(page, self._scaling)] = np.inf
            scores[start : start + len(page)] = -np.sqrt(ratios)
        return scores

    def release(self) -> None:
        self._searcher = None

    def _opened(self, learner: Learner) -> Learner:
        count, rules = len(self.centres), Rules(self.radius, LARGEST_COUNT)
        ones, spreads = np.ones(count, np.int64), np.full(count, rules.squared_radius)
        one_cluster = State.empty(1).membership._replace(ids=ones - 1, next_id=1)
        return learner.restarted(State(self.centres, ones, spreads, one_cluster, count), rules)


def renewal_interval(total_count: int) -> int:
    """The number of samples from one renewal to the next, unless a revision comes first."""
    return max(total_count // 4, min(4 * total_count, _SHORTEST_INTERVAL), 1)
