"""What a stream's clusters have been doing, kept up from what the model reports.

docs/watching.md states the rules, and reference/watching.py is the same in NumPy.
"""

from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from codas_gpu.core.clusters import Arrivals
from codas_gpu.core.durations import MICROSECOND
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import Membership
from codas_gpu.engine.learner import Learner
from codas_gpu.model.clock import Clock
from codas_gpu.model.history.arrivals import enter
from codas_gpu.model.history.landmarks import Landmarks, renewal_interval
from codas_gpu.model.history.news import ALL, FRESH, NOBODY, Log
from codas_gpu.model.history.records import Records, landmark_records, ledger_of, records_of
from codas_gpu.model.history.revisions import hand_on, recombined, regrouped, renumber

_NOT_GIVEN = np.empty(0, np.int64)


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
    distances: np.ndarray | None = None  # a part's D to the centre that absorbed it, or inf


class History:
    """Each method either succeeds or changes nothing, as it is called again after a failure."""

    def __init__(self, records: Records, scaling: Scaling) -> None:
        self.ledger, self.log = ledger_of(records), Log(records["events"])
        radius, self._renewal_due = records["renewal"][0].tolist()
        self.landmarks = Landmarks(records["landmarks"], radius, scaling)
        # A call that wants scores sets this, to score its rows before their landmarks are replaced.
        self.before_renewal: Callable[[], None] | None = None

    def records(self, learner: Learner) -> Records:
        landmarks, records = self.landmarks, records_of(self.ledger, learner.sizes()[0])
        records |= landmark_records(landmarks.centres, landmarks.radius, self._renewal_due)
        return records | {"events": self.log.latest()}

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
        """Once this is 0 or less, `renew` must be called."""
        return self._renewal_due - learner.seen

    def renew(self, learner: Learner, scaling: Scaling) -> None:
        """Choose the landmarks for the scores of the rows to come."""
        landmarks = self.landmarks.renewed(self.ledger, learner, scaling)
        due = learner.seen + renewal_interval(int(self.ledger.totals["size"][0]))
        if self.before_renewal:
            self.before_renewal()
        self.landmarks, self._renewal_due = landmarks, due

    def note(self, stretch: Stretch, learner: Learner, clock: Clock) -> None:
        arrivals, rows, weights, times = stretch
        self.ledger = self.ledger.with_room(learner.sizes()[0])
        events = self.log.room(len(rows) + len(arrivals.joins))
        weights = _NOT_GIVEN if weights is None else weights
        times = _NOT_GIVEN if times is None else times
        self.log.extend(enter(self.ledger, *arrivals, rows, weights, times, clock.latest, events))

    def revise(self, revision: Revision, learner: Learner, clock: Clock) -> None:
        cause, before, sources, holders, positions, distances = revision
        old, log, counts, halved = self.ledger, self.log, learner.counts(), cause == "halving"
        if cause == "renumbering":
            records = records_of(old, len(counts)) | {"events": log.latest()}
            renumber(records)
            old, log = ledger_of(records), Log(records["events"])
        if positions is None or distances is None:
            micro = old.micro.take(sources)
        else:
            micro = recombined(old.micro, sources, holders, positions, distances, len(counts))

        if halved:
            at_once = NOBODY
        else:  # the first clusters, and those at the end of a fit, have had no chance to last
            at_once = ALL if cause == "renumbering" or not before.next_id else FRESH
        row, time, wait = clock.rows - 1, clock.latest, 0
        if halved and isinstance(half_life := learner.rules.half_life, timedelta):
            # The clock halves between two samples, and does so earlier in a stream that is cut at
            # a row of weight 0. Nothing here may depend on that, so the renewal waits for a sample.
            row, wait = int(old.totals["last_row"][0]) + 1, 1
            time = clock.start + learner.halvings * (half_life // MICROSECOND)

        membership, heirs = learner.membership(), np.empty(old.totals["n_slots"][0], np.int64)
        new = regrouped(old, micro, counts, membership, halved)
        events = log.room(len(heirs) + learner.sizes()[1])
        log.extend(hand_on(old, new, membership.merges, heirs, halved, at_once, row, time, events))
        self.ledger, self.log = new, log
        self._renewal_due = min(self._renewal_due, learner.seen + wait)
