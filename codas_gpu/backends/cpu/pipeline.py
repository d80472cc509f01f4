"""Learning on several threads: the others screen samples ahead, while the caller's commits."""

from collections.abc import Callable
from concurrent.futures import wait
from contextlib import suppress
from time import monotonic
from typing import Any

import numpy as np

from codas_gpu.backends.cpu.index import relay, screen
from codas_gpu.backends.cpu.index.meter import SPENT, new_meter
from codas_gpu.runtime.threads import pool, thread_count

LEAST_ROW_NS = 100  # a cheaper screen is little of a sample's time
LEAST_CALL_NS = 1e5  # less screening than this does not repay waking a thread
# The commit takes about this long for a row. Once screening keeps up, more threads would only spin.
_COMMIT_ROW_NS = 400
# Places beyond one for each thread. More would let more anchors change before a panel is committed.
_SPARE_PLACES = 3
# On a busy machine threads wait for each other, and learn a third slower than one alone. So after a
# relay has ended early, they rest. The time, in seconds, grows each time and shrinks otherwise.
SHORTEST_REST, _LONGEST_REST, _REST_GROWTH, _REST_DECAY = 0.01, 2.0, 4, 0.9


class Pipeline:
    """Keeps the threads' cursors from one call to the next."""

    def __init__(self) -> None:
        self._made_for: tuple[screen.Screen, int] | None = None
        self._copies: list[screen.Screen] = []
        self._rest, self._resting_until = SHORTEST_REST, 0.0

    def run(self, commit: Callable[[Any], int], index: Any, rows: np.ndarray, length: float) -> int:
        """Call `commit` on the index, while other threads screen `rows` for it if that pays."""
        n_threads = _useful_threads(index, len(rows))
        if n_threads == 1 or monotonic() < self._resting_until:
            return commit(index)
        own, *others = self._copies_of(index, n_threads)
        # A thread that was not waited for must never find its relay running for other rows.
        self._made_for, helpers = None, []
        relay.start(own.cursor.relay)
        with suppress(RuntimeError, MemoryError):  # no thread can start, as when Python is exiting
            for other in others:
                helpers.append(pool().submit(screen.screen_ahead, other, rows, length))
        try:
            return commit(own)
        finally:
            has_lasted = relay.stop(own.cursor.relay)
            wait([helper for helper in helpers if not helper.cancel()])
            if are_all_back := len(helpers) == len(others):
                self._made_for = index, n_threads
            self._note(has_lasted and are_all_back)
            for other in others:
                index.cursor.meter[SPENT] += other.cursor.meter[SPENT]
                other.cursor.meter[SPENT] = 0

    def _note(self, has_lasted: bool) -> None:
        if has_lasted:
            self._rest = max(self._rest * _REST_DECAY, SHORTEST_REST)
        else:
            self._resting_until = monotonic() + self._rest
            self._rest = min(self._rest * _REST_GROWTH, _LONGEST_REST)

    def _copies_of(self, index: screen.Screen, n_threads: int) -> list[screen.Screen]:
        """The same screen with a cursor for each thread. The cursors share their lists."""
        if not (self._made_for and self._made_for[0] is index and self._made_for[1] == n_threads):
            depth = len(index.frame.origin)
            own = screen.new_cursor(depth, index.cursor.meter, 1, n_threads + _SPARE_PLACES)
            others = (screen.cursor_beside(own, new_meter()) for _ in range(n_threads - 1))
            self._copies = [index._replace(cursor=cursor) for cursor in (own, *others)]
        return self._copies


def _useful_threads(index: Any, n_rows: int) -> int:
    if not isinstance(index, screen.Screen) or n_rows <= 2 * screen.PANEL:
        return 1
    size = int(index.counters[screen.SIZE])
    row_cost = screen.least_cost(len(index.frame.origin), size)
    if row_cost < LEAST_ROW_NS or row_cost * n_rows < LEAST_CALL_NS:
        return 1
    return min(thread_count(), 2 + int(row_cost / _COMMIT_ROW_NS), n_rows // screen.PANEL)
