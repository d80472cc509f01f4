"""Carries the ledger over a halving, a rebuild, a review or a renumbering."""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.disjoint_set import root
from codas_gpu.core.state import Membership
from codas_gpu.model.history import news
from codas_gpu.model.history.arrivals import date_back, offer_exemplar, open_cluster, take_in
from codas_gpu.model.history.ledger import MICRO, N_EXEMPLARS, NONE, Ledger
from codas_gpu.runtime.jit import inline, kernel

# A halving lengthens the exemplars' distances by this factor, so that newer rows replace them.
_EXEMPLAR_AGEING = 1.125


class Revision(NamedTuple):
    """A halving, a rebuild, a review or a renumbering that has just taken place.

    The arrays list the parts that the present micro-clusters are made of. A part is a whole former
    micro-cluster or, where a review learned its kept rows again, one of those rows.
    """

    cause: str  # "halving", "rebuild", "review" or "renumbering"
    before: Membership
    sources: np.ndarray  # each part's former micro-cluster
    holders: np.ndarray  # and its present one
    positions: np.ndarray | None = None  # a kept row's place in the stream; -1 for other parts
    distances: np.ndarray | None = None  # a kept row's D to the centre that absorbed it, or inf


def recombined(old: np.ndarray, revision: Revision, n_micro: int) -> np.ndarray:
    """The records of micro-clusters that were made anew of parts of the `old` ones."""
    new = np.zeros(n_micro, MICRO)
    shares = np.bincount(revision.sources)[revision.sources]
    _recombine(old, new, *revision[2:], shares, np.zeros(n_micro, np.int64))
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
        elif row != NONE and distances[part] < np.inf:
            offer_exemplar(micro, row, distances[part])
        micro.size += weight
        micro.row_sum += weight * (source.row_sum / source.size if row == NONE else row)
        date_back(micro, source)
        if source.last_row > micro.last_row:
            micro.last_row, micro.last_time = source.last_row, source.last_time
        if weight > heaviest[holders[part]]:
            heaviest[holders[part]], micro.slot = weight, source.slot


def revised(
    old: Ledger, micro: np.ndarray, counts: np.ndarray, membership: Membership, halved: bool
) -> tuple[Ledger, np.ndarray]:
    """A new ledger of the records `micro`, which still name old slots; and each old slot's new one.

    Its clusters have their sizes and ids, and `inherit` does the rest.
    """
    present = membership.cluster_ids()
    new = Ledger(
        micro,
        np.empty(len(micro), old.clusters.dtype),
        np.arange(len(micro)),
        old.totals.copy(),
        old.frames,
    )
    ageing = _EXEMPLAR_AGEING if halved else 1.0
    _regroup(new, counts, membership.ids, present, ageing, np.zeros(len(present), np.int64))

    heirs = np.empty(old.totals["n_slots"][0], np.int64)
    _find_heirs(old, old.clusters["id"][: len(heirs)].copy(), present, membership.merges, heirs)
    return new, heirs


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
        micro.size, micro.slot = counts[i], _place(present, ids[i])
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


@kernel
def _find_heirs(
    old: Ledger, ids: np.ndarray, present: np.ndarray, merges: np.ndarray, heirs: np.ndarray
) -> None:
    """A cluster that the revision has merged is listed with the very id that it went into."""
    for slot in range(len(heirs)):
        heirs[slot] = _place(present, ids[slot])
    for merge in range(len(merges)):
        lost = _place(ids, merges[merge, 0])
        if lost != NONE:
            heirs[lost] = _place(present, merges[merge, 1])
    for slot in range(len(heirs)):
        heirs[slot] = heirs[root(old.parents, slot)]


@inline
def _place(ascending: np.ndarray, value: int) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low if low < len(ascending) and ascending[low] == value else NONE


@kernel
def inherit(
    old: Ledger,
    new: Ledger,
    heirs: np.ndarray,
    halved: bool,
    at_once: int,
    row: int,
    time: int,
    events: np.ndarray,
) -> int:
    """Hand on what is known of each old cluster. Returns the number of `events` written."""
    totals, n_events = new.totals[0], 0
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

    for slot in range(0 if at_once == news.NEITHER else totals.n_slots):
        n_events = news.consider(new, slot, at_once, row, time, events, n_events)
    totals.n_events += n_events
    return n_events
