"""The Arrow tables of `clusters()` and `events()`."""

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from codas_gpu.model.clock import NO_TIME, Clock
from codas_gpu.model.history.ledger import N_EXEMPLARS, NONE, Ledger
from codas_gpu.model.history.news import KINDS


def cluster_table(ledger: Ledger, centres: np.ndarray, clock: Clock) -> pa.Table:
    """`centres` are those of the micro-clusters, in the input's units."""
    micro, clusters = ledger.present(len(centres))
    timed = clock.latest != NO_TIME
    core = np.flatnonzero(micro["slot"] != NONE)
    members, n_clusters = micro[core], len(clusters)
    slots, unit = members["slot"], "time" if timed else "row"
    last = np.full(n_clusters, NO_TIME)
    np.maximum.at(last, slots, members[f"last_{unit}"])
    shares = members["size"] / clusters["size"][slots]
    means = csr_array((shares, (slots, core)), shape=(n_clusters, len(micro))) @ centres
    as_moments = _times if timed else pa.array
    table = pa.table(
        {
            "cluster": clusters["id"],
            "size": clusters["size"],
            "micro_clusters": np.bincount(slots, minlength=n_clusters),
            "first_seen": as_moments(clusters[f"first_{unit}"]),
            "last_seen": as_moments(last),
            "exemplars": _exemplars(members, n_clusters),
            "center": pa.FixedSizeListArray.from_arrays(means.ravel(), centres.shape[1]),
        }
    )
    return table.take(np.argsort(-clusters["size"], kind="stable"))


def _exemplars(members: np.ndarray, n_clusters: int) -> pa.Array:
    """Each cluster's exemplars, shared among its micro-clusters in proportion to their counts.

    A founder is no nearer its centre than any other row, so it serves only where there is no other.
    """
    holders, ranks = np.nonzero(members["exemplars"] != NONE)
    slots, is_founder = members["slot"][holders], np.isinf(members["distances"][holders, ranks])
    order = np.lexsort((-members["size"][holders] / (ranks + 1), is_founder, slots))
    slots, is_founder = slots[order], is_founder[order]
    places = np.arange(len(slots)) - np.searchsorted(slots, slots)
    chosen = places < np.where(is_founder, 1, N_EXEMPLARS)
    offsets = np.searchsorted(slots[chosen], np.arange(n_clusters + 1)).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, members["exemplars"][holders, ranks][order[chosen]])


def event_table(events: np.ndarray) -> pa.Table:
    return pa.table(
        {
            "row": events["row"],
            "time": _times(events["time"]),
            "event": pa.array(KINDS).take(events["kind"]),
            "cluster": events["cluster"],
            "other": pa.array(events["other"], mask=events["other"] == NONE),
        }
    )


def _times(microseconds: np.ndarray) -> pa.Array:
    return pa.array(microseconds, pa.timestamp("us", "UTC"), mask=microseconds == NO_TIME)
