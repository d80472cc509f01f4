"""A screen of the core centres alone, which serves the scans for joins in many dimensions.

A scan is a single query, so here the centres are in the panels. Each is entered where it last
scanned, with the slack that it then got added to its error. A search therefore finds every centre
whose distance is below the length plus that centre's remaining slack.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from codas_gpu.backends.cpu.index.frame import Frame, centre, scaled
from codas_gpu.backends.cpu.index.meter import SPENT, charge_candidate, has_time
from codas_gpu.backends.cpu.index.rounding import (
    PANEL,
    WORD_NS,
    Anchors,
    Panels,
    panel_hits,
    panel_products,
    row_scratch,
    set_anchor,
    set_lane,
)
from codas_gpu.backends.cpu.micro import Micro
from codas_gpu.runtime.jit import inline, kernel
from codas_gpu.runtime.simd import lowest_bit

SIZE, SWEPT, HITS = range(3)  # SWEPT counts the centres searched, of which HITS are still to give
_WORD_NS = 3 * WORD_NS  # a single query waits for memory


class CoreScreen(NamedTuple):
    frame: Frame
    state: np.ndarray
    panels: Panels
    who: np.ndarray  # the micro-cluster in each slot
    slots: np.ndarray  # each micro-cluster's slot, or -1
    query: Anchors
    floats: np.ndarray  # room for a row
    words: np.ndarray  # and for its bytes
    meter: np.ndarray


def build(frame: Frame, micro: Micro, slack: np.ndarray, meter: np.ndarray) -> CoreScreen:
    """A screen of the present core centres, with as much room as `micro` has."""
    depth, room, core = len(frame.origin), len(micro.counts), micro.core()
    screen = CoreScreen(
        frame,
        np.zeros(3, np.int64),
        Panels.empty(depth, room),
        np.empty(room, np.int64),
        np.full(room, -1),
        Anchors.empty(depth, 1),
        *row_scratch(depth),
        meter,
    )
    if len(core):
        _enter_all(screen, micro.centres, core, slack)
    return screen


@kernel
def _enter_all(screen: CoreScreen, centres: np.ndarray, core: np.ndarray, slack: Any) -> None:
    for i in core:
        _enter(screen, centres[i], i, slack[i])


@inline
def _enter(screen: CoreScreen, x: np.ndarray, i: int, slack: float) -> None:
    if screen.slots[i] < 0:
        screen.slots[i], screen.who[screen.state[SIZE]] = screen.state[SIZE], i
        screen.state[SIZE] += 1
    centre(screen.frame, x, screen.floats)
    slack = scaled(screen.frame, slack)
    set_lane(screen.panels, screen.slots[i], screen.floats, slack, screen.words)


def scanned(index: Any, micro: Micro, i: int, slack: float) -> None:
    _enter(index, micro.centres[i], i, slack)


def unknown_slack(index: Any, margin: float) -> float:
    return 0.0


def has_room(index: Any) -> bool:
    return has_time(index.meter)


def look(index: Any, rows: np.ndarray, row: int, length: float) -> None:
    centre(index.frame, rows[row], index.floats)
    set_anchor(index.query, int64(0), index.floats, scaled(index.frame, length))
    index.state[SWEPT], index.state[HITS] = 0, 0


def advance(index: Any, x: np.ndarray, length: float) -> int:
    state, (words, terms) = index.state, index.panels
    swept, hits = state[SWEPT], state[HITS]
    while swept < state[SIZE] and not hits:
        products = panel_products(index.query, int64(0), words[swept // PANEL])
        hits = panel_hits(products, index.query, int64(0), terms[swept // PANEL])[0]
        swept += PANEL
    index.meter[SPENT] += (swept - state[SWEPT]) // PANEL * words.shape[1] * _WORD_NS
    state[SWEPT], state[HITS] = swept, hits & (hits - 1)
    if not hits:
        return -1
    charge_candidate(index.meter, len(x))
    return index.who[swept - PANEL + lowest_bit(hits)]
