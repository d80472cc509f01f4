"""From a review's groups to clusters: which old ids they inherit, and which clusters are spared."""

import numpy as np

from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import Membership
from codas_gpu.engine.learner import Learner
from codas_gpu.engine.rebuild import offers, with_ids_handed_on
from codas_gpu.model.tuning.grouping import NO_EVIDENCE
from codas_gpu.model.tuning.neighbourhoods import NOISE
from codas_gpu.model.tuning.replay import Replay


def settled_clusters(
    learner: Learner,
    replay: Replay | None,
    groups: np.ndarray,
    min_samples: int,
    active: np.ndarray | None,
) -> Membership:
    """A settled cluster for each group of the new micro-clusters, and for each that is spared.

    `active` says which former micro-clusters have had a sample since the last review. A cluster
    with an active member is not dropped, unless it gathers samples no faster than the noise around
    it does. With None, only the micro-clusters that reach `min_samples` can be core.
    """
    old = learner.membership()
    counts = (replay.learner if replay else learner).counts()
    everyone = np.arange(len(counts))
    sources, holders, weights = replay[1:4] if replay else (everyone, everyone, counts)
    voters = old.ids[sources]

    # Each new micro-cluster's former cluster, and the group that is heir to that cluster.
    former, heirs = np.full(len(counts), -1), np.full(len(counts), -1)
    voting = voters >= 0
    held, ids = offers(holders[voting], voters[voting], weights[voting])
    former[held] = ids
    voting &= groups[holders] >= 0
    offered, chosen = offers(voters[voting], groups[holders[voting]], weights[voting])
    has_heir = np.isin(former, offered)
    heirs[has_heir] = chosen[np.searchsorted(offered, former[has_heir])]

    stays = (groups == NO_EVIDENCE) & (former >= 0)
    if active is None:
        stays &= counts >= min_samples
    else:
        noise_level = counts[(groups == NOISE) & (former < 0)].max(initial=0)
        is_live = np.isin(former, old.ids[active & (old.ids >= 0)])
        stands_out = np.isin(former, former[counts > noise_level])
        stays |= (groups == NOISE) & ~has_heir & is_live & stands_out
    unused = int(groups.max(initial=0)) + 1  # numbers from here on name no group yet
    groups = np.where(stays, np.where(has_heir, heirs, unused + len(counts) + former), groups)
    groups = np.where((groups < 0) & (counts >= min_samples), unused + everyone, groups)

    named = old._replace(ids=groups.clip(min=-1)).oldest_members()
    new = with_ids_handed_on(old, named, (voters, holders, weights), learner.halvings)
    return new._replace(settled=new.next_id)


def after_rebuild(learner: Learner, replay: Replay, rules: Rules) -> Membership:
    """The clusters that a plain rebuild makes of new micro-clusters, under the ids they inherit."""
    old = learner.membership()
    replay.learner.rebuild(rules, allowance=False)
    groups = replay.learner.membership().oldest_members()
    votes = old.ids[replay.sources], replay.holders, replay.weights
    return with_ids_handed_on(old, groups, votes, learner.halvings)._replace(settled=0)
