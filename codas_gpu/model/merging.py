"""Merging models of different parts of the data. Deterministic, but not the sequential result."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import State
from codas_gpu.engine.choice import open_learner
from codas_gpu.model.input import as_samples
from codas_gpu.model.model import Snapshot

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
        members = np.flatnonzero(chosen)
        for batch in np.split(members, range(learner.batch_rows, len(members), learner.batch_rows)):
            samples = as_samples(other.centres[batch])
            takers[batch] = learner.take(samples, other.counts[batch], limit)
        state = _resized(learner.state(), rules, model.rules)
    # A core micro-cluster weighs `min_samples` or more, so the one that took it is core too.
    ids, core = state.ids[takers], other.ids >= 0
    return model._replace(state=_joined(state, ids[core], ids[other.oldest_members()[core]]))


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
    pairs = coo_array((np.ones(len(these)), (these, those)), shape=(state.next_id,) * 2)
    _, component = connected_components(pairs, directed=False)
    kept = np.unique(component, return_index=True)[1][component]  # the lowest id of each
    lost = np.flatnonzero(kept != np.arange(state.next_id))
    return state._replace(
        ids=np.append(kept, -1)[state.ids],
        merges=np.concatenate([state.merges, np.column_stack([lost, kept[lost]])]),
    )
