"""Enters each sample in the ledger, in one pass over what the learner reports of a stretch."""

from typing import Any

import numpy as np
from numba import int64, uint64

from codas_gpu.core.disjoint_set import root
from codas_gpu.model.history import news
from codas_gpu.model.history.ledger import N_EXEMPLARS, NONE, Ledger
from codas_gpu.model.history.timeline import add_frame
from codas_gpu.runtime.jit import inline, kernel, routine
from codas_gpu.runtime.prefetching import prefetch

_WORST = N_EXEMPLARS - 1
_SAMPLES_AHEAD = 16  # a micro-cluster's record is fetched from memory this long before it is needed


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
    n_events = next_join = sample = int64(0)  # a literal would compile each step twice
    while True:
        stop = joins[next_join, 0] if next_join < len(joins) else len(labels)
        sample = _enter_plain(
            ledger, labels, takers, distances, rows, weights, times, time, sample, stop
        )
        if sample == len(labels):
            ledger.totals[0].n_events += n_events
            ledger.totals[0].last_row = rows[sample - 1]
            return n_events

        first_join = next_join
        while next_join < len(joins) and joins[next_join, 0] == sample:
            next_join += 1
        row, micro, totals = rows[sample], ledger.micro[takers[sample]], ledger.totals[0]
        weight = weights[sample] if len(weights) else 1
        time = times[sample] if len(times) else time
        if not micro.size:
            _found(micro, row, time)
        elif distances[sample] <= micro.distances[_WORST]:
            offer_exemplar(micro, row, distances[sample])
        micro.last_row, micro.last_time = row, time
        _add(totals, weight, row)

        if labels[sample] >= 0:
            partners, was_core = joins[first_join:next_join], micro.slot != NONE
            if not was_core:
                _make_core(ledger, micro, labels[sample], partners)
            if len(partners):
                n_events = _merge(ledger, micro.slot, partners, row, time, events, n_events)
            micro.slot = root(ledger.parents, micro.slot)
            cluster = ledger.clusters[micro.slot]
            _add(cluster, weight, row)
            totals.largest = max(totals.largest, cluster.size)
            if not cluster.announced:
                cluster.earned += weight if was_core else 0
                n_events = news.consider(
                    ledger, micro.slot, news.NOBODY, row, time, events, n_events
                )
        _add(micro, weight, row)
        if row >= totals.frame_due:
            add_frame(ledger, row, time)
        sample += 1


@inline
def _enter_plain(
    ledger: Ledger,
    labels: np.ndarray,
    takers: np.ndarray,
    distances: np.ndarray,
    rows: np.ndarray,
    weights: np.ndarray,
    times: np.ndarray,
    time: int,
    start: int,
    stop: int,
) -> int:
    """The quick way for most samples: those that only add to the sums. Returns the first other one.

    Unsigned indexes spare Numba's test for negative ones.
    """
    totals, last = ledger.totals[0], uint64(len(takers) - 1)
    size, row_sum, largest = totals.size, totals.row_sum, totals.largest  # kept in registers
    sample, frame_due = uint64(start), totals.frame_due
    while sample < uint64(stop):
        ahead = int64(takers[min(sample + uint64(_SAMPLES_AHEAD), last)])
        prefetch(ledger.micro, ahead)
        row, micro = rows[sample], ledger.micro[uint64(takers[sample])]
        if not micro.size or distances[sample] <= micro.distances[_WORST] or row >= frame_due:
            break
        weight = weights[sample] if len(weights) else 1
        if labels[sample] >= 0:
            if micro.slot == NONE:
                break
            cluster = ledger.clusters[uint64(micro.slot)]
            if not cluster.announced or cluster.id != labels[sample]:
                break
            _add(cluster, weight, row)
            largest = max(largest, cluster.size)
        _add(micro, weight, row)
        micro.last_row, micro.last_time = row, times[sample] if len(times) else time
        size, row_sum = size + weight, row_sum + np.float64(weight) * row
        sample += uint64(1)
    totals.size, totals.row_sum, totals.largest = size, row_sum, largest
    return int64(sample)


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
def _make_core(ledger: Ledger, micro: Any, label: int, joins: np.ndarray) -> None:
    """Put a micro-cluster in the cluster that its sample's label names, which may be a new one."""
    totals = ledger.totals[0]
    micro.slot = _lowest_slot(ledger, totals.n_slots, joins)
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
    parents, lowest = ledger.parents, _lowest_slot(ledger, root(ledger.parents, own), joins)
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


@inline
def _lowest_slot(ledger: Ledger, lowest: int, joins: np.ndarray) -> int:
    for join in range(len(joins)):
        lowest = min(lowest, root(ledger.parents, ledger.micro[joins[join, 2]].slot))
    return lowest
