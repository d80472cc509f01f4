"""How large the next batch is, and which commit takes it. None of this changes a result."""

from typing import NamedTuple


class Limits(NamedTuple):
    first_walk: int = 256  # rows that an empty model takes by the sequential commit
    longest_walk: int = 16_384  # rows
    least_rows: int = 2048  # in a batch
    most_rows: int = 65_536
    least_room: int = 128  # micro-clusters that one batch may found
    most_room: int = 4096
    most_rounds: int = 12  # for one batch
    long_fold: int = 1024  # steps along one chain, which take longer than the rest of a round
    paying_rows: int = 64  # a round is quicker than the sequential commit if it makes so many final
    joins_per_row: int = 4  # the space for joins, beyond what one sample may need
    least_values: int = 2**16  # in an array, so that the many small ones are allocated only once
    page_bytes: int = 2**26  # of host input, in one copy
    workspace_bytes: int = 2**32


LIMITS = Limits()


class BatchSizer:
    """Batches grow while they need few rounds. Where rounds achieve little, rows are walked."""

    def __init__(self, limits: Limits, empty_model: bool) -> None:
        self._limits = limits
        self._rows, self.room = limits.least_rows, limits.least_room
        self._rows_to_walk = limits.first_walk if empty_model else 0
        self._next_walk = limits.least_rows

    @property
    def walks(self) -> bool:
        """Whether the sequential commit takes the next batch."""
        return self._rows_to_walk > 0

    @property
    def rows(self) -> int:
        return min(self._rows_to_walk, self._limits.least_rows) if self.walks else self._rows

    def after_walk(self, done: int) -> None:
        self._rows_to_walk -= done

    def rows_for_next_round(self, rows: int, done: int, longest_fold: int) -> int:
        """How much of a batch to go on with, after a round that left only `done` rows final.

        Each changed guess in a long chain has the rest of that chain folded again. So after a long
        fold the far rows are left to a later batch, which guesses them from a better snapshot.
        """
        limits = self._limits
        return min(rows, done + limits.least_rows) if longest_fold > limits.long_fold else rows

    def after_chains(self, rows: int, done: int, rounds: int, founders: int) -> None:
        """Of a batch of `rows`, `done` were final after `rounds`, and it had `founders`."""
        limits = self._limits
        self.room = min(max(4 * founders, limits.least_room), limits.most_room)
        if done < rows:
            self._rows = min(max(2 * done, limits.least_rows), self._rows)
        elif rows == self._rows and rounds <= limits.most_rounds // 3:
            self._rows = min(4 * rows, limits.most_rows)
        if rounds == limits.most_rounds and done < min(rows, rounds * limits.paying_rows):
            self._rows_to_walk = self._next_walk
            self._next_walk = min(2 * self._next_walk, limits.longest_walk)
        else:
            self._next_walk = limits.least_rows
