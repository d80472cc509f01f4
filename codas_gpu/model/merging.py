"""Merging models of different parts of the data. Deterministic, but not the sequential result."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import State
from codas_gpu.engine.choice import open_learner
from codas_gpu.engine.learner import learn_all
from codas_gpu.errors import CapacityError
from codas_gpu.model.history.assembly import merged_history
from codas_gpu.model.snapshot import Snapshot, Tuning
from codas_gpu.model.tuning.kept_rows import Kept, keys_of
from codas_gpu.model.tuning.sampling import Sample
from codas_gpu.model.tuning.tuner import kept_capacity

# A centre stands for samples that lie about it. Absorbed from a full radius away, it would take
# along many that were too far, and that would have founded the micro-clusters through which a
# cluster's parts join. So one of several samples is absorbed only within this share of the radius.
_NARROWING = 0.75


def merged(model: Snapshot, shard: Snapshot, backend: str) -> Snapshot:
    """`model` after taking `shard`'s micro-clusters as weighted samples, with their joins kept.

    Both must have been learned under the same rules and scaling, with no half-life.
    """
    state, other, limit = model.state, shard.state, model.parameters.max_micro_clusters
    takers = np.empty(len(other.counts), np.int64)
    several = other.counts > 1
    for chosen, rules in (several, _narrowed(model.rules)), (~several, model.rules):
        if not chosen.any():
            continue
        learner = open_learner(backend, _resized(state, model.rules, rules), rules)
        taken, _ = learn_all(learner, other.centres[chosen], other.counts[chosen], limit)
        if len(taken) < np.count_nonzero(chosen):
            raise CapacityError.at(learner.seen, limit)
        takers[chosen] = taken
        state = _resized(learner.state(), rules, model.rules)
    # A core micro-cluster weighs `min_samples` or more, so the one that took it is core too.
    ids, core = state.ids[takers], other.ids >= 0
    state = _joined(state, ids[core], ids[other.membership.oldest_members()[core]])
    clock = model.clock._replace(rows=model.clock.rows + shard.clock.rows)
    histories = model.history, shard.history
    history = merged_history(*histories, model.clock.rows, takers, state, model.rules)
    return model._replace(state=state, clock=clock, history=history)


def keeping(model: Snapshot, tuning: Tuning | None, sample: Sample) -> Snapshot:
    """A merged model that goes on with `tuning`, and keeps the rows of the whole input's sample."""
    if tuning is None:
        return model
    most = kept_capacity(tuning.given, sample.rows.shape[1])
    rows, positions, _ = sample.at_most(most).without_blanks(model.scaling)
    kept = Kept(rows, positions, np.ones(len(rows), np.int64), keys_of(positions))
    return model._replace(tuning=tuning._replace(kept=kept))


def _narrowed(rules: Rules) -> Rules:
    """Rules with a smaller radius and, to the bit, the same reach."""
    reach, radius = rules.link * rules.radius, _NARROWING * rules.radius
    while reach / radius * radius != reach:
        radius *= 0.9999
    return rules._replace(radius=radius, link=reach / radius)


def _resized(state: State, old: Rules, new: Rules) -> State:
    """The state with its spreads in proportion to a new radius, which none may exceed."""
    spreads = state.spreads * (new.squared_radius / old.squared_radius)
    return state._replace(spreads=np.minimum(spreads, new.squared_radius))


def _joined(state: State, these: np.ndarray, those: np.ndarray) -> State:
    """The state in which each of `these` clusters is one with its counterpart in `those`."""
    ids, merges, next_id, _ = state.membership
    pairs = coo_array((np.ones(len(these)), (these, those)), shape=(next_id, next_id))
    _, component = connected_components(pairs, directed=False)
    kept = np.unique(component, return_index=True)[1][component]  # the lowest id of each
    lost = np.flatnonzero(kept != np.arange(next_id))
    merges = np.concatenate([merges, np.column_stack([lost, kept[lost], np.zeros_like(lost)])])
    membership = state.membership._replace(ids=np.append(kept, -1)[ids], merges=merges)
    return state._replace(membership=membership)
