"""Learning a stream: cuts it at halvings and reviews, and keeps all its parts in step."""

from collections import deque
from collections.abc import Callable
from datetime import timedelta
from functools import partial

import numpy as np

from codas_gpu.backends.contract import Samples
from codas_gpu.backends.memory import taken
from codas_gpu.core.clusters import Arrivals
from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import Membership
from codas_gpu.engine.learner import Learner
from codas_gpu.errors import CapacityError
from codas_gpu.model.clock import Clock
from codas_gpu.model.history import History, Revision, Stretch
from codas_gpu.model.input import Batch, blank_rows, refuse_bad_values, scaled
from codas_gpu.model.snapshot import Snapshot
from codas_gpu.model.tuning.review import Verdict
from codas_gpu.model.tuning.tuner import Tuner
from codas_gpu.runtime.signals import Uninterrupted


class RunningStream:
    """The learner, with the scaling, the clock, the history and the tuner that go with it.

    A change to the learner is followed by changes to the other parts, any of which may run out of
    memory. So those are first queued, and `catch_up` runs the queue and whatever else is due. After
    a failure the next call carries on from there, and the stream is that of its first rows.
    """

    def __init__(self, snapshot: Snapshot, learner: Learner) -> None:
        self.learner, self.scaling, self.clock = learner, snapshot.scaling, snapshot.clock
        self.limit = snapshot.parameters.max_micro_clusters
        self.history = History(snapshot.history, snapshot.scaling)
        self.tuner = snapshot.tuning and Tuner(snapshot.tuning)
        self._queue: deque[Callable[[], object]] = deque()

    def learn(self, batch: Batch, labels: np.ndarray) -> None:
        """Learn a batch, and write its arrival labels."""
        first_row, times = self.clock.rows, None
        self.history.log.trim()
        if batch.times is not None and len(batch.times):
            times = self.clock.learning_times(batch.times)
            self.clock = self.clock.at(int(times[0]))
            self.catch_up()
        for_gpu = self.learner.name == "cuda"
        for start, page in batch.pages(self.learner.batch_rows, self.scaling, for_gpu):
            rows = slice(start, start + len(page))
            weights = None if batch.weights is None else batch.weights[rows]
            positions = np.arange(first_row + rows.start, first_row + rows.stop)
            whole = Batch(page, weights, None if times is None else times[rows])
            silent = blank_rows(page, self.scaling)
            if weights is not None:
                silent = np.union1d(silent, np.flatnonzero(weights == 0))
            if len(silent):
                self._learn_around(silent, whole, positions, labels[rows], first_row)
            else:
                self._learn_page(whole, positions, labels[rows], first_row)

    def _learn_around(
        self, silent: np.ndarray, page: Batch, positions: np.ndarray, labels: np.ndarray, first: int
    ) -> None:
        """Learn a page but for the rows that are `silent`, which only move the clock on."""
        rows = np.delete(np.arange(page.n_rows), silent)
        weights, times = (None if each is None else each[rows] for each in page[1:])
        their_labels, labels[silent] = np.empty(len(rows), np.int64), -1
        try:
            teaching = Batch(taken(page.rows, rows), weights, times)
            self._learn_page(teaching, positions[rows], their_labels, first)
        finally:
            labels[rows] = their_labels
        clock = self.clock if page.times is None else self.clock.at(int(page.times[-1]))
        self.clock = clock._replace(rows=int(positions[-1]) + 1)
        self.catch_up()

    def _learn_page(
        self, page: Batch, positions: np.ndarray, labels: np.ndarray, first_row: int
    ) -> None:
        """Learn unscaled samples, which are the stream's rows `positions`, stretch by stretch."""
        done = stop = 0
        scaled_under = None
        while done < len(positions):
            if page.times is not None:
                self.clock = self.clock.at(int(page.times[done]))
                self.catch_up()
            due = done + self._rows_until_due(page, done)
            if due != stop or self.scaling is not scaled_under:
                stop, scaled_under = due, self.scaling
                samples = scaled(page.rows[done:stop], self.scaling)
                if self.tuner and self.scaling.kind == "standard":  # a review may have changed it
                    refuse_bad_values(samples, positions[done] - first_row, " after scaling")
            weights = None if page.weights is None else page.weights[done:stop]
            with Uninterrupted():
                seen = self.learner.seen
                arrivals = self.learner.learn(samples, weights, self.size_limit)
                if count := len(arrivals.labels):
                    learned = slice(done, done + count)
                    self.record(page, learned, arrivals, positions[learned], seen)
                    labels[learned] = arrivals.labels
                    self._run_queue()
            if not count:
                self._meet_size_limit(int(positions[done]))
            done, samples = done + count, samples[count:]
            self.catch_up()

    def record(
        self, page: Batch, learned: slice, arrivals: Arrivals, positions: np.ndarray, seen: int
    ) -> None:
        """Account for rows that the learner has just learned, after its first `seen` samples."""
        weights = None if page.weights is None else page.weights[learned]
        times = None if page.times is None else page.times[learned]
        clock = self.clock if times is None else self.clock.at(int(times[-1]))
        self.clock = Clock(int(positions[-1]) + 1, clock.start, clock.latest)
        stretch = Stretch(arrivals, positions, weights, times)
        self._queue.append(partial(self.history.note, stretch, self.learner, self.clock))
        if self.tuner:
            samples: Samples = page.rows[learned]
            self._queue.append(partial(self.tuner.rows.offer, samples, seen, positions, weights))

    @property
    def size_limit(self) -> int:
        """The number of micro-clusters at which the learner must stop before founding another."""
        return min(self.limit, (self.tuner and self.tuner.schedule.window_limit) or self.limit)

    def samples_until_due(self) -> int:
        """How many samples may be learned before a halving by count, a review or the history."""
        seen, half_life = self.learner.seen, self.learner.rules.half_life
        most = self.history.samples_until_due(self.learner)
        if isinstance(half_life, int):
            most = min(most, half_life - seen % half_life)
        return min(most, self.tuner.schedule.due - seen) if self.tuner else most

    def _rows_until_due(self, page: Batch, start: int) -> int:
        """How many rows from `start` on, at least one, may be learned without a break."""
        rows = min(page.n_rows - start, samples := self.samples_until_due())
        if page.weights is not None:
            totals = np.cumsum(page.weights[start : start + rows])
            rows = min(rows, int(np.searchsorted(totals, samples)) + 1)
        half_life = self.learner.rules.half_life
        if isinstance(half_life, timedelta) and page.times is not None:
            before = np.searchsorted(page.times, self.clock.next_halving_time(half_life))
            rows = min(rows, int(before) - start)
        return rows

    def _meet_size_limit(self, position: int) -> None:
        """The row at `position` needs a new micro-cluster, and the learner has stopped."""
        self.clock = self.clock._replace(rows=position)
        if not self.tuner or self.size_limit == self.limit:
            raise CapacityError.at(position, self.limit)
        with Uninterrupted():
            self.tuner.close_window(self.learner, self.scaling, self._last_rows())

    def catch_up(self) -> None:
        """Finish what is queued, and carry out the halvings and the review that are due."""
        while True:
            if self._queue:
                with Uninterrupted():
                    self._run_queue()
            learner = self.learner
            owed = self.clock.halvings_due(learner.rules.half_life, learner.seen) - learner.halvings
            if owed > 0:
                self._halve(owed)
            elif self.tuner and self.tuner.schedule.due <= learner.seen:
                self.review(self.tuner, revises=not self.tuner.schedule.whole)
            elif self.history.samples_until_due(learner) <= 0:
                self.history.renew(learner, self.scaling)
            else:
                return

    def _run_queue(self) -> None:
        while self._queue:
            self._queue[0]()  # it stays queued if it fails
            self._queue.popleft()

    def _halve(self, owed: int) -> None:
        """Halve once or, if there is nothing left to forget, pass all the `owed` halvings."""
        learner, before = self.learner, self.learner.membership()
        with Uninterrupted():
            if len(before.ids):
                kept, times = learner.halve(), 1
                self._queue.append(partial(self._revised, "halving", before, kept))
            else:
                state = learner.state().canonical()._replace(halvings=learner.halvings + owed)
                self.learner, times = learner.restarted(state, learner.rules), owed
            if self.tuner:
                self._queue.append(partial(self.tuner.rows.halve, times))
                self._queue.append(partial(self.tuner.open_window, self.learner))

    def review(self, tuner: Tuner, revises: bool) -> None:
        """Hold a review, and go on with `tuner`. It `revises` the radius and scaling, or not."""
        verdict = tuner.review(self.learner, self.scaling, self._last_rows(), self.limit, revises)
        with Uninterrupted():
            if verdict:
                self._carry_out(verdict)
            self.tuner = tuner
            self._queue.append(partial(self._schedule_review, tuner))

    def _carry_out(self, verdict: Verdict) -> None:
        rules, scaling, membership, replay = verdict
        if membership is None:
            self.rebuild(rules, "review")
        elif replay is None:
            self.regroup(membership, rules, "review")
        else:
            parts = replay.sources, replay.holders, replay.positions, replay.distances
            revision = Revision("review", self.learner.membership(), *parts)
            replay.learner.regroup(membership, rules)
            self.learner, self.scaling = replay.learner, scaling
            self._queue.append(partial(self._tell_history, revision))

    def _schedule_review(self, tuner: Tuner) -> None:
        tuner.reviewed(self.learner, self.clock.rows)
        self.tuner = None if tuner.is_done else tuner

    def rebuild(self, rules: Rules, cause: str) -> None:
        """Rebuild all clusters under a new count or link. The caller holds back Ctrl-C."""
        before = self.learner.membership()
        self.learner.rebuild(rules, allowance=rules.link == self.learner.rules.link)
        self._queue.append(partial(self._revised, cause, before))

    def regroup(self, membership: Membership, rules: Rules, cause: str) -> None:
        """Go on with other clusters. The caller holds back Ctrl-C."""
        before = self.learner.membership()
        self.learner.regroup(membership, rules)
        self._queue.append(partial(self._revised, cause, before))

    def _revised(self, cause: str, before: Membership, kept: np.ndarray | None = None) -> None:
        """Report a change that left the micro-clusters `kept`, or all of them, as they were."""
        sources = np.arange(len(before.ids)) if kept is None else kept
        self._tell_history(Revision(cause, before, sources, np.arange(len(sources))))

    def _tell_history(self, revision: Revision) -> None:
        self.history.revise(revision, self.learner, self.clock)

    def _last_rows(self) -> np.ndarray:
        return self.history.last_rows(self.learner)
