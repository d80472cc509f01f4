"""The sizes of the largest clusters over time, in evenly spaced frames that thin out as needed."""

from codas_gpu.model.history.ledger import CLUSTERS_PER_FRAME, N_FRAMES, NONE, Ledger
from codas_gpu.runtime.jit import routine


@routine
def add_frame(ledger: Ledger, row: int, time: int) -> None:
    frames, totals = ledger.frames, ledger.totals[0]
    frame = frames[totals.n_frames]
    frame.row, frame.time = row, time
    ids, sizes = frame.ids, frame.sizes
    for at in range(CLUSTERS_PER_FRAME):
        ids[at], sizes[at] = NONE, 0
    for slot in range(totals.n_slots):
        cluster, at = ledger.clusters[slot], CLUSTERS_PER_FRAME - 1
        if ledger.parents[slot] == slot and cluster.size > sizes[at]:
            while at and cluster.size > sizes[at - 1]:
                ids[at], sizes[at] = ids[at - 1], sizes[at - 1]
                at -= 1
            ids[at], sizes[at] = cluster.id, cluster.size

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
