"""The index for many dimensions: every point is screened, by a product of bytes.

Each point has an *anchor*, its rounded position at some past moment. The anchor's error includes a
*slack* that the point may travel before it is anchored again, so the bound always holds.

Queries are screened a panel at a time, into shortlists. A centre that is founded or anchored again
is then offered to the queries of the panel that are still to come. Where a list turns out too short
to be sure, or there are too few queries to fill a panel, a query *sweeps* the anchors by itself.

Other threads may screen later panels while one commits. An anchor that changes after they began,
even as they read it, is offered to those panels once more. A wrong entry on a list only costs time.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from codas_gpu.backends.cpu.index.frame import LANES, Frame, centre, scaled
from codas_gpu.backends.cpu.index.meter import SPENT, charge_candidate, has_time
from codas_gpu.backends.cpu.index.rounding import (
    PANEL,
    WORD_NS,
    Anchors,
    anchor_hits,
    round_biased,
    row_scratch,
    set_anchor,
)
from codas_gpu.backends.cpu.index.shortlists import (
    Shortlists,
    lowest_first,
    offer,
    offer_all,
    open_list,
)
from codas_gpu.backends.cpu.micro import Micro
from codas_gpu.runtime.jit import inline, kernel, routine
from codas_gpu.runtime.simd import lowest_bit, prefetch

FEWEST_FOR_A_PANEL = PANEL // 8  # queries; fewer are quicker to sweep
# A centre with this count moves so little that a slack saves more time than its survivors cost.
STEADY_COUNT = 128
MOST_SLACK = 1 / 64  # in radii
_COMPARISON_WORDS = 8  # comparing an anchor with a panel costs as much as this many words

SIZE, CHANGES = range(2)
# A cursor's state. AHEAD is the count of CHANGES when another thread began its lists, or else -1.
# LIST is the present query's, or -1, and LATER has a bit for each later query of its panel. PLACE
# is the next on that list. SWEPT counts the anchors swept, of which HITS are yet to be given out.
AHEAD, LIST, LATER, PLACE, SWEPT, HITS = range(6)


class Cursor(NamedTuple):
    """What one thread needs to search."""

    meter: np.ndarray
    state: np.ndarray
    lists: Shortlists
    floats: np.ndarray  # room for a row
    words: np.ndarray  # and for its bytes
    terms: np.ndarray  # the step, mass and error of a query that sweeps


class Screen(NamedTuple):
    frame: Frame
    counters: np.ndarray  # the SIZE, and how many CHANGES of anchors there have been
    anchors: Anchors
    who: np.ndarray  # the point in each slot; while learning, slot i is micro-cluster i
    slots: np.ndarray  # 0, 1, 2 and so on
    slack: np.ndarray  # what each has left
    stamps: np.ndarray  # the count of CHANGES at each one's last
    changed: np.ndarray  # room for a list of slots
    cursor: Cursor


def build(
    frame: Frame, points: np.ndarray, members: np.ndarray, room: int, cursor: Cursor
) -> Screen:
    """A screen of `points[members]`, with room for `room` in all."""
    slots = np.arange(room, dtype=np.int32)
    who = slots.copy()
    who[: len(members)] = members
    screen = Screen(
        frame,
        np.array([len(members), 0]),
        Anchors.empty(len(frame.origin), room),
        who,
        slots,
        np.zeros(room),
        np.zeros(room, np.int64),
        np.empty(room, np.int32),
        cursor,
    )
    if len(members):
        _anchor_all(frame, points, who[: len(members)], screen.anchors, cursor.floats)
    return screen


def new_cursor(depth: int, meter: np.ndarray, wanted: int = 1, n_panels: int = 1) -> Cursor:
    lists = Shortlists.empty(depth, n_panels, wanted)
    state = np.array([-1, -1, 0, 0, 0, 0])
    return Cursor(meter, state, lists, *row_scratch(depth), np.empty(3, np.float32))


def least_cost(depth: int, size: int) -> float:
    """Of one query in a full panel, in nominal nanoseconds, if nothing survives."""
    return 40 + 0.2 * depth + size * (depth / 4 + _COMPARISON_WORDS) * WORD_NS / PANEL


@kernel
def _anchor_all(
    frame: Frame, points: np.ndarray, who: np.ndarray, anchors: Anchors, u: np.ndarray
) -> None:
    for slot in range(len(who)):
        centre(frame, points[who[slot]], u)
        set_anchor(anchors, slot, u, 0.0)


@kernel
def screen_ahead(screen: Screen, rows: np.ndarray, length: float, size: int, changes: int) -> None:
    """Make all the rows' lists. `size` and `changes` are the counters at some earlier moment."""
    cursor = screen.cursor
    cursor.state[AHEAD] = changes
    for panel in range((len(rows) + PANEL - 1) // PANEL):
        some = rows[panel * PANEL : (panel + 1) * PANEL]
        _open_lists(screen.frame, cursor, panel, some, length)
        offer_all(cursor.lists, panel, _first_lanes(len(some)), screen.anchors, screen.slots[:size])
        _charge_panel(cursor, size)


@inline
def _open_lists(frame: Frame, cursor: Cursor, panel: int, rows: np.ndarray, length: float) -> None:
    u = cursor.floats
    for row in range(len(rows)):
        centre(frame, rows[row], u)
        open_list(cursor.lists, panel * PANEL + row, u, scaled(frame, length), cursor.words)
    cursor.meter[SPENT] += len(rows) * (40 + 0.2 * len(u))


@inline
def _first_lanes(count: int) -> int:
    return (2 << (count - 1)) - 1


@inline
def _charge_panel(cursor: Cursor, n_anchors: int) -> None:
    words = cursor.lists.panels.words.shape[1] + _COMPARISON_WORDS
    cursor.meter[SPENT] += n_anchors * words * WORD_NS


def look(index: Any, rows: np.ndarray, row: int, length: float) -> None:
    cursor, state = index.cursor, index.cursor.state
    if row % PANEL == 0:
        some, size = rows[row : row + PANEL], index.counters[SIZE]
        state[LIST], state[LATER], unscreened = -1, 0, index.slots[:size]
        if state[AHEAD] >= 0:
            count = 0
            for slot in range(size):
                index.changed[count] = slot
                count += index.stamps[slot] > state[AHEAD]
            state[LIST], unscreened = row, index.changed[:count]
        elif len(some) >= FEWEST_FOR_A_PANEL:
            state[LIST] = 0
            _open_lists(index.frame, cursor, int64(0), some, length)
        if state[LIST] >= 0:
            state[LATER] = _first_lanes(len(some))
            offer_all(cursor.lists, state[LIST] // PANEL, state[LATER], index.anchors, unscreened)
            _charge_panel(cursor, len(unscreened))
    elif state[LIST] >= 0:
        state[LIST] += 1
    state[LATER] &= state[LATER] - 1
    state[PLACE], state[SWEPT], state[HITS] = 0, 0, 0
    if state[LIST] >= 0:
        lowest_first(index.cursor.lists, state[LIST])
    for at in range(0, min(rows.shape[1], 1024), 16):  # screening may have read little of it
        prefetch(rows, (row + 1) * rows.shape[1] + at)


def advance(index: Any, x: np.ndarray, length: float) -> int:
    cursor, bar = index.cursor, scaled(index.frame, length)
    state, lists, at = cursor.state, cursor.lists, cursor.state[LIST]
    if at >= 0:
        bounds = lists.bounds[at]
        for place in range(state[PLACE], lists.sizes[at]):
            if bounds[place] <= bar:
                state[PLACE] = place + 1
                charge_candidate(cursor.meter, len(x))
                return int64(index.who[lists.slots[at, place]])
        state[PLACE] = lists.sizes[at]
        if bar < lists.floors[at]:
            return -1
    if not state[HITS]:
        if not state[SWEPT]:
            centre(index.frame, x, cursor.floats)
            terms = cursor.terms
            terms[0], terms[1], terms[2] = round_biased(cursor.floats, cursor.words)
        _sweep(index.anchors, index.counters[SIZE], cursor, bar)
        if not state[HITS]:
            return -1
    slot = state[SWEPT] - LANES + lowest_bit(state[HITS])
    state[HITS] &= state[HITS] - 1
    charge_candidate(cursor.meter, len(x))
    return int64(index.who[slot])


@routine
def _sweep(anchors: Anchors, size: int, cursor: Cursor, bar: float) -> None:
    """Go on through the anchors until some are hit."""
    swept, hits = cursor.state[SWEPT], 0
    while swept < size and not hits:
        hits = anchor_hits(
            anchors, swept, cursor.words, cursor.terms, bar, cursor.lists.products[0]
        )
        swept += LANES
    cursor.meter[SPENT] += (swept - cursor.state[SWEPT]) * (2 + 0.02 * len(cursor.words))
    cursor.state[SWEPT], cursor.state[HITS] = swept, hits


def has_room(index: Any) -> bool:
    return has_time(index.cursor.meter)


def track(index: Any, micro: Micro, i: int, step: float) -> None:
    index.slack[i] -= step
    if index.slack[i] >= 0:
        return
    cursor, count = index.cursor, micro.counts[i]
    share = MOST_SLACK * min(1.0, 16 * STEADY_COUNT / count) if count >= STEADY_COUNT else 0.0
    index.slack[i] = share * np.sqrt(micro.r_squared)
    centre(index.frame, micro.centres[i], cursor.floats)
    set_anchor(index.anchors, i, cursor.floats, scaled(index.frame, index.slack[i]))
    index.counters[SIZE] = micro.size[0]
    index.counters[CHANGES] += 1
    index.stamps[i] = index.counters[CHANGES]
    if cursor.state[LATER]:
        offer(cursor.lists, cursor.state[LIST] // PANEL, cursor.state[LATER], index.anchors, i)
