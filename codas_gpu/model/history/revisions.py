"""Carries the ledger over a halving, a rebuild, a review or a renumbering."""

import numpy as np
from numba import int64

from codas_gpu.core.disjoint_set import root
from codas_gpu.core.state import Membership
from codas_gpu.model.history import news
from codas_gpu.model.history.arrivals import date_back, offer_exemplar, open_cluster, take_in
from codas_gpu.model.history.ledger import CLUSTER, MICRO, N_EXEMPLARS, NONE, Ledger
from codas_gpu.model.history.records import Records
from codas_gpu.runtime.jit import inline, kernel, routine

# A halving lengthens the exemplars' distances by this factor, so that newer rows replace them.
_EXEMPLAR_AGEING = 1.125


def recombined(
    old: np.ndarray,
    sources: np.ndarray,
    holders: np.ndarray,
    rows: np.ndarray,
    distances: np.ndarray,
    n_micro: int,
) -> np.ndarray:
    """The records of micro-clusters that were made anew of parts, as listed in a `Revision`."""
    new, shares = np.zeros(n_micro, MICRO), np.bincount(sources)[sources]
    _recombine(old, new, sources, holders, rows, distances, shares, np.zeros(n_micro, np.int64))
    return new


@kernel
def _recombine(
    old: np.ndarray,
    new: np.ndarray,
    sources: np.ndarray,
    holders: np.ndarray,
    rows: np.ndarray,
    distances: np.ndarray,
    shares: np.ndarray,
    heaviest: np.ndarray,
) -> None:
    """Each part is one of `shares` equal shares of its source. The heaviest gives the slot."""
    for part in range(len(sources)):
        source, micro, row = old[sources[part]], new[holders[part]], rows[part]
        weight = max(source.size // shares[part], 1)
        if not micro.size:
            micro.first_row = micro.last_row = NONE
            for at in range(N_EXEMPLARS):
                micro.exemplars[at], micro.distances[at] = NONE, np.inf
            micro.exemplars[0] = source.exemplars[0] if row == NONE else row
        if row != NONE:
            if distances[part] < np.inf:
                offer_exemplar(micro, row, distances[part])
        else:
            offset = distances[part] if distances[part] < np.inf else 0.0
            for at in range(N_EXEMPLARS):
                if source.distances[at] < np.inf:
                    offer_exemplar(micro, source.exemplars[at], source.distances[at] + offset)
        micro.size += weight
        micro.row_sum += weight * (source.row_sum / source.size if row == NONE else row)
        date_back(micro, source)
        if source.last_row > micro.last_row:
            micro.last_row, micro.last_time = source.last_row, source.last_time
        if weight > heaviest[holders[part]]:
            heaviest[holders[part]], micro.slot = weight, source.slot


def regrouped(
    old: Ledger, micro: np.ndarray, counts: np.ndarray, membership: Membership, halved: bool
) -> Ledger:
    """A new ledger of the records `micro`, which name old slots, with these counts and clusters.

    `hand_on` completes it.
    """
    present, clusters = membership.cluster_ids(), np.empty(len(micro), CLUSTER)
    new = Ledger(micro, clusters, np.arange(len(micro)), old.totals.copy(), old.frames)
    ageing = _EXEMPLAR_AGEING if halved else 1.0
    _regroup(new, counts, membership.ids, present, ageing, np.zeros(len(present), np.int64))
    return new


@kernel
def _regroup(
    new: Ledger,
    counts: np.ndarray,
    ids: np.ndarray,
    present: np.ndarray,
    ageing: float,
    heaviest: np.ndarray,
) -> None:
    """A cluster's `origin` is left as the old slot of its heaviest member that had one."""
    totals = new.totals[0]
    totals.size, totals.row_sum, totals.largest, totals.n_slots = 0, 0.0, 0, len(present)
    for slot in range(len(present)):
        open_cluster(new.clusters[slot], present[slot])
    for i in range(len(counts)):
        micro, old_slot = new.micro[i], new.micro[i].slot
        micro.row_sum *= counts[i] / micro.size
        micro.size, micro.slot = counts[i], _slot_of(new.clusters[: len(present)], ids[i])
        for at in range(N_EXEMPLARS):
            micro.distances[at] *= ageing
        totals.size += micro.size
        totals.row_sum += micro.row_sum
        if micro.slot != NONE:
            cluster = new.clusters[micro.slot]
            take_in(cluster, micro)
            totals.largest = max(totals.largest, cluster.size)
            if old_slot != NONE and micro.size > heaviest[micro.slot]:
                heaviest[micro.slot], cluster.origin = micro.size, old_slot


@inline
def _find_heirs(old: Ledger, new: Ledger, merges: np.ndarray, heirs: np.ndarray) -> None:
    """Each old slot's new one. The revision's own merges name the very ids that they went into."""
    old_clusters, new_clusters = old.clusters[: len(heirs)], new.clusters[: new.totals[0].n_slots]
    for slot in range(len(heirs)):
        heirs[slot] = _slot_of(new_clusters, old_clusters[slot].id)
    for merge in range(len(merges)):
        lost = _slot_of(old_clusters, merges[merge, 0])
        if lost != NONE:
            heirs[lost] = _slot_of(new_clusters, merges[merge, 1])
    for slot in range(len(heirs)):
        heirs[slot] = heirs[root(old.parents, slot)]


@routine
def _slot_of(clusters: np.ndarray, id_: int) -> int:
    low, high = 0, len(clusters)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if clusters[middle].id < id_ else (low, middle)
    return low if low < len(clusters) and clusters[low].id == id_ else NONE


@kernel
def hand_on(
    old: Ledger,
    new: Ledger,
    merges: np.ndarray,
    heirs: np.ndarray,
    halved: bool,
    at_once: int,
    row: int,
    time: int,
    events: np.ndarray,
) -> int:
    """Pass what is known of each old cluster to its heir. Returns the number of new `events`.

    `heirs` is working space, with an entry for each old slot.
    """
    _find_heirs(old, new, merges, heirs)
    totals, n_events = new.totals[0], int64(0)
    for slot in range(totals.n_slots):
        cluster = new.clusters[slot]
        if cluster.origin != NONE:
            source = root(old.parents, cluster.origin)
            if not old.clusters[source].announced:
                source = old.clusters[source].origin
            elif not news.is_split(cluster, old.clusters[source], old.totals[0]):
                source = NONE
            cluster.origin = NONE if source == NONE or heirs[source] == slot else heirs[source]

    for slot in range(len(heirs)):
        former = old.clusters[slot]
        if old.parents[slot] != slot:
            continue
        if heirs[slot] != NONE:
            heir = new.clusters[heirs[slot]]
            date_back(heir, former)
            heir.earned += former.earned // 2 if halved else former.earned
            heir.announced |= former.announced
            if former.announced and heir.id != former.id:
                n_events = news.write(events, n_events, row, time, news.MERGED, former.id, heir.id)
        elif former.announced:
            n_events = news.write(events, n_events, row, time, news.DIED, former.id, NONE)

    for slot in range(0 if at_once == news.NOBODY else totals.n_slots):
        n_events = news.consider(new, slot, at_once, row, time, events, n_events)
    totals.n_events += n_events
    return n_events


def renumber(records: Records) -> None:
    """Number the present clusters from 0, and those that are gone from −2 downwards."""
    present, events = records["clusters"]["id"], records["events"]
    named = [events["cluster"], events["other"], records["frames"]["ids"]]
    gone = np.setdiff1d(np.concatenate([ids.ravel() for ids in named]), np.append(present, NONE))
    for ids in named:
        is_gone, is_present = np.isin(ids, gone), np.isin(ids, present)
        ids[is_gone] = -2 - np.searchsorted(gone, ids[is_gone])
        ids[is_present] = np.searchsorted(present, ids[is_present])
    present[:] = np.arange(len(present))
