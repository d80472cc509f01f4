"""A screen of the core centres alone, which serves the scans for joins in many dimensions.

A scan is a single query, so here the centres are in the panels. Each is entered where it last
scanned, with the slack that it then got added to its error. A search therefore finds every centre
whose distance is below the length plus that centre's remaining slack.

A single query waits for memory. So where sample after sample founds a core centre, which is then
that very sample, the next few samples are *foreseen*: they are screened together, as one tile.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from codas_gpu.backends.cpu.index.frame import Frame, centre, scaled
from codas_gpu.backends.cpu.index.meter import SPENT, charge_candidate, has_time
from codas_gpu.backends.cpu.index.rounding import (
    PANEL,
    TILE,
    WORD_NS,
    Anchors,
    Panels,
    panel_hits,
    panel_products,
    row_scratch,
    set_anchor,
    set_lane,
    tile_products,
)
from codas_gpu.backends.cpu.micro import Micro
from codas_gpu.runtime.arrays import aligned
from codas_gpu.runtime.jit import inline, kernel, routine
from codas_gpu.runtime.simd import load, lowest_bit

# The state. SWEPT counts the centres searched, of which HITS are still to give. The samples from
# FIRST to before STOP are foreseen. The present search is that of the sample FOUNDER, or else of
# none, and FINISHED is the latest such sample whose search was not broken off.
SIZE, SWEPT, HITS, FIRST, STOP, FOUNDER, FINISHED = range(7)
_NO_SAMPLE = -TILE
_WORD_NS = 3 * WORD_NS  # a single query waits for memory


class CoreScreen(NamedTuple):
    frame: Frame
    state: np.ndarray
    panels: Panels
    who: np.ndarray  # the micro-cluster in each slot
    slots: np.ndarray  # each micro-cluster's slot, or -1
    queries: Anchors  # a tile of those that are foreseen, and then the present one
    tile: np.ndarray  # 0, 1, 2 and so on
    products: np.ndarray  # room for those of a tile
    foreseen: np.ndarray  # (panels, TILE): the hits of those samples
    floats: np.ndarray  # room for a row
    words: np.ndarray  # and for its bytes
    meter: np.ndarray


def build(frame: Frame, micro: Micro, slack: np.ndarray, meter: np.ndarray) -> CoreScreen:
    """A screen of the present core centres, with as much room as `micro` has."""
    depth, room, core = len(frame.origin), len(micro.counts), micro.core()
    screen = CoreScreen(
        frame,
        np.array([0, 0, 0, 0, 0, _NO_SAMPLE, _NO_SAMPLE]),
        Panels.empty(depth, room),
        np.empty(room, np.int64),
        np.full(room, -1),
        Anchors.empty(depth, TILE + 1),
        np.arange(TILE),
        aligned((TILE, PANEL), np.int32),
        np.empty((room // PANEL + 2, TILE), np.int64),
        *row_scratch(depth),
        meter,
    )
    if len(core):
        _enter_all(screen, micro.centres, core, slack)
    return screen


def forget_samples(screen: CoreScreen) -> None:
    """The samples to come are those of another batch."""
    screen.state[STOP], screen.state[FINISHED] = 0, _NO_SAMPLE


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
    for row in range(TILE):  # it was not there, or not as it is, when they were screened
        screen.foreseen[screen.slots[i] // PANEL, row] |= 1 << screen.slots[i] % PANEL


def scanned(index: Any, micro: Micro, i: int, slack: float) -> None:
    _enter(index, micro.centres[i], i, slack)


def unknown_slack(index: Any, margin: float) -> float:
    return 0.0


def has_room(index: Any) -> bool:
    return has_time(index.meter)


def look(index: Any, rows: np.ndarray, row: int, length: float) -> None:
    centre(index.frame, rows[row], index.floats)
    set_anchor(index.queries, int64(TILE), index.floats, scaled(index.frame, length))
    index.state[SWEPT], index.state[HITS], index.state[FOUNDER] = 0, 0, _NO_SAMPLE


def founded_by(index: Any, samples: np.ndarray, sample: int, length: float) -> None:
    state = index.state
    state[FOUNDER] = sample
    if sample >= state[STOP] and sample - 2 <= state[FINISHED] < sample < len(samples) - 1:
        state[FIRST], state[STOP] = sample, min(sample + TILE, len(samples))
        _foresee(index, samples[sample : sample + TILE], length)


@routine
def _foresee(screen: CoreScreen, rows: np.ndarray, length: float) -> None:
    for row in range(len(rows)):
        centre(screen.frame, rows[row], screen.floats)
        set_anchor(screen.queries, row, screen.floats, scaled(screen.frame, length))
    (words, terms), n_panels = screen.panels, (screen.state[SIZE] + PANEL - 1) // PANEL
    for panel in range(n_panels):
        tile_products(screen.queries, screen.tile, words[panel], int64(-1), screen.products)
        for row in range(len(rows)):
            products = load(screen.products, row * PANEL, PANEL)
            screen.foreseen[panel, row] = panel_hits(products, screen.queries, row, terms[panel])
    for row in range(TILE):  # these samples may start another panel
        screen.foreseen[n_panels, row] = 0
    screen.meter[SPENT] += n_panels * words.shape[1] * TILE * WORD_NS


def advance(index: Any, x: np.ndarray, length: float) -> int:
    state, (words, terms) = index.state, index.panels
    swept, hits = state[SWEPT], state[HITS]
    if state[FIRST] <= state[FOUNDER] < state[STOP]:
        while swept < state[SIZE] and not hits:
            hits = index.foreseen[swept // PANEL, state[FOUNDER] - state[FIRST]]
            swept += PANEL
    elif not hits:
        while swept < state[SIZE] and not hits:
            products = panel_products(index.queries, int64(TILE), words[swept // PANEL])
            hits = panel_hits(products, index.queries, int64(TILE), terms[swept // PANEL])
            swept += PANEL
        index.meter[SPENT] += (swept - state[SWEPT]) // PANEL * words.shape[1] * _WORD_NS
    state[SWEPT], state[HITS] = swept, hits & (hits - 1)
    if not hits:
        state[FINISHED] = max(state[FINISHED], state[FOUNDER])
        return -1
    charge_candidate(index.meter, len(x))
    return index.who[swept - PANEL + lowest_bit(hits)]
