"""The screen proper: for each sample of a piece, the few anchors whose bounds are lowest."""

from typing import NamedTuple

import numpy as np
from numba import int64

from codas_gpu.backends.cpu.projection import (
    PANEL,
    TILE,
    Projection,
    limit,
    project,
    rounded_up,
    store_tile,
    tile_products,
    workspace,
)
from codas_gpu.backends.cpu.simd import below, broadcast, load, lowest_bit
from codas_gpu.jit import kernel, routine

LENGTH = 48
_BLOCK_VALUES = 2**15  # panels are taken 128 KB at a time, which stays in the second-level cache
EXACT, SWEPT = range(2)


class Shortlists(NamedTuple):
    points: np.ndarray
    masses: np.ndarray
    lengths: np.ndarray
    who: np.ndarray  # (rows, LENGTH) micro-clusters
    bounds: np.ndarray  # and their bounds
    floors: np.ndarray  # no anchor left off a list has a lower bound
    tally: np.ndarray  # the EXACT distances, and the anchors SWEPT, that using the lists took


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
    bars, spill = (
        np.full(len(lists.floors), -np.inf, np.float32),
        np.empty(TILE * PANEL, np.float32),
    )
    _screen(projection, panels, size, samples, reach, lists, workspace(projection), bars, spill)
    return lists


@kernel
def _screen(
    projection: Projection,
    panels: np.ndarray,
    size: int,
    samples: np.ndarray,
    reach: float,
    lists: Shortlists,
    work: np.ndarray,
    bars: np.ndarray,
    spill: np.ndarray,
) -> None:
    project(projection, samples, work, lists.points, lists.masses)
    for row in range(len(samples)):
        lists.floors[row] = limit(projection, reach)
        bars[row] = lists.floors[row] - lists.masses[row]  # the floor, as the products see it
    n_panels = (size + PANEL - 1) // PANEL
    block = 1 + _BLOCK_VALUES // (PANEL * projection.width)
    for first in range(0, n_panels, block):
        for row in range(0, len(samples), TILE):
            for panel in range(first, min(first + block, n_panels)):
                tile = tile_products(lists.points, row, panels, panel)
                if (
                    below(tile[0], broadcast(bars, row, PANEL))
                    | below(tile[1], broadcast(bars, row + 1, PANEL))
                    | below(tile[2], broadcast(bars, row + 2, PANEL))
                    | below(tile[3], broadcast(bars, row + 3, PANEL))
                    | below(tile[4], broadcast(bars, row + 4, PANEL))
                    | below(tile[5], broadcast(bars, row + 5, PANEL))
                ):
                    store_tile(spill, int64(0), int64(PANEL), tile)
                    _note(lists, bars, spill, row, panel)


@routine
def _note(lists: Shortlists, bars: np.ndarray, spill: np.ndarray, first: int, panel: int) -> None:
    for half in range(0, TILE, 3):
        hits = 0
        for at in range(3):
            products = load(spill, (half + at) * PANEL, PANEL)
            hits |= below(products, broadcast(bars, first + half + at, PANEL)) << at * PANEL
        while hits:
            hit = half * PANEL + lowest_bit(hits)
            hits &= hits - 1
            row = first + (hit >> 4)
            length = lists.lengths[row]
            lists.who[row, length] = panel * PANEL + (hit & 15)
            lists.bounds[row, length] = max(lists.masses[row] + spill[hit], 0.0)
            lists.lengths[row] = length + 1
            if length + 1 == LENGTH:
                _shorten(lists, row)
                # A floor of 0 rules out nothing, so such a list need not be kept up.
                floor = lists.floors[row]
                bars[row] = floor - lists.masses[row] if floor > 0 else -np.inf


@routine
def _shorten(lists: Shortlists, row: int) -> None:
    """Drop the bounds from the mean up, which is at least one, and lower the floor to it."""
    who, bounds = lists.who[row], lists.bounds[row]
    total = 0.0
    for bound in bounds:
        total += bound
    floor = min(lists.floors[row], total / LENGTH / (1 + 2.0**-30))
    kept = 0
    for at in range(LENGTH):
        who[kept], bounds[kept] = who[at], bounds[at]
        kept += bounds[kept] < floor
    lists.lengths[row], lists.floors[row] = kept, floor
