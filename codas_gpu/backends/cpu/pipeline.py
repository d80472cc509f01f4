"""Learning on several threads: the others screen samples ahead, while the caller's commits."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import numpy as np

from codas_gpu.backends.cpu.index import screen
from codas_gpu.backends.cpu.index.frame import rounded_up
from codas_gpu.backends.cpu.index.meter import SPENT, new_meter
from codas_gpu.backends.cpu.index.rounding import PANEL
from codas_gpu.runtime.threads import ahead, thread_count

# A piece must take long enough to hide the hand-over between threads. The longer it is, the more
# anchors change before it is committed, and the committing thread screens those again.
PIECE_NS = 3e5
LEAST_ROW_NS = 200  # a cheaper screen is little of a sample's time
# What a changed anchor costs two threads, as it passes from one core's cache to the other's and is
# screened again. A young model of embeddings learned a fifth slower on two threads than on one.
CHANGE_NS = 2500

CommitPiece = Callable[[Any, np.ndarray, int], int]  # `commit`, less its first arguments


def committed(index: Any, samples: np.ndarray, length: float, commit: CommitPiece) -> Iterator[int]:
    """Commit leading samples piece by piece, and yield how many each time."""
    if isinstance(index, screen.Screen) and len(samples) > PANEL:
        row_cost = screen.least_cost(len(index.frame.origin), int(index.counters[screen.SIZE]))
        rows = rounded_up(int(PIECE_NS / row_cost) + 1, PANEL)
        if row_cost > LEAST_ROW_NS and len(samples) > 3 * rows and thread_count() > 1:
            # The first piece shows how often anchors change.
            before = int(index.counters[screen.CHANGES])
            yield (done := commit(index, samples[:rows], 0))
            if done < rows:
                return
            changes_a_row = (index.counters[screen.CHANGES] - before) / rows
            if row_cost > LEAST_ROW_NS + CHANGE_NS * changes_a_row:
                yield from _in_pieces(index, samples, length, commit, rows)
            else:
                yield commit(index, samples[rows:], rows)
            return
    yield commit(index, samples, 0)


def _in_pieces(
    index: screen.Screen, samples: np.ndarray, length: float, commit: CommitPiece, rows: int
) -> Iterator[int]:
    """Commit all but the first piece of `rows` samples, which is done already."""
    counters = index.counters.tolist()  # as they were after the latest piece
    idle: list[screen.Screen] = []

    def screened(start: int) -> screen.Screen:
        try:
            own = idle.pop()
        except IndexError:
            cursor = screen.new_cursor(len(index.frame.origin), new_meter(), 1, rows // PANEL)
            own = index._replace(cursor=cursor)
        screen.screen_ahead(own, samples[start : start + rows], length, *counters)
        return own

    starts, meter = range(rows, len(samples), rows), index.cursor.meter
    with closing(ahead(screened, starts, thread_count())) as pieces:
        for start, own in zip(starts, pieces, strict=True):
            piece = samples[start : start + rows]
            count = commit(own._replace(cursor=own.cursor._replace(meter=meter)), piece, start)
            yield count
            counters = index.counters.tolist()
            meter[SPENT] += own.cursor.meter[SPENT]
            own.cursor.meter[SPENT] = 0
            idle.append(own)
            if count < len(piece):
                return
