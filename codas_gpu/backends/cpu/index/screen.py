"""The index for many dimensions: every point is screened, by a product of bytes.

Each point has an *anchor*, its rounded position at some past moment. The anchor's error includes a
*slack* that the point may travel before it is anchored again, so the bound always holds.

Queries are screened a panel at a time, into shortlists. A centre that is founded or anchored again
is then offered to the queries of the panel that are still to come. Where a list turns out too short
to be sure, or there are too few queries to fill a panel, a query *sweeps* the anchors by itself.

Other threads may screen later panels while one commits, and pass them on by a `relay`. An anchor
that changes after they began, even as they read it, is offered to those panels once more. A wrong
entry on a list only costs time.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from codas_gpu.backends.cpu.index import relay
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
    Scratch,
    Shortlists,
    lowest_first,
    offer,
    offer_all,
    open_list,
)
from codas_gpu.backends.cpu.micro import Micro
from codas_gpu.runtime.jit import inline, kernel, routine
from codas_gpu.runtime.prefetching import prefetch_row
from codas_gpu.runtime.shared_counters import pause, publish, read
from codas_gpu.runtime.simd import lowest_bit

FEWEST_FOR_A_PANEL = 2 + PANEL // 32  # queries; fewer are quicker to sweep
# A centre with this count moves so little that a slack saves more time than its survivors cost.
STEADY_COUNT = 128
MOST_SLACK = 1 / 64  # in radii
_COMPARISON_WORDS = 8  # comparing an anchor with a panel costs as much as this many words
_ENTRY_NS = 5  # putting an anchor on a list, and reading it there
_LONG_ROW = 64  # features; the processor fetches shorter rows ahead by itself
# A thread ends the relay once it has waited this long, beyond the time of a few panels.
PATIENCE_NS, _PAUSE_NS = 1e6, 20

SIZE, CHANGES = range(2)
# A cursor's state. LIST is the present query's, or -1, and LATER has a bit for each later query of
# its panel. PLACE is the next on that list. SWEPT counts the anchors swept, of which HITS are yet
# to be given out.
LIST, LATER, PLACE, SWEPT, HITS = range(5)


class Cursor(NamedTuple):
    """What one thread needs to search."""

    meter: np.ndarray
    state: np.ndarray
    lists: Shortlists  # a panel of them for each place of the relay, and one of its own
    relay: np.ndarray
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


def new_cursor(depth: int, meter: np.ndarray, wanted: int = 1, n_places: int = 0) -> Cursor:
    lists, state = Shortlists.empty(depth, n_places + 1, wanted), np.array([-1, 0, 0, 0, 0])
    row = *row_scratch(depth), np.empty(3, np.float32)
    return Cursor(meter, state, lists, relay.new_relay(n_places), *row)


def cursor_beside(cursor: Cursor, meter: np.ndarray) -> Cursor:
    """One with which another thread can `screen_ahead` into the lists of `cursor`."""
    lists = cursor.lists._replace(scratch=Scratch.empty())
    floats, words = row_scratch(len(cursor.floats))
    return cursor._replace(meter=meter, lists=lists, floats=floats, words=words)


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
def screen_ahead(screen: Screen, rows: np.ndarray, length: float) -> None:
    """Screen panels of the rows for the thread that is searching them, until the relay ends."""
    _relay_until(screen, rows, length, (len(rows) - 1) // PANEL)


@routine
def _relay_until(screen: Screen, rows: np.ndarray, length: float, awaited: int) -> bool:
    """Screen any panel that is free until one is handed over. Returns False if the relay ends."""
    cursor, waited = screen.cursor, 0.0
    while not relay.is_handed_over(cursor.relay, awaited):
        if not relay.is_running(cursor.relay):
            return False
        panel = relay.claim(cursor.relay, (len(rows) + PANEL - 1) // PANEL)
        if panel >= 0:
            changes = read(screen.counters, CHANGES)
            place, size = panel % relay.n_places(cursor.relay), read(screen.counters, SIZE)
            _screen(screen, place, rows, panel * PANEL, length, screen.slots[:size], np.bool_(True))
            relay.hand_over(cursor.relay, panel, changes)
            waited = 0.0
        else:
            pause()
            waited += _PAUSE_NS
            if waited > PATIENCE_NS + 4 * _panel_cost(cursor, read(screen.counters, SIZE)):
                relay.end(cursor.relay)
    return True


@routine
def _screen(
    screen: Screen, place: int, rows: np.ndarray, row: int, length: float, slots: Any, opens: bool
) -> None:
    """Offer anchors to the panel that starts at `row`. If it `opens` the lists, they are new."""
    cursor, frame, some = screen.cursor, screen.frame, rows[row : row + PANEL]
    u, depth = cursor.floats, len(frame.origin)
    # Fetching parts of rows, or short ones, only disturbs the processor's own fetching.
    fetches = depth >= _LONG_ROW and 2 * depth > rows.shape[1]
    if opens:
        bar, is_whole = scaled(frame, length), depth == rows.shape[1]
        for at in range(len(some)):
            centre(frame, some[at], u)
            if fetches:
                prefetch_row(some, at + 2)
            open_list(cursor.lists, place * PANEL + at, u, bar, is_whole, cursor.words)
        cursor.meter[SPENT] += len(some) * (40 + 0.2 * depth)
    first = row + PANEL if opens else row
    soon = rows[first : first + PANEL * fetches]
    n_entries = offer_all(cursor.lists, place, _first_lanes(len(some)), screen.anchors, slots, soon)
    cursor.meter[SPENT] += _panel_cost(cursor, len(slots)) + n_entries * _ENTRY_NS


@inline
def _first_lanes(count: int) -> int:
    return (2 << (count - 1)) - 1


@inline
def _panel_cost(cursor: Cursor, n_anchors: int) -> float:
    return n_anchors * (cursor.lists.panels.words.shape[1] + _COMPARISON_WORDS) * WORD_NS


@inline
def _start_panel(screen: Screen, rows: np.ndarray, row: int, length: float) -> None:
    """Bring the lists of the panel that starts at `row` up to date, unless it is too short."""
    cursor, panel, n_rows = screen.cursor, row // PANEL, min(PANEL, len(rows) - row)
    place, slots = relay.n_places(cursor.relay), screen.slots[: screen.counters[SIZE]]
    is_relayed = relay.is_running(cursor.relay)
    if is_relayed:
        relay.reach(cursor.relay, panel)
        is_relayed = _relay_until(screen, rows, length, panel)
    if is_relayed:
        count, began = 0, relay.stamp_of(cursor.relay, panel)
        for slot in range(len(slots)):
            screen.changed[count] = slot
            count += screen.stamps[slot] > began
        place, slots = panel % place, screen.changed[:count]
    elif n_rows < FEWEST_FOR_A_PANEL:
        cursor.state[LIST], cursor.state[LATER] = -1, 0
        return
    _screen(screen, place, rows, row, length, slots, not is_relayed)
    cursor.state[LIST], cursor.state[LATER] = place * PANEL, _first_lanes(n_rows)


def look(index: Any, rows: np.ndarray, row: int, length: float) -> None:
    state = index.cursor.state
    if row % PANEL == 0:
        _start_panel(index, rows, row, length)
    elif state[LIST] >= 0:
        state[LIST] += 1
    state[LATER] &= state[LATER] - 1
    state[PLACE], state[SWEPT], state[HITS] = 0, 0, 0
    if state[LIST] >= 0:
        lowest_first(index.cursor.lists, state[LIST])
    prefetch_row(rows, row + 1)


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
            anchors, swept, cursor.words, cursor.terms, bar, cursor.lists.scratch.products[0]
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
    index.stamps[i] = index.counters[CHANGES] + 1
    publish(index.counters, SIZE, micro.size[0])
    publish(index.counters, CHANGES, index.stamps[i])
    if cursor.state[LATER]:
        offer(cursor.lists, cursor.state[LIST] // PANEL, cursor.state[LATER], index.anchors, i)
