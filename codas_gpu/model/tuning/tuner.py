"""Keeps a stream's rows and its schedule, and says what each review has to go by."""

from dataclasses import replace

import numpy as np

from codas_gpu.core.parameters import Parameters
from codas_gpu.core.scaling import Scaling
from codas_gpu.engine.learner import Learner
from codas_gpu.model.snapshot import Tuning
from codas_gpu.model.tuning.kept_rows import Kept, KeptRows, capacity, keys_of
from codas_gpu.model.tuning.neighbourhoods import row_hashes
from codas_gpu.model.tuning.review import Evidence, Verdict, review
from codas_gpu.model.tuning.schedule import FIRST_REVIEW, Schedule
from codas_gpu.model.tuning.survey import Survey, survey

# Checking the link alone needs few rows, and few reviews: one each time the stream grows fourfold.
_ROWS_FOR_LINK, _GROWTH_FOR_LINK = 2000, 4
_FLOOD_WIDENING = 2  # a flood restarts the tuning if its founders need this many times the radius


def kept_capacity(given: Parameters, n_features: int) -> int:
    only_link = None not in (given.radius, given.min_samples)
    return min(capacity(n_features), _ROWS_FOR_LINK) if only_link else capacity(n_features)


class Tuner:
    def __init__(self, tuning: Tuning) -> None:
        self.given, self.schedule, kept = tuning
        self._capacity = kept_capacity(self.given, kept.rows.shape[1])
        self._n_features = kept.rows.shape[1]
        self.rows = KeptRows(kept, self._capacity)
        self._surveyed: tuple[np.ndarray, Survey] | None = None

    def tuning(self) -> Tuning:
        return Tuning(self.given, self.schedule, self.rows.kept())

    def pinned(self, link: float | None, min_samples: int | None) -> "Tuner":
        """A tuner that leaves these values alone, where they are not None."""
        given = self.given
        given = replace(
            given, link=link or given.link, min_samples=min_samples or given.min_samples
        )
        return Tuner(self.tuning()._replace(given=given))

    def remember(self, rows: np.ndarray, found: Survey) -> None:
        """Spare the next review its survey, should its kept rows turn out to be these."""
        self._surveyed = row_hashes(rows), found

    def review(
        self, learner: Learner, scaling: Scaling, last_rows: np.ndarray, limit: int, revises: bool
    ) -> Verdict | None:
        """The verdict of a review now. It `revises` the radius and the scaling, or keeps both."""
        kept, seen = self.rows.kept(), learner.seen
        n_micro, n_clusters = learner.sizes()
        is_young = kept.weights.sum() == seen
        if not n_micro or len(kept.rows) < (FIRST_REVIEW if n_clusters and not is_young else 1):
            return None  # forgetting has left too little to go by
        mass = int(learner.counts().sum())
        growth = 1.0 if self.schedule.whole else self._growth(seen, mass, learner.rules.half_life)
        surveyed = self._surveyed
        is_surveyed = surveyed and np.array_equal(surveyed[0], row_hashes(kept.rows))
        found = surveyed[1] if surveyed and is_surveyed else None
        active = last_rows >= self.schedule.reviewed_row
        evidence = Evidence(self.given, kept, scaling, active, growth, found, revises)
        return review(learner, evidence, limit)

    def reviewed(self, learner: Learner, rows: int) -> None:
        """Schedule the next review."""
        seen, mass = learner.seen, int(learner.counts().sum())
        due = self._next_due(seen, mass, learner.rules.half_life)
        schedule = self.schedule._replace(due=due, whole=False, reviewed_row=rows)
        self.schedule, self._surveyed = self._with_new_window(schedule, learner), None

    @property
    def is_done(self) -> bool:
        """Whether only the scaling was left to tune, and the kept rows have fixed it."""
        has_enough = self.given.scale != "standard" or self.schedule.due > self._capacity
        return self.given.all_given and has_enough

    def open_window(self, learner: Learner) -> None:
        """Look for a flood from here on."""
        self.schedule = self._with_new_window(self.schedule, learner)

    def close_window(self, learner: Learner, scaling: Scaling, last_rows: np.ndarray) -> None:
        """If the founders since `open_window` show that the radius is far too small, start anew.

        They then replace the kept rows, and a review is due at once.
        """
        schedule = self._with_new_window(self.schedule, learner)
        if self.schedule.was_flood(learner.seen):
            newest = slice(max(self.schedule.window_size, len(last_rows) - self._capacity), None)
            founders = learner.state().centres[newest]
            radius = survey(founders, learner.neighbours).radius
            if radius and radius >= _FLOOD_WIDENING * learner.rules.radius:
                order = np.argsort(last_rows[newest], kind="stable")
                rows, positions = scaling.undo(founders[order]), last_rows[newest][order]
                kept = Kept(rows, positions, np.ones(len(rows), np.int64), keys_of(positions))
                schedule = schedule._replace(due=learner.seen, origin=learner.seen - len(rows))
                self.rows = KeptRows(kept, self._capacity)
        self.schedule = schedule

    def _with_new_window(self, schedule: Schedule, learner: Learner) -> Schedule:
        if self.given.radius is not None:
            return schedule
        counts = learner.counts()
        return schedule.with_new_window(learner.seen, len(counts), int(counts.sum()))

    def _next_due(self, seen: int, mass: int, half_life: object) -> int:
        if None not in (self.given.radius, self.given.min_samples) and not self.given.all_given:
            return _GROWTH_FOR_LINK * seen
        return self.schedule.next_due(
            seen, mass, self._capacity, self._n_features, half_life is not None
        )

    def _growth(self, seen: int, mass: int, half_life: object) -> float:
        most = mass + self._next_due(seen, mass, half_life) - seen
        if isinstance(half_life, int):  # the total count never exceeds two half-lives
            most = min(most, 2 * half_life)
        return max(1.0, most / max(mass, 1))
