"""The sizes of the largest clusters over time, in evenly spaced frames that thin out as needed."""

import numpy as np
from numba import int64, uint64

from codas_gpu.model.history.ledger import CLUSTERS_PER_FRAME, N_FRAMES, NONE, Ledger
from codas_gpu.runtime.jit import inline, routine


@inline
def _rank(ledger: Ledger, least: int, ids: np.ndarray, sizes: np.ndarray) -> int:
    """List the largest clusters that have at least this size. Returns their number."""
    for at in range(CLUSTERS_PER_FRAME):
        ids[at], sizes[at] = NONE, 0
    count, last = 0, CLUSTERS_PER_FRAME - 1
    for slot in range(ledger.totals[0].n_slots):
        cluster = ledger.clusters[slot]
        if cluster.size >= least and cluster.size > sizes[last] and ledger.parents[slot] == slot:
            at = uint64(min(count, last))
            while at and cluster.size > sizes[at - uint64(1)]:
                before = at - uint64(1)
                ids[at], sizes[at], at = ids[before], sizes[before], before
            ids[at], sizes[at], count = cluster.id, cluster.size, count + 1
    return count


@routine
def add_frame(ledger: Ledger, row: int, time: int) -> None:
    frames, totals = ledger.frames, ledger.totals[0]
    frame = frames[totals.n_frames]
    frame.row, frame.time = row, time
    # Unless clusters have merged or shrunk, none that is below the last frame's least can be in it.
    least = frames[totals.n_frames - 1].sizes[CLUSTERS_PER_FRAME - 1] if totals.n_frames else 0
    while _rank(ledger, least, frame.ids, frame.sizes) < CLUSTERS_PER_FRAME and least:
        least = int64(0)

    totals.n_frames += 1
    if totals.n_frames == N_FRAMES:
        totals.n_frames //= 2
        totals.frame_spacing *= 2
        for at in range(totals.n_frames):  # copying whole records takes seconds to compile
            target, source = frames[at], frames[2 * at + 1]
            target.row, target.time = source.row, source.time
            for i in range(CLUSTERS_PER_FRAME):
                target.ids[i], target.sizes[i] = source.ids[i], source.sizes[i]
    totals.frame_due = row + totals.frame_spacing
