"""For each query of a panel, the anchors whose lower bounds on distance are lowest.

A list has a *floor*: every anchor that is not on it has a bound at least that high. The floor
starts just above the length of the search, and is lowered when the list fills up. Any floor is
correct. In the panel it is added to the query's error, so one comparison finds what to list.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint32, uint64

from codas_gpu.backends.cpu.index.frame import LONGEST
from codas_gpu.backends.cpu.index.rounding import (
    ERROR,
    MASS,
    PANEL,
    TILE,
    Anchors,
    Panels,
    lane_terms,
    panel_products,
    rough_hits,
    rounded_distance,
    set_lane,
    tile_products,
)
from codas_gpu.runtime.arrays import LINE_BYTES, aligned
from codas_gpu.runtime.jit import inline, routine
from codas_gpu.runtime.prefetching import prefetch_for_later
from codas_gpu.runtime.simd import load, lowest_bit, store

_SPARE_PLACES = 28  # on a list, beyond four for each wanted point
_BISECTIONS = 12
_MOST_HITS = 4 * TILE  # anchors that wait to be listed
_MOST_LINES = 32  # of the cache, that are fetched during one tile


class Scratch(NamedTuple):
    """Room for a thread that fills lists."""

    # One number: 1 if the queries are whole, and seek one point at any distance.
    seeks_one: np.ndarray
    products: np.ndarray  # of a tile
    # Anchors that have come near some queries, and are yet to be listed.
    slots: np.ndarray
    lanes: np.ndarray  # a bit for each of those queries
    crossed: np.ndarray  # what `rough_hits` gave for all of the panel

    @classmethod
    def empty(cls) -> "Scratch":
        slots, lanes = np.empty(_MOST_HITS, np.int32), np.empty(_MOST_HITS, np.int64)
        crossed = aligned((_MOST_HITS, PANEL), np.float32, np.empty)
        return cls(np.zeros(1, np.int64), aligned((TILE, PANEL), np.int32), slots, lanes, crossed)


class Shortlists(NamedTuple):
    """A list for each slot of the panels. Lengths are in the frame's units."""

    panels: Panels
    wanted: int  # how many nearest points a query asks for
    errors: np.ndarray  # of rounding the queries
    floors: np.ndarray
    sizes: np.ndarray
    slots: np.ndarray  # (lists, places): the anchors
    bounds: np.ndarray  # and their bounds
    scratch: Scratch

    @classmethod
    def empty(cls, depth: int, n_panels: int, wanted: int) -> "Shortlists":
        count, places = n_panels * PANEL, 4 * wanted + _SPARE_PLACES
        return cls(
            Panels.empty(depth, count),
            wanted,
            np.empty(count, np.float32),
            np.empty(count, np.float32),
            np.empty(count, np.int64),
            np.empty((count, places), np.int32),
            np.empty((count, places), np.float32),
            Scratch.empty(),
        )


@inline
def open_list(
    lists: Shortlists, at: int, u: np.ndarray, length: float, is_whole: bool, words: np.ndarray
) -> None:
    """Start an empty list for the query `u`, which `is_whole` if it has all the features."""
    floor = np.float32(length * (1 + 2.0**-20) + 1e-30)
    lists.errors[at] = set_lane(lists.panels, at, u, np.float64(floor), words)
    lists.floors[at], lists.sizes[at] = floor, 0
    lists.scratch.seeks_one[0] = lists.wanted == 1 and length >= LONGEST and is_whole


@routine
def offer_all(
    lists: Shortlists, panel: int, lanes: int, anchors: Anchors, slots: Any, soon: np.ndarray
) -> int:
    """Offer the anchors in `slots` to those lists of a panel whose bits are set in `lanes`.

    Returns the number of entries made.

    The products leave the memory idle, so the rows that are needed `soon` are fetched meanwhile.
    """
    per_line, fetched = LINE_BYTES // soon.itemsize, 0
    per_tile = min(soon.size * TILE // (len(slots) + 1) + per_line, _MOST_LINES * per_line)
    scratch = lists.scratch
    n_hit = n_listed = n_entries = int64(0)
    for first in range(0, len(slots), TILE):
        stop = min(fetched + per_tile, soon.size)
        while fetched < stop:
            prefetch_for_later(soon, fetched)
            fetched += per_line
        tile = slots[first : first + TILE]
        tile_products(anchors, tile, lists.panels.words[panel], lanes, scratch.products)
        terms = lane_terms(lists.panels.terms[panel])
        is_dense = n_listed + n_hit > first // 8
        for row in range(len(tile)):
            products, slot = load(scratch.products, row * PANEL, PANEL), uint32(tile[row])
            n_hit += _compare(scratch, terms, lanes, anchors, slot, products, n_hit, is_dense)
        # The first hits are listed early, as they may lower the floors by much.
        if n_hit > min(first // 2, _MOST_HITS - TILE) or first + TILE >= len(slots):
            n_entries += _list_hits(lists, panel, anchors, n_hit)
            n_hit, n_listed = 0, n_listed + n_hit
    return n_entries


@inline
def offer(lists: Shortlists, panel: int, lanes: int, anchors: Anchors, slot: int) -> None:
    """`offer_all` for a single anchor."""
    products = panel_products(anchors, slot, lists.panels.words[panel])
    terms = lane_terms(lists.panels.terms[panel])
    arguments = terms, lanes, anchors, uint32(slot), products, int64(0), np.bool_(False)
    n_hit = _compare(lists.scratch, *arguments)
    _list_hits(lists, panel, anchors, n_hit)


@inline
def _compare(
    scratch: Scratch,
    terms: Any,
    lanes: int,
    anchors: Anchors,
    slot: int,
    products: Any,
    at: int,
    is_dense: bool,
) -> int:
    """If an anchor is near a query, write it to place `at` of the hits. Returns 1 if so, or 0.

    Where hits are dense, writing every anchor costs less than mispredicting which to write.
    """
    hits, crossed = rough_hits(products, anchors, slot, terms)
    if hits & lanes | is_dense:
        scratch.slots[uint64(at)], scratch.lanes[uint64(at)] = slot, hits & lanes
        store(scratch.crossed, at * PANEL, crossed)
    return int64(hits & lanes != 0)


@inline
def _list_hits(lists: Shortlists, panel: int, anchors: Anchors, n_hit: int) -> int:
    """One loop serves all the anchors, as the end of a loop for each could not be predicted."""
    terms, hit, n_entries = lists.panels.terms[panel], uint64(0), 0
    while hit < uint64(n_hit):
        lanes, slot = lists.scratch.lanes[hit], uint32(lists.scratch.slots[hit])
        lane = uint64(lowest_bit(lanes))
        crossed, at = lists.scratch.crossed[hit, lane], uint64(panel * PANEL) + lane
        lists.scratch.lanes[hit] = lanes & (lanes - 1)
        hit += uint64(lanes & (lanes - 1) == 0)
        rounded = rounded_distance(anchors, slot, crossed, terms[MASS, lane])
        error = lists.errors[at] + anchors.terms[ERROR, slot]
        bound = max(rounded - error, np.float32(0))
        if lists.scratch.seeks_one[0]:
            # The nearest point is likely no farther than this one can be.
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
        n_entries += 1
    return n_entries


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
