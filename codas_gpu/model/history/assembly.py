"""Histories that no stream has made: for a model that comes without one, and for merged models."""

import numpy as np

from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import State
from codas_gpu.model.clock import Clock
from codas_gpu.model.history.landmarks import Standings, renewal_interval
from codas_gpu.model.history.ledger import MICRO, NONE
from codas_gpu.model.history.news import FEWEST_LARGE
from codas_gpu.model.history.records import (
    Records,
    empty_records,
    landmark_records,
    ledger_of,
    records_of,
)
from codas_gpu.model.history.revisions import recombined, regrouped


def blank_history(state: State, rules: Rules, clock: Clock) -> Records:
    """Each micro-cluster counts as seen from the first row to the last.

    The clusters of some size count as announced.
    """
    if not state.seen:
        return empty_records(state.centres.shape[1])
    micro = np.zeros(len(state.counts), MICRO)
    micro["size"], micro["row_sum"], micro["last_row"] = 1, (clock.rows - 1) / 2, clock.rows - 1
    micro["first_time"], micro["last_time"] = clock.start, clock.latest
    micro["exemplars"], micro["distances"] = NONE, np.inf
    records = _assembled(micro, state, rules)
    records["clusters"]["announced"] = records["clusters"]["size"] >= FEWEST_LARGE
    return records


def merged_history(
    ours: Records, theirs: Records, offset: int, takers: np.ndarray, state: State, rules: Rules
) -> Records:
    """The history once `takers` have absorbed the micro-clusters of a shard.

    The shard's first row is row `offset` of the whole. Events and the timeline start afresh.
    """
    shard = theirs["micro"].copy()
    for rows in shard["first_row"], shard["last_row"], shard["exemplars"]:
        rows += np.where(rows == NONE, 0, offset)
    shard["row_sum"] += shard["size"] * float(offset)
    parts = np.concatenate([ours["micro"], shard]).astype(MICRO)
    holders = np.concatenate([np.arange(len(ours["micro"])), takers])
    whole = np.full(len(parts), NONE), np.zeros(len(parts))
    micro = recombined(parts, np.arange(len(parts)), holders, *whole, len(state.counts))
    return _assembled(micro, state, rules)


def _assembled(micro: np.ndarray, state: State, rules: Rules) -> Records:
    micro["slot"] = NONE
    records = empty_records(state.centres.shape[1])
    ledger = regrouped(ledger_of(records), micro, state.counts, state.membership, halved=False)
    ledger.totals["last_row"] = micro["last_row"].max(initial=0)
    due = state.seen + renewal_interval(int(state.counts.sum()))
    landmarks = state.centres[Standings.of(ledger, len(micro)).established()]
    return records | records_of(ledger, len(micro)) | landmark_records(landmarks, rules.radius, due)
