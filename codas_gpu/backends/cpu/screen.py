"""Step 1 in high dimensions: the exact nearest micro-cluster, from a shortlist made earlier.

Each centre has an *anchor*, its point at some past moment, and has travelled at most `margin`
since. Its distance to a sample is thus at least the anchor's, less its travel. The main panels do
not change while shortlists are made from them, so a centre that is founded, or travels too far,
gets a *fresh* anchor in a small second set, which every sample sweeps for itself.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from codas_gpu.backends.cpu.micro import Micro
from codas_gpu.backends.cpu.projection import (
    PANEL,
    Projection,
    anchor,
    empty_panels,
    limit,
    open_slot,
    panels_of,
    project,
    row_products,
    workspace,
)
from codas_gpu.backends.cpu.shortlist import EXACT, SWEPT
from codas_gpu.core.distance import wide_distance
from codas_gpu.runtime.jit import kernel
from codas_gpu.runtime.simd import below, lowest_bit, prefetch, repeat

MOST_FRESH = 256
MAIN, FRESH = range(2)


class Screen(NamedTuple):
    projection: Projection
    margin: float
    sizes: np.ndarray  # the numbers of MAIN and of FRESH anchors
    panels: np.ndarray  # slot i is micro-cluster i
    fresh_panels: np.ndarray
    fresh: np.ndarray  # the micro-cluster in each fresh slot
    slots: np.ndarray  # each micro-cluster's fresh slot, or -1
    travel: np.ndarray
    work: np.ndarray


def build(micro: Micro, projection: Projection, margin: float) -> Screen:
    """A screen of the present centres, with as much room as `micro` has."""
    capacity = len(micro.centres)
    return Screen(
        projection,
        margin,
        np.array([micro.size[0], 0]),
        panels_of(projection, micro.present(), capacity),
        empty_panels(projection, MOST_FRESH),
        np.empty(MOST_FRESH, np.int64),
        np.full(capacity, -1),
        np.zeros(capacity),
        workspace(projection),
    )


@kernel
def flush(screen: Screen) -> None:
    """Move the fresh anchors to the main panels. This outdates all shortlists."""
    for slot in range(screen.sizes[FRESH]):
        i = screen.fresh[slot]
        if i == screen.sizes[MAIN]:  # founders come in order
            open_slot(screen.panels, i)
            screen.sizes[MAIN] += 1
        source, target = screen.fresh_panels[slot // PANEL], screen.panels[i // PANEL]
        for at in range(len(source)):
            target[at, i % PANEL] = source[at, slot % PANEL]
        screen.slots[i] = -1
    screen.sizes[FRESH] = 0


def has_room(index: Any) -> bool:
    return index.sizes[FRESH] < MOST_FRESH


def track(index: Any, micro: Micro, i: int, step: float) -> None:
    index.travel[i] += step
    if index.travel[i] > index.margin:
        if index.slots[i] < 0:
            slot = index.sizes[FRESH]
            open_slot(index.fresh_panels, slot)
            index.slots[i], index.fresh[slot] = slot, i
            index.sizes[FRESH] += 1
        anchor(index.projection, micro.centres[i], index.work, index.fresh_panels, index.slots[i])
        index.travel[i] = 0


def improvise(index: Any, lists: Any, samples: np.ndarray) -> None:
    project(index.projection, samples, index.work, lists.points, lists.masses)


def nearest(
    index: Any, lists: Any, micro: Micro, samples: Any, row: int, cutoff: float, core_only: bool
) -> tuple[int, float]:
    projection, x = index.projection, samples[row]
    best, least, length = -1, cutoff, np.sqrt(cutoff)

    for at in range(0, min(len(x), 1024), 16):  # the screen may have read little of the next one
        prefetch(samples, (row + 1) * len(x) + at)

    who, bounds = lists.who[row], lists.bounds[row]
    for at in range(lists.lengths[row]):
        j = int64(who[at])
        survives = bounds[at] < limit(projection, length + index.travel[j])
        if survives and (not core_only or micro.parents[j] >= 0):
            lists.tally[EXACT] += 1
            D = wide_distance(x, micro.centres[j])
            if least > D or (least == D and j < best):
                best, least, length = j, D, np.sqrt(D)

    # Then the fresh anchors, and all the others if the list was cut off too low to be sure.
    point, mass = lists.points[row], lists.masses[row]
    for kind in (FRESH, MAIN):
        if kind == MAIN and limit(projection, length + index.margin) <= lists.floors[row]:
            break
        panels = index.fresh_panels if kind == FRESH else index.panels
        lists.tally[SWEPT] += index.sizes[kind]
        for panel in range((index.sizes[kind] + PANEL - 1) // PANEL):
            bar = np.float32(limit(projection, length + index.margin) - mass)
            hits = below(row_products(point, panels, panel), repeat(bar, PANEL))
            while hits:
                slot = panel * PANEL + lowest_bit(hits)
                hits &= hits - 1
                j = index.fresh[slot] if kind == FRESH else slot
                if j != best and (not core_only or micro.parents[j] >= 0):
                    lists.tally[EXACT] += 1
                    D = wide_distance(x, micro.centres[j])
                    if least > D or (least == D and j < best):
                        best, least, length = j, D, np.sqrt(D)
    return best, least
