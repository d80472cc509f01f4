"""For each query of a panel, the anchors whose lower bounds on distance are lowest.

A list has a *floor*: every anchor that is not on it has a bound at least that high. The floor
starts just above the length of the search, and is lowered when the list fills up. Any floor is
correct. In the panel it is added to the query's error, so one comparison finds what to list.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from codas_gpu.backends.cpu.index.frame import LONGEST
from codas_gpu.backends.cpu.index.rounding import (
    ERROR,
    MASS,
    PANEL,
    TILE,
    Anchors,
    Panels,
    panel_hits,
    panel_products,
    set_lane,
    tile_products,
)
from codas_gpu.runtime.jit import inline, routine
from codas_gpu.runtime.simd import aligned, load, lowest_bit, store

_SPARE_PLACES = 28  # on a list, beyond four for each wanted point
_BISECTIONS = 12


class Shortlists(NamedTuple):
    """A list for each slot of the panels. Lengths are in the frame's units."""

    panels: Panels
    wanted: int  # how many nearest points a query asks for
    seeks_one: np.ndarray  # one number: 1 if the queries ask for one point at any distance
    errors: np.ndarray  # of rounding the queries
    floors: np.ndarray
    sizes: np.ndarray
    slots: np.ndarray  # (lists, places): the anchors
    bounds: np.ndarray  # and their bounds
    products: np.ndarray  # room for those of a tile
    squares: np.ndarray  # room for those of an anchor

    @classmethod
    def empty(cls, depth: int, n_panels: int, wanted: int) -> "Shortlists":
        count, places = n_panels * PANEL, 4 * wanted + _SPARE_PLACES
        return cls(
            Panels.empty(depth, count),
            wanted,
            np.zeros(1, np.int64),
            np.empty(count, np.float32),
            np.empty(count, np.float32),
            np.empty(count, np.int64),
            np.empty((count, places), np.int32),
            np.empty((count, places), np.float32),
            aligned((TILE, PANEL), np.int32),
            aligned((PANEL,), np.float32),
        )


@inline
def open_list(lists: Shortlists, at: int, u: np.ndarray, length: float, words: np.ndarray) -> None:
    """Start an empty list for the query `u`."""
    floor = np.float32(length * (1 + 2.0**-20) + 1e-30)
    lists.errors[at] = set_lane(lists.panels, at, u, np.float64(floor), words)
    lists.floors[at], lists.sizes[at] = floor, 0
    lists.seeks_one[0] = lists.wanted == 1 and length >= LONGEST


@routine
def offer_all(lists: Shortlists, panel: int, lanes: int, anchors: Anchors, slots: Any) -> None:
    """Offer the anchors in `slots` to those lists of a panel whose bits are set in `lanes`."""
    for first in range(0, len(slots), TILE):
        tile = slots[first : first + TILE]
        tile_products(anchors, tile, lists.panels.words[panel], lists.products)
        for row in range(len(tile)):
            products = load(lists.products, row * PANEL, PANEL)
            _note(lists, panel, lanes, anchors, int64(tile[row]), products)


@inline
def offer(lists: Shortlists, panel: int, lanes: int, anchors: Anchors, slot: int) -> None:
    """`offer_all` for a single anchor."""
    products = panel_products(anchors, slot, lists.panels.words[panel])
    _note(lists, panel, lanes, anchors, slot, products)


@inline
def _note(
    lists: Shortlists, panel: int, lanes: int, anchors: Anchors, slot: int, products: Any
) -> None:
    terms = lists.panels.terms[panel]
    hits, squares = panel_hits(products, anchors, slot, terms)
    hits &= lanes
    if hits:
        store(lists.squares, 0, squares)
    while hits:
        lane = uint64(lowest_bit(hits))
        hits &= hits - 1
        at = uint64(panel * PANEL + int64(lane))
        rounded = np.sqrt(max(lists.squares[lane], np.float32(0)))
        error = lists.errors[at] + anchors.terms[ERROR, slot]
        bound = max(rounded - error, np.float32(0))
        if lists.seeks_one[0]:  # the nearest point is likely no farther than this one can be
            lists.floors[at] = min(lists.floors[at], rounded + np.float32(1.5) * error)
            terms[ERROR, lane] = lists.errors[at] + lists.floors[at]
        size = lists.sizes[at]
        lists.slots[at, uint64(size)], lists.bounds[at, uint64(size)] = slot, bound
        size += 1
        if size == lists.slots.shape[1]:
            floor = min(lists.floors[at], _quantile(lists.bounds[at], size // 2)[0])
            size = _below_first(lists.slots[at], lists.bounds[at], floor)
            lists.floors[at], terms[ERROR, lane] = floor, lists.errors[at] + floor
            if floor == 0:  # it rules nothing out, so the list need not be kept up
                terms[MASS, lane] = np.inf
        lists.sizes[at] = size


@routine
def _quantile(bounds: np.ndarray, rank: int) -> tuple[Any, Any]:
    """Two close values: at most `rank` bounds are below the first, no fewer below the second."""
    total = np.float32(0)
    for at in range(len(bounds)):
        total += bounds[at]
    low, high = np.float32(0), np.float32(np.inf)
    middle = total / np.float32(len(bounds))
    for _ in range(_BISECTIONS):
        count = np.int32(0)
        for at in range(len(bounds)):
            count = np.int32(count + (bounds[at] < middle))
        low, high = middle if count <= rank else low, middle if count >= rank else high
        if count == rank:
            break
        middle = (low + high) * np.float32(0.5) if high < np.inf else low * np.float32(1.5)
    return low, high


@routine
def _below_first(slots: np.ndarray, bounds: np.ndarray, value: float) -> int:
    """Move the entries with bounds below `value` to the front. Returns their number."""
    count = uint64(0)
    for at in range(len(bounds)):
        slot, bound = slots[at], bounds[at]
        slots[at], bounds[at] = slots[count], bounds[count]
        slots[count], bounds[count] = slot, bound
        count += uint64(bound < value)
    return int64(count)


@inline
def lowest_first(lists: Shortlists, at: int) -> None:
    """The lowest bounds are likely the nearest points', whose distances then rule out the rest."""
    size = lists.sizes[at]
    if size <= lists.wanted:
        return
    slots, bounds = lists.slots[at, :size], lists.bounds[at, :size]
    if lists.wanted > 1:
        _below_first(slots, bounds, _quantile(bounds, lists.wanted)[1])
        return
    lowest, lowest_bound = 0, bounds[0]
    for place in range(size):
        lowest = place if bounds[place] < lowest_bound else lowest
        lowest_bound = min(lowest_bound, bounds[place])
    slots[0], slots[lowest] = slots[lowest], slots[0]
    bounds[0], bounds[lowest] = bounds[lowest], bounds[0]
