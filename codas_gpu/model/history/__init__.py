"""What a stream's clusters have been doing, kept up from what the model reports.

docs/watching.md states the rules, and reference/watching.py is the same in NumPy.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from codas_gpu.core.clusters import Arrivals
from codas_gpu.core.parameters import Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import State
from codas_gpu.engine.learner import Learner
from codas_gpu.model.clock import Clock
from codas_gpu.model.history.arrivals import enter
from codas_gpu.model.history.landmarks import Landmarks, Scorer
from codas_gpu.model.history.ledger import CLUSTER, EVENT, FRAME, MICRO, NONE, TOTALS, Ledger
from codas_gpu.model.history.news import BOTH, NEITHER, THE_FRESH, Log
from codas_gpu.model.history.records import Records, is_valid, landmarks_of, ledger_of, packed
from codas_gpu.model.history.revisions import Revision, inherit, recombined, revised

__all__ = ["History", "Records", "Revision", "Stretch"]

_NOT_GIVEN = np.empty(0, np.int64)


class Stretch(NamedTuple):
    """Consecutive samples that were just learned."""

    arrivals: Arrivals
    positions: np.ndarray  # each one's row in the stream
    weights: np.ndarray | None
    times: np.ndarray | None  # never decreasing; None if they came without timestamps


class History:
    """Each method either succeeds or changes nothing, as it is called again after a failure."""

    is_valid = staticmethod(is_valid)

    def __init__(self, records: Records, scaling: Scaling) -> None:
        self.ledger, self.log = ledger_of(records), Log(records["events"])
        self.scorer = Scorer(landmarks_of(records), scaling)
        self.before_renewal: Callable[[], None] | None = (
            None  # called while `scorer` is the old one
        )

    @staticmethod
    def blank(state: State, rules: Rules, clock: Clock) -> Records:
        """The records for micro-clusters of which no history is known.

        They count as seen from the first row to the last, and their births as already told.
        """
        micro = np.zeros(len(state.counts), MICRO)
        micro["size"], micro["row_sum"] = 1, (clock.rows - 1) / 2
        micro["first_time"], micro["last_time"] = clock.start, clock.latest
        micro["last_row"], micro["slot"] = clock.rows - 1, NONE
        micro["exemplars"], micro["distances"] = NONE, np.inf
        totals = np.zeros(1, TOTALS)
        totals["frame_spacing"], totals["frame_due"] = 1, clock.rows
        empty = Ledger(micro[:0], np.empty(0, CLUSTER), _NOT_GIVEN, totals, np.empty(0, FRAME))
        ledger, heirs = revised(empty, micro, state.counts, state.membership, halved=False)
        if len(micro):
            untold = np.empty(len(micro), EVENT)
            inherit(empty, ledger, heirs, False, BOTH, clock.rows - 1, clock.latest, untold)
            ledger.totals["n_events"] = 0
        landmarks = Landmarks.chosen(
            state.counts, state.centres.__getitem__, state.seen, rules.radius
        )
        return packed(ledger, len(micro), np.empty(0, EVENT), landmarks)

    def records(self, learner: Learner) -> Records:
        return packed(self.ledger, learner.sizes()[0], self.log.latest(), self.scorer.landmarks)

    @property
    def n_events(self) -> int:
        return int(self.ledger.totals["n_events"][0])

    def frames(self) -> np.ndarray:
        """The timeline, oldest first."""
        return self.ledger.frames[: self.ledger.totals["n_frames"][0]].copy()

    def last_rows(self, learner: Learner) -> np.ndarray:
        """For each micro-cluster, the row of its latest sample."""
        return self.ledger.micro["last_row"][: learner.sizes()[0]].copy()

    def samples_until_due(self, learner: Learner) -> int:
        """The samples before `renew` must be called."""
        return self.scorer.landmarks.due - learner.seen

    def renew(self, learner: Learner, scaling: Scaling) -> None:
        """Choose the landmarks for the scores of the rows to come."""
        counts, radius = learner.counts(), learner.rules.radius
        landmarks = Landmarks.chosen(counts, learner.chosen_centres, learner.seen, radius)
        scorer = Scorer(landmarks, scaling)
        if self.before_renewal:
            self.before_renewal()
        self.scorer = scorer

    def note(self, stretch: Stretch, learner: Learner, clock: Clock) -> None:
        arrivals, rows, weights, times = stretch
        self.ledger = self.ledger.with_room(learner.sizes()[0])
        events = self.log.room(len(rows) + len(arrivals.joins))
        weights = _NOT_GIVEN if weights is None else weights
        times = _NOT_GIVEN if times is None else times
        self.log.extend(enter(self.ledger, *arrivals, rows, weights, times, clock.latest, events))

    def revise(self, revision: Revision, learner: Learner, scaling: Scaling, clock: Clock) -> None:
        if revision.cause == "renumbering":
            self._renumber(clock)
            return
        old, counts, halved = self.ledger, learner.counts(), revision.cause == "halving"
        if revision.positions is None:
            micro = old.micro.take(revision.sources)
        else:
            micro = recombined(old.micro, revision, len(counts))
            self.renew(learner, scaling)
        new, heirs = revised(old, micro, counts, learner.membership(), halved)
        events = self.log.room(len(heirs) + len(micro))
        at_once = NEITHER if halved else THE_FRESH if len(heirs) else BOTH
        count = inherit(old, new, heirs, halved, at_once, clock.rows - 1, clock.latest, events)
        self.log.extend(count)
        self.ledger = new

    def _renumber(self, clock: Clock) -> None:
        """Number the present clusters from 0, and those that are gone from −2 downwards."""
        old = self.ledger
        micro, clusters = old.present(np.count_nonzero(old.micro["size"]))
        present, totals = clusters["id"].copy(), old.totals.copy()
        frames, events = old.frames.copy(), self.log.latest()
        named = [events["cluster"], events["other"], frames["ids"][: totals["n_frames"][0]]]
        gone = np.setdiff1d(np.concatenate([ids.ravel() for ids in named]), [NONE, *present])
        for ids in named:
            number = np.where(
                np.isin(ids, gone), -2 - np.searchsorted(gone, ids), np.searchsorted(present, ids)
            )
            ids[...] = np.where(ids == NONE, NONE, number)
        clusters["id"], totals["n_slots"] = np.arange(len(clusters)), len(clusters)
        new = ledger_of({"micro": micro, "clusters": clusters, "totals": totals, "frames": frames})
        log = Log(events)
        room = log.room(len(clusters))
        log.extend(inherit(new, new, _NOT_GIVEN, False, BOTH, clock.rows - 1, clock.latest, room))
        self.ledger, self.log = new, log
