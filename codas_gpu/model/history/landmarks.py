"""Scores at arrival: distances to a copy of the well-established micro-clusters.

The copy is renewed at moments that depend on the samples alone, so a row's score does not depend
on where the calls begin and end, and learning pays only for the copying until a score is wanted.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from codas_gpu.backends.contract import Samples
from codas_gpu.backends.memory import to_host
from codas_gpu.core.parameters import LARGEST_COUNT, Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import State
from codas_gpu.engine.learner import Learner
from codas_gpu.model.input import Batch, blank_rows, scaled

_MOST_LANDMARKS = 4096
_COVERED = 0.9


class Landmarks(NamedTuple):
    centres: Samples  # they stay on a GPU until they are scored against or saved
    radius: float  # the unit of the scores
    due: int  # they are renewed once this many samples have been learned

    @classmethod
    def chosen(
        cls, counts: np.ndarray, copy: Callable[[np.ndarray], Samples], seen: int, radius: float
    ) -> "Landmarks":
        """`copy` gives the centres of the micro-clusters that it is passed."""
        order = np.argsort(-counts, kind="stable")[:_MOST_LANDMARKS]
        total = int(counts.sum())
        count = np.searchsorted(np.cumsum(counts[order]), _COVERED * total) + 1
        return cls(copy(np.sort(order[:count])), radius, seen + max(total // 2, 1))


class Scorer:
    """Searches one set of landmarks, on a learner of their own that is opened when first needed."""

    def __init__(self, landmarks: Landmarks, scaling: Scaling) -> None:
        self.landmarks, self._scaling = landmarks, scaling
        self._searcher: Learner | None = None

    def scores(self, batch: Batch, learner: Learner) -> np.ndarray:
        """Minus each row's distance in radii, on the backend of `learner`."""
        scores = np.zeros(batch.n_rows)
        if not (batch.n_rows and len(self.landmarks.centres)):
            return scores
        self._searcher = searcher = self._searcher or self._opened(learner)
        for start, page in batch.pages(searcher.batch_rows, self._scaling):
            _, ratios = searcher.nearest_core(scaled(page, self._scaling), anywhere=True)
            ratios[blank_rows(page, self._scaling)] = np.inf
            scores[start : start + len(page)] = -np.sqrt(ratios)
        return scores

    def _opened(self, learner: Learner) -> Learner:
        centres, radius, _ = self.landmarks
        n, rules, empty = len(centres), Rules(radius, LARGEST_COUNT), State.empty(0)
        one_cluster = empty.membership._replace(ids=np.zeros(n, np.int64), next_id=1)
        spreads = np.full(n, rules.squared_radius)
        return learner.restarted(
            State(to_host(centres), np.ones(n, np.int64), spreads, one_cluster, n), rules
        )
