"""What the history knows of each micro-cluster and each cluster, in the form that kernels update.

All fields take eight bytes, so the records have no padding, and equal ledgers are equal files.
"""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.disjoint_set import root
from codas_gpu.runtime.jit import kernel

N_EXEMPLARS = 3
N_FRAMES, CLUSTERS_PER_FRAME = 128, 32  # the most of each that the timeline holds
_LEAST_ROOM = 256  # spares a young model several enlargements
NONE = -1  # for a row, a slot or an id

_SEEN = [("first_row", "i8"), ("first_time", "i8")]
# `row_sum` adds up the rows of the remembered samples, so `row_sum / size` is their mean row.
_MASS = [("size", "i8"), ("row_sum", "f8")]

MICRO = np.dtype(
    [
        *_MASS,
        ("slot", "i8"),  # its cluster's place in `Ledger.clusters`, or NONE if it is not core
        ("last_row", "i8"),
        ("last_time", "i8"),
        ("distances", "f8", N_EXEMPLARS),  # the exemplars' D, ascending; inf for a founder
        ("exemplars", "i8", N_EXEMPLARS),
        *_SEEN,
    ]
)
CLUSTER = np.dtype(
    [
        *_MASS,
        ("earned", "i8"),  # until it is announced: the samples that came to its core members
        ("announced", "i8"),  # 1 once an event has named it
        ("id", "i8"),
        ("origin", "i8"),  # the slot of the cluster that it broke off from, or NONE
        *_SEEN,
    ]
)
TOTALS = np.dtype(
    [
        *_MASS,  # of all micro-clusters
        ("largest", "i8"),  # the size of the largest cluster
        ("n_slots", "i8"),
        ("n_events", "i8"),  # ever, including those that the log has dropped
        ("last_row", "i8"),  # of the latest sample
        ("last_birth", "i8"),  # the row of the latest "born"
        ("n_frames", "i8"),
        ("frame_spacing", "i8"),  # in rows
        ("frame_due", "i8"),  # the next frame follows the first sample at this row or later
    ]
)
EVENT = np.dtype([(name, "i8") for name in ("row", "time", "kind", "cluster", "other")])
FRAME = np.dtype(
    [
        ("row", "i8"),
        ("time", "i8"),
        ("ids", "i8", CLUSTERS_PER_FRAME),  # the largest clusters, largest first, and then NONE
        ("sizes", "i8", CLUSTERS_PER_FRAME),
    ]
)


class Ledger(NamedTuple):
    """The arrays have spare room, which in `micro` is zeros.

    Each cluster has a slot, and slots are in the order of their ids. When clusters merge, the
    lowest slot stands for them all, and the others point to it through `parents`.
    """

    micro: np.ndarray
    clusters: np.ndarray
    parents: np.ndarray
    totals: np.ndarray  # a single record
    frames: np.ndarray

    def with_room(self, n_micro: int) -> "Ledger":
        """The same ledger, with room for `n_micro` micro-clusters until the next revision.

        A new slot is taken only by a micro-cluster that becomes core, so as many slots are enough.
        """
        if n_micro <= len(self.micro):
            return self
        room = max(2 * n_micro, _LEAST_ROOM)
        micro, clusters, parents = (_enlarged(array, room) for array in self[:3])
        return self._replace(micro=micro, clusters=clusters, parents=parents)

    def present(self, n_micro: int) -> tuple[np.ndarray, np.ndarray]:
        """Copies of the micro-clusters' and clusters' records, without the slots that merged."""
        n_slots = self.totals["n_slots"][0]
        roots = np.empty(n_slots, np.int64)
        _find_roots(self.parents, roots)
        remains = roots == np.arange(n_slots)
        new_slots = np.append((np.cumsum(remains) - 1)[roots], NONE)
        micro, clusters = self.micro[:n_micro].copy(), self.clusters[:n_slots][remains]
        micro["slot"], clusters["origin"] = new_slots[micro["slot"]], new_slots[clusters["origin"]]
        return micro, clusters


@kernel
def _find_roots(parents: np.ndarray, roots: np.ndarray) -> None:
    for slot in range(len(roots)):
        roots[slot] = root(parents, slot)


def _enlarged(array: np.ndarray, length: int) -> np.ndarray:
    larger = np.zeros(length, array.dtype)
    larger[: len(array)].view(np.uint8)[:] = array.view(np.uint8)  # bytes copy faster than records
    return larger
