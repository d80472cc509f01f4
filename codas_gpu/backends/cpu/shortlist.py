"""The screen proper: for each sample of a piece, the few anchors whose bounds are lowest."""

from typing import NamedTuple

import numpy as np
from numba import int64, uint64

from codas_gpu.backends.cpu.projection import (
    PANEL,
    TILE,
    Projection,
    aligned,
    limit,
    project,
    rounded_up,
    store_tile,
    tile_products,
    workspace,
)
from codas_gpu.runtime.jit import inline, kernel, routine
from codas_gpu.runtime.simd import below, broadcast, load, lowest_bit

LENGTH = 48
# Panels are taken at most this many, and 128 KB, at a time, which stays in the cache.
_BLOCK, _BLOCK_VALUES = 64, 2**15
EXACT, SWEPT = range(2)

# Lists come and go by the megabyte. glibc would hand that memory back to the system each time, and
# fault it in again, unless it has once seen a large block freed (mallopt(3), M_MMAP_THRESHOLD).
np.empty(30 << 20, np.uint8)


class Shortlists(NamedTuple):
    points: np.ndarray
    masses: np.ndarray
    lengths: np.ndarray
    who: np.ndarray  # (rows, LENGTH) micro-clusters
    bounds: np.ndarray  # and their bounds
    floors: np.ndarray  # no anchor left off a list has a lower bound
    tally: np.ndarray  # the EXACT distances, and the anchors SWEPT, that using the lists took


class _Scratch(NamedTuple):
    work: np.ndarray
    bars: np.ndarray  # each row's floor, as the products see it
    tiles: np.ndarray  # the products of a tile of rows with some panels of a block
    panels: np.ndarray  # which those are
    chosen: np.ndarray  # the tiles with a hit for one row


def blank_shortlists(projection: Projection, n_samples: int) -> Shortlists:
    """Empty lists that rule nothing out, for whole tiles of rows."""
    rows = rounded_up(n_samples, TILE)
    points = np.empty((rows, projection.stride), np.float32)
    points[n_samples:] = 0
    return Shortlists(
        points,
        np.empty(rows),
        np.zeros(rows, np.int64),
        np.empty((rows, LENGTH), np.int32),
        np.empty((rows, LENGTH), np.float32),
        np.zeros(rows),
        np.zeros(2, np.int64),
    )


def shortlists(
    projection: Projection, panels: np.ndarray, size: int, samples: np.ndarray, reach: float
) -> Shortlists:
    """List the anchors that may be within `reach`, or the lowest of them where there are many."""
    lists = blank_shortlists(projection, len(samples))
    scratch = _Scratch(
        workspace(projection),
        np.full(len(lists.floors), -np.inf, np.float32),
        aligned(_BLOCK, TILE, PANEL),
        *np.empty((2, _BLOCK), np.int64),
    )
    _screen(projection, panels, size, samples, reach, lists, scratch)
    return lists


@kernel
def _screen(
    projection: Projection,
    panels: np.ndarray,
    size: int,
    samples: np.ndarray,
    reach: float,
    lists: Shortlists,
    scratch: _Scratch,
) -> None:
    bars = scratch.bars
    project(projection, samples, scratch.work, lists.points, lists.masses)
    for row in range(len(samples)):
        lists.floors[row] = limit(projection, reach)
        bars[row] = lists.floors[row] - lists.masses[row]
    n_panels = (size + PANEL - 1) // PANEL
    block = min(_BLOCK, 1 + _BLOCK_VALUES // (PANEL * projection.width))
    for first in range(0, n_panels, block):
        for row in range(0, len(samples), TILE):
            # Hits come at random, so a branch on them would mostly be mispredicted. Instead every
            # tile is written down, and one without a hit is overwritten by the next.
            kept = int64(0)
            for panel in range(first, min(first + block, n_panels)):
                tile = tile_products(lists.points, row, panels, panel)
                store_tile(scratch.tiles, kept * TILE * PANEL, int64(PANEL), tile)
                scratch.panels[uint64(kept)] = panel
                kept += (
                    below(tile[0], broadcast(bars, row, PANEL))
                    | below(tile[1], broadcast(bars, row + 1, PANEL))
                    | below(tile[2], broadcast(bars, row + 2, PANEL))
                    | below(tile[3], broadcast(bars, row + 3, PANEL))
                    | below(tile[4], broadcast(bars, row + 4, PANEL))
                    | below(tile[5], broadcast(bars, row + 5, PANEL))
                ) != 0
            if kept:
                _note(lists, scratch, kept, row)
    for row in range(len(samples)):
        _lowest_first(lists.who[row], lists.bounds[row], lists.lengths[row])


@inline
def _lowest_first(who: np.ndarray, bounds: np.ndarray, length: int) -> None:
    """The lowest bound is likely the nearest's, whose distance then rules out most of the rest."""
    lowest, lowest_bound = 0, np.float32(np.inf)
    for at in range(length):
        lowest = at if bounds[at] < lowest_bound else lowest
        lowest_bound = min(lowest_bound, bounds[at])
    who[0], who[lowest] = who[lowest], who[0]
    bounds[0], bounds[lowest] = bounds[lowest], bounds[0]


@routine
def _note(lists: Shortlists, scratch: _Scratch, kept: int, first: int) -> None:
    """Put the hits in the kept tiles on the lists of their rows."""
    _, bars, tiles, panels, chosen = scratch
    for row in range(first, first + TILE):
        bar, start, count = broadcast(bars, row, PANEL), (row - first) * PANEL, uint64(0)
        for tile in range(kept):
            chosen[count] = tile
            count += uint64(below(load(tiles, start + tile * TILE * PANEL, PANEL), bar) != 0)
        who, bounds = lists.who[row], lists.bounds[row]
        length, mass = uint64(lists.lengths[row]), lists.masses[row]
        for tile in chosen[:count]:
            at = start + tile * TILE * PANEL
            hits = below(load(tiles, at, PANEL), bar)
            while hits:
                lane = lowest_bit(hits)
                hits &= hits - 1
                who[length] = panels[uint64(tile)] * PANEL + lane
                bounds[length] = max(mass + tiles.flat[uint64(at + lane)], 0.0)
                length += uint64(1)
                if length == LENGTH:
                    length = uint64(_shorten(lists, row))
                    # A floor of 0 rules out nothing, so such a list need not be kept up.
                    bars[row] = lists.floors[row] - mass if lists.floors[row] > 0 else -np.inf
                    bar = broadcast(bars, row, PANEL)
        lists.lengths[row] = length


@routine
def _shorten(lists: Shortlists, row: int) -> int:
    """Lower a full list's floor to its mean, which drops at least one. Returns the new length."""
    who, bounds = lists.who[row], lists.bounds[row]
    total = 0.0
    for bound in bounds:
        total += bound
    floor = min(lists.floors[row], total / LENGTH / (1 + 2.0**-30))
    kept = 0
    for at in range(LENGTH):
        who[kept], bounds[kept] = who[at], bounds[at]
        kept += bounds[kept] < floor
    lists.floors[row] = floor
    return kept
