"""An index that does not change, and that any number of threads search at once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from codas_gpu.backends.cpu.index.meter import SPENT, new_meter
from codas_gpu.backends.cpu.index.plans import Plan
from codas_gpu.runtime.threads import over_rows

LEAST_SHARE_NS = 2e5  # less work than this is not worth waking a thread for


class SharedIndex:
    """Lends each search a cursor of its own, and keeps it for the next."""

    def __init__(self, index: Any, new_cursor: Callable[[], Any], row_cost: float) -> None:
        """`row_cost` is the least that a query takes, in nominal nanoseconds."""
        self.index, self.row_cost, self._new_cursor = index, row_cost, new_cursor
        self.spent = 0.0  # by all searches so far; threads may lose a little of it
        self._idle: list[Any] = []

    @classmethod
    def of(cls, plan: Plan, index: Any, size: int, wanted: int = 1) -> "SharedIndex":
        return cls(index, lambda: plan.cursor(new_meter(), wanted), plan.least_cost(size))

    @classmethod
    def built(
        cls, plan: Plan, points: np.ndarray, members: np.ndarray, wanted: int = 1
    ) -> "SharedIndex":
        index = plan.build(points, members, len(members), plan.cursor(new_meter(), wanted))
        shared = cls.of(plan, index, len(members), wanted)
        shared._idle.append(index)
        return shared

    def search(self, work: Callable[[Any, slice], None], n_rows: int) -> None:
        """Call `work(index, rows)` on shares of the rows, side by side."""
        least = int(max(LEAST_SHARE_NS / self.row_cost, 64))
        over_rows(partial(self._share, work), n_rows, least)

    def _share(self, work: Callable[[Any, slice], None], start: int, stop: int) -> None:
        try:
            index = self._idle.pop()
        except IndexError:
            index = self.index._replace(cursor=self._new_cursor())
        index.cursor.meter[SPENT] = 0
        work(index, slice(start, stop))
        self.spent += index.cursor.meter[SPENT]
        self._idle.append(index)
