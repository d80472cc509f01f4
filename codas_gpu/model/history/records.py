"""A history as the named arrays that snapshots and model files hold."""

import numpy as np

from codas_gpu.backends.memory import to_host
from codas_gpu.core.parameters import LARGEST_COUNT, LARGEST_VALUE, SMALLEST_RADIUS
from codas_gpu.core.state import State
from codas_gpu.model.clock import Clock
from codas_gpu.model.history.landmarks import Landmarks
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

_RENEWAL = np.dtype([("radius", "f8"), ("due", "i8")])
_TYPES = {
    "micro": MICRO,
    "clusters": CLUSTER,
    "totals": TOTALS,
    "frames": FRAME,
    "events": EVENT,
    "renewal": _RENEWAL,
}


def packed(ledger: Ledger, n_micro: int, events: np.ndarray, landmarks: Landmarks) -> Records:
    micro, clusters = ledger.present(n_micro)
    totals = ledger.totals.copy()
    totals["n_slots"] = len(clusters)
    return {
        "micro": micro,
        "clusters": clusters,
        "totals": totals,
        "frames": ledger.frames[: totals["n_frames"][0]].copy(),
        "events": events,
        "landmarks": to_host(landmarks.centres),
        "renewal": np.array([landmarks[1:]], _RENEWAL),
    }


def ledger_of(records: Records) -> Ledger:
    micro = records["micro"].astype(MICRO)
    clusters, frames = np.zeros(len(micro), CLUSTER), np.zeros(N_FRAMES, FRAME)
    clusters[: len(records["clusters"])] = records["clusters"]
    frames[: len(records["frames"])] = records["frames"]
    return Ledger(micro, clusters, np.arange(len(micro)), records["totals"].astype(TOTALS), frames)


def landmarks_of(records: Records) -> Landmarks:
    return Landmarks(records["landmarks"], *records["renewal"][0].tolist())


def is_valid(records: Records, state: State, clock: Clock) -> bool:
    """Whether records from a file fit their model, as compiled code relies on."""
    if not all(
        records[name].dtype == kind and records[name].ndim == 1 for name, kind in _TYPES.items()
    ):
        return False
    micro, clusters, totals, frames, events, renewal = (records[name] for name in _TYPES)
    present, centres = state.membership.cluster_ids(), records["landmarks"]
    slots = np.where(state.ids >= 0, np.searchsorted(present, state.ids), NONE)
    return bool(
        len(totals) == len(renewal) == 1
        and np.array_equal(micro["size"], state.counts)
        and np.array_equal(micro["slot"], slots)
        and np.array_equal(clusters["id"], present)
        and totals["n_slots"][0] == len(clusters)
        and totals["n_frames"][0] == len(frames) < N_FRAMES
        and totals["size"][0] == state.counts.sum()
        and len(events) == min(totals["n_events"][0], MOST_EVENTS)
        and _within(clusters["origin"], NONE, len(clusters) - 1)
        and _within(micro["exemplars"], NONE, clock.rows - 1)
        and _within(events["kind"], 0, len(KINDS) - 1)
        and _within(renewal["radius"], SMALLEST_RADIUS, LARGEST_VALUE)
        and _within(renewal["due"], state.seen + 1, 2 * LARGEST_COUNT - 1)
        and centres.dtype == np.float64
        and centres.shape[1:] == state.centres.shape[1:]
        and _within(np.abs(centres), 0, 2 * LARGEST_VALUE)
    )


def _within(values: np.ndarray, low: float, high: float) -> bool:
    return bool(np.all((low <= values) & (values <= high)))
