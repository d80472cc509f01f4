"""Enters each sample in the ledger, in one pass over what the learner reports of a stretch."""

from typing import Any

import numpy as np

from codas_gpu.core.disjoint_set import root
from codas_gpu.model.history import news
from codas_gpu.model.history.ledger import N_EXEMPLARS, NONE, Ledger
from codas_gpu.model.history.timeline import add_frame
from codas_gpu.runtime.jit import inline, kernel, routine


@kernel
def enter(
    ledger: Ledger,
    labels: np.ndarray,
    takers: np.ndarray,
    distances: np.ndarray,
    joins: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    times: np.ndarray,
    time: int,
    events: np.ndarray,
) -> int:
    """Returns the number of `events` written, which is at most that of samples and joins together.

    `weights` and `times` may be empty. Each sample then weighs 1, and arrives at `time`.
    """
    totals, n_events, next_join = ledger.totals[0], 0, 0
    for sample in range(len(labels)):
        row, micro = rows[sample], ledger.micro[takers[sample]]
        weight = weights[sample] if len(weights) else 1
        time = times[sample] if len(times) else time
        if not micro.size:
            _found(micro, row, time)
        elif distances[sample] <= micro.distances[N_EXEMPLARS - 1]:
            offer_exemplar(micro, row, distances[sample])
        micro.last_row, micro.last_time = row, time

        if labels[sample] >= 0:
            was_core = micro.slot != NONE
            if not was_core:
                _make_core(ledger, micro, labels[sample], joins, next_join, sample)
            first_join = next_join
            while next_join < len(joins) and joins[next_join, 0] == sample:
                next_join += 1
            if next_join > first_join:
                partners = joins[first_join:next_join]
                n_events = _merge(ledger, micro.slot, partners, row, time, events, n_events)
            micro.slot = root(ledger.parents, micro.slot)
            cluster = ledger.clusters[micro.slot]
            _add(cluster, weight, row)
            cluster.earned += weight if was_core else 0
            totals.largest = max(totals.largest, cluster.size)
        _add(micro, weight, row)
        _add(totals, weight, row)

        if labels[sample] >= 0:
            cluster = ledger.clusters[micro.slot]
            if not cluster.announced and news.has_lasted(cluster):
                n_events = news.consider(ledger, micro.slot, row, time, events, n_events)
        if row >= totals.frame_due:
            add_frame(ledger, row, time)
    totals.n_events += n_events
    return n_events


@inline
def _add(record: Any, weight: int, row: int) -> None:
    record.size += weight
    record.row_sum += np.float64(weight) * row


@inline
def _found(micro: Any, row: int, time: int) -> None:
    micro.slot, micro.first_row, micro.first_time = NONE, row, time
    for at in range(N_EXEMPLARS):
        micro.exemplars[at], micro.distances[at] = NONE if at else row, np.inf


@inline
def offer_exemplar(micro: Any, row: int, distance: float) -> None:
    """Put a row among the exemplars, if they are not all nearer to the centre.

    It replaces one at the very same distance, which is most likely a repeat of it.
    """
    exemplars, distances = micro.exemplars, micro.distances
    place = 0
    while place < N_EXEMPLARS and distances[place] < distance:
        place += 1
    if place == N_EXEMPLARS:
        return
    if distances[place] != distance:
        for at in range(N_EXEMPLARS - 1, place, -1):
            exemplars[at], distances[at] = exemplars[at - 1], distances[at - 1]
    exemplars[place], distances[place] = row, distance


@inline
def _make_core(
    ledger: Ledger, micro: Any, label: int, joins: np.ndarray, next_join: int, sample: int
) -> None:
    """Put a micro-cluster in the cluster that its sample's label names, which may be a new one."""
    totals = ledger.totals[0]
    micro.slot = totals.n_slots
    while next_join < len(joins) and joins[next_join, 0] == sample:
        micro.slot = min(micro.slot, root(ledger.parents, ledger.micro[joins[next_join, 2]].slot))
        next_join += 1
    cluster = ledger.clusters[micro.slot]
    if micro.slot == totals.n_slots:
        totals.n_slots += 1
        ledger.parents[micro.slot] = micro.slot
        open_cluster(cluster, label)
    take_in(cluster, micro)


@inline
def open_cluster(cluster: Any, id_: int) -> None:
    cluster.id, cluster.origin, cluster.announced, cluster.earned = id_, NONE, 0, 0
    cluster.size, cluster.row_sum, cluster.first_row = 0, 0.0, NONE


@inline
def take_in(whole: Any, part: Any) -> None:
    """Add a micro-cluster's or a cluster's samples to those of a cluster."""
    whole.size += part.size
    whole.row_sum += part.row_sum
    date_back(whole, part)


@inline
def date_back(whole: Any, part: Any) -> None:
    if whole.first_row == NONE or part.first_row < whole.first_row:
        whole.first_row, whole.first_time = part.first_row, part.first_time


@routine
def _merge(
    ledger: Ledger, own: int, joins: np.ndarray, row: int, time: int, events: np.ndarray, at: int
) -> int:
    """Merge the clusters that one sample has joined. Returns the new number of `events`.

    Backends list a sample's joins in any order, so they are taken here in the order of their ids.
    """
    parents, lowest = ledger.parents, root(ledger.parents, own)
    for join in range(len(joins)):
        lowest = min(lowest, root(parents, ledger.micro[joins[join, 2]].slot))
    while True:
        following = root(parents, own)
        for join in range(len(joins)):
            slot = root(parents, ledger.micro[joins[join, 2]].slot)
            if slot != lowest and (following == lowest or slot < following):
                following = slot
        if following == lowest:
            return at
        parents[following] = lowest
        kept, lost = ledger.clusters[lowest], ledger.clusters[following]
        if lost.size > kept.size:
            kept.origin = lost.origin
        take_in(kept, lost)
        kept.earned += lost.earned
        if lost.announced:
            kept.announced = 1
            at = news.write(events, at, row, time, news.MERGED, lost.id, kept.id)
