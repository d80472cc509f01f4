"""A history as the named arrays that snapshots and model files hold."""

import numpy as np

from codas_gpu.core.parameters import LARGEST_VALUE, SMALLEST_RADIUS
from codas_gpu.core.ranges import all_between
from codas_gpu.core.state import State
from codas_gpu.model.clock import Clock
from codas_gpu.model.history.ledger import (
    CLUSTER,
    EVENT,
    FRAME,
    MICRO,
    N_FRAMES,
    NONE,
    TOTALS,
    Ledger,
)
from codas_gpu.model.history.news import KINDS, MOST_EVENTS

Records = dict[str, np.ndarray]

# The radius when the landmarks were chosen, and the number of samples at which they are renewed.
_RENEWAL = np.dtype([("radius", "f8"), ("due", "i8")])
_TYPES = {
    "micro": MICRO,
    "clusters": CLUSTER,
    "totals": TOTALS,
    "frames": FRAME,
    "events": EVENT,
    "renewal": _RENEWAL,
}


def empty_records(n_features: int) -> Records:
    records = {name: np.zeros(int(name == "totals"), kind) for name, kind in _TYPES.items()}
    records["totals"]["frame_spacing"], records["totals"]["last_birth"] = 1, NONE
    return records | landmark_records(np.empty((0, n_features)), radius=1.0, due=1)


def landmark_records(centres: np.ndarray, radius: float, due: int) -> Records:
    return {"landmarks": centres.copy(), "renewal": np.array([(radius, due)], _RENEWAL)}


def records_of(ledger: Ledger, n_micro: int) -> Records:
    """Copies of the ledger's arrays, without their spare room and the slots that have merged."""
    micro, clusters = ledger.present(n_micro)
    totals = ledger.totals.copy()
    totals["n_slots"] = len(clusters)
    frames = ledger.frames[: totals["n_frames"][0]].copy()
    return {"micro": micro, "clusters": clusters, "totals": totals, "frames": frames}


def ledger_of(records: Records) -> Ledger:
    micro = records["micro"].astype(MICRO)
    clusters, frames = np.zeros(len(micro), CLUSTER), np.zeros(N_FRAMES, FRAME)
    clusters[: len(records["clusters"])] = records["clusters"]
    frames[: len(records["frames"])] = records["frames"]
    return Ledger(micro, clusters, np.arange(len(micro)), records["totals"].astype(TOTALS), frames)


def is_valid(records: Records, state: State, clock: Clock) -> bool:
    """Whether records from a file fit their model, as compiled code relies on."""
    if any(records[name].dtype != kind or records[name].ndim != 1 for name, kind in _TYPES.items()):
        return False
    micro, clusters, totals, frames, events, renewal = (records[name] for name in _TYPES)
    landmarks, present = records["landmarks"], state.membership.cluster_ids()
    slots = np.where(state.ids >= 0, np.searchsorted(present, state.ids), NONE)
    return bool(
        len(totals) == len(renewal) == 1
        and np.array_equal(micro["size"], state.counts)
        and np.array_equal(micro["slot"], slots)
        and np.array_equal(clusters["id"], present)
        and totals["n_slots"][0] == len(clusters)
        and totals["n_frames"][0] == len(frames) < N_FRAMES
        and totals["size"][0] == state.counts.sum()
        and renewal["due"][0] > state.seen
        and len(events) == min(totals["n_events"][0], MOST_EVENTS)
        and np.isfinite(micro["row_sum"]).all()
        and all_between(clusters["origin"], NONE, len(clusters) - 1)
        and all_between(micro["exemplars"], NONE, clock.rows - 1)
        and all_between(events["kind"], 0, len(KINDS) - 1)
        and landmarks.dtype == np.float64
        and landmarks.shape[1:] == state.centres.shape[1:]
        and all_between(landmarks, -2 * LARGEST_VALUE, 2 * LARGEST_VALUE)
        and all_between(renewal["radius"], SMALLEST_RADIUS, LARGEST_VALUE)
    )
