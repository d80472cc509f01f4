"""What a stream's clusters have been doing, kept up from what the model reports."""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.clusters import Arrivals
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import Membership, State
from codas_gpu.engine.learner import Learner
from codas_gpu.model.clock import Clock

Records = dict[str, np.ndarray]  # a history's arrays by name, which model files hold as they are


class Stretch(NamedTuple):
    """Consecutive samples that were just learned."""

    arrivals: Arrivals
    positions: np.ndarray  # each one's row in the stream
    weights: np.ndarray | None
    times: np.ndarray | None  # never decreasing; None if they came without timestamps


class Revision(NamedTuple):
    """A halving, a rebuild, a review or a renumbering that has just taken place.

    The arrays list the parts that the present micro-clusters are made of. A part is a whole former
    micro-cluster or, where a review learned its kept rows again, one of those rows.
    """

    cause: str  # "halving", "rebuild", "review" or "renumbering"
    before: Membership
    sources: np.ndarray  # each part's former micro-cluster
    holders: np.ndarray  # and its present one
    positions: np.ndarray | None = None  # a kept row's place in the stream; -1 for other parts
    distances: np.ndarray | None = None  # a kept row's D to the centre that absorbed it, or inf


class History:
    """Each method either succeeds or changes nothing, as it is called again after a failure."""

    def __init__(self, records: Records) -> None:
        self._last_rows = records["last_rows"].copy()

    @staticmethod
    def blank(state: State, clock: Clock) -> Records:
        """The records for micro-clusters of which no history is known."""
        return {"last_rows": np.full(len(state.counts), clock.rows - 1)}

    @staticmethod
    def is_valid(records: Records, state: State, clock: Clock) -> bool:
        """Whether records from a file fit their model, as compiled code relies on."""
        last_rows = records["last_rows"]
        return last_rows.shape == state.counts.shape and last_rows.dtype == np.int64

    def records(self, learner: Learner) -> Records:
        return {"last_rows": self.last_rows(learner)}

    def last_rows(self, learner: Learner) -> np.ndarray:
        """For each micro-cluster, the row of its latest sample."""
        return self._last_rows[: learner.sizes()[0]].copy()

    def samples_until_due(self, learner: Learner) -> int | None:
        """The model ends a stretch once this many more samples are learned."""
        return None

    def note(self, stretch: Stretch, learner: Learner, clock: Clock) -> None:
        size = learner.sizes()[0]
        if len(self._last_rows) < size:
            self._last_rows = np.resize(self._last_rows, 2 * size)
        self._last_rows[stretch.arrivals.micro] = stretch.positions

    def revise(self, revision: Revision, learner: Learner, scaling: Scaling, clock: Clock) -> None:
        last_rows = np.full(learner.sizes()[0], -1)
        np.maximum.at(last_rows, revision.holders, self._last_rows[revision.sources])
        self._last_rows = last_rows
