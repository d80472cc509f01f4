"""The core centres that may be within reach of a centre, in high dimensions.

Joins look farther than samples do, so this screen has a projection of its own, usually wider. A
centre's anchor here is where it was when it last asked for its neighbours.
"""

from typing import Any, NamedTuple

import numpy as np

from codas_gpu.backends.cpu.micro import Micro, enlarged
from codas_gpu.backends.cpu.projection import (
    PANEL,
    TILE,
    Projection,
    anchor,
    limit,
    open_slot,
    panels_of,
    row_products,
    workspace,
)
from codas_gpu.runtime.simd import below, lowest_bit, repeat


class CoreScreen(NamedTuple):
    projection: Projection
    size: np.ndarray  # one number
    panels: np.ndarray
    who: np.ndarray  # the micro-cluster in each slot
    slots: np.ndarray  # each micro-cluster's slot, or -1
    work: np.ndarray


def build(micro: Micro, core: np.ndarray, projection: Projection) -> CoreScreen:
    """A screen of the micro-clusters `core`, with room for all of `micro`."""
    capacity = len(micro.centres)
    slots = np.full(capacity, -1)
    slots[core] = np.arange(len(core))
    panels = panels_of(projection, micro.centres[core], capacity)
    size = np.array([len(core)])
    return CoreScreen(
        projection, size, panels, enlarged(core, capacity), slots, workspace(projection)
    )


def neighbours(index: Any, micro: Micro, i: int, reach: float, out: np.ndarray) -> int:
    if index.slots[i] < 0:
        slot = index.size[0]
        open_slot(index.panels, slot)
        index.slots[i], index.who[slot] = slot, i
        index.size[0] += 1
    mass = anchor(index.projection, micro.centres[i], index.work, index.panels, index.slots[i])
    bar = repeat(np.float32(limit(index.projection, reach) - mass), PANEL)
    count = 0
    for panel in range((index.size[0] + PANEL - 1) // PANEL):
        hits = below(row_products(index.work[TILE], index.panels, panel), bar)
        while hits:
            out[count] = index.who[panel * PANEL + lowest_bit(hits)]
            count += 1
            hits &= hits - 1
    return count
