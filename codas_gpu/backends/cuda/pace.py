"""How large the next batch is, and which commit takes it. None of this changes a result."""

from typing import NamedTuple


class Tuning(NamedTuple):
    first_walk: int = 256  # rows walked in order by an empty model, which has nothing to guess from
    longest_walk: int = 16_384
    least_rows: int = 2048
    most_rows: int = 65_536
    least_room: int = 128  # for the founders of one batch
    most_room: int = 4096
    most_rounds: int = 12
    paying_rows: int = 64  # a round pays if it settles this many
    joins_per_row: int = 4  # the space for joins, beyond what one sample may need
    page_bytes: int = 2**26  # of host input, in one copy
    workspace_bytes: int = 2**32


TUNING = Tuning()


class Pace:
    """Batches grow while few rounds settle them. Where rounds do not pay, a stretch is walked."""

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self._rows, self.room = tuning.least_rows, tuning.least_room
        self._owed_walk, self._next_walk = 0, tuning.least_rows

    @property
    def walks(self) -> bool:
        return self._owed_walk > 0

    @property
    def rows(self) -> int:
        return min(self._owed_walk, self._tuning.least_rows) if self.walks else self._rows

    def start_empty(self) -> None:
        self._owed_walk = self._tuning.first_walk

    def after_walk(self, done: int) -> None:
        self._owed_walk -= done

    def after_chains(self, rows: int, done: int, rounds: int, founders: int) -> None:
        """Of a batch of `rows`, `done` were final after `rounds`, and it had `founders`."""
        tuning = self._tuning
        self.room = min(max(4 * founders, tuning.least_room), tuning.most_room)
        if done < rows:
            self._rows = min(max(2 * done, tuning.least_rows), self._rows)
        elif rows == self._rows and rounds <= tuning.most_rounds // 3:
            self._rows = min(4 * rows, tuning.most_rows)
        if rounds == tuning.most_rounds and done < min(rows, rounds * tuning.paying_rows):
            self._owed_walk = self._next_walk
            self._next_walk = min(2 * self._next_walk, tuning.longest_walk)
        else:
            self._next_walk = tuning.least_rows
