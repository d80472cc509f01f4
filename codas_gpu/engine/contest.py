"""How `backend="auto"` compares two backends, and how much time it may spend on that.

In a contest a rival backend is given a copy of the model and the same calls as the backend at work.
Both are timed on the same batches, so a change in the stream cannot pass for a difference in speed.
"""

from dataclasses import dataclass

from codas_gpu.engine.learner import Learner

LAP_SECONDS = 0.1  # of both backends together. A contest is one lap to warm up, and one that counts
LAP_CALLS = 3  # at least
FIRST_ROWS = 64  # in a call. This doubles while calls are quick, so a slow rival costs little
WINNING_SHARE = 0.9  # of the time of the backend at work, which the rival must beat
# The seconds of work that pay for one second of contests. This doubles each time the rival loses.
LEAST_PATIENCE, MOST_PATIENCE = 6, 48


@dataclass
class Allowance:
    """The time that may go into contests. Work earns it, so it is a bounded share of the work."""

    seconds: float = 0.0
    patience: float = LEAST_PATIENCE
    contest_seconds: float = 2 * LAP_SECONDS  # what the next one is expected to cost

    def earn(self, work_seconds: float) -> None:
        self.seconds += work_seconds / self.patience

    def after_contest(self, cost: float, rival_won: bool) -> None:
        self.contest_seconds = max(cost, 2 * LAP_SECONDS)
        self.patience = LEAST_PATIENCE if rival_won else min(2 * self.patience, MOST_PATIENCE)
        self.seconds = min(self.seconds, 0.0)


class Contest:
    def __init__(self, rival: Learner, most_rows: int, cost: float) -> None:
        self.rival = rival
        self.cost = cost  # the seconds spent on the rival so far
        self.rows, self._most_rows = min(FIRST_ROWS, most_rows), most_rows
        self._warm = False
        self._calls, self._own_seconds, self._rival_seconds = 0, 0.0, 0.0

    def score(self, rows: int, own_seconds: float, rival_seconds: float) -> bool | None:
        """Count a call that both made. Returns whether the rival won, once that is known."""
        self.cost += rival_seconds
        self._calls += 1
        self._own_seconds += own_seconds
        self._rival_seconds += rival_seconds
        if rows == self.rows and own_seconds + rival_seconds < LAP_SECONDS / LAP_CALLS / 2:
            self.rows = min(2 * self.rows, self._most_rows)
        if self._calls < LAP_CALLS or self._own_seconds + self._rival_seconds < LAP_SECONDS:
            return None
        if self._warm:
            return self._rival_seconds < WINNING_SHARE * self._own_seconds
        self._warm, self._calls, self._own_seconds, self._rival_seconds = True, 0, 0.0, 0.0
        return None
