"""One review: chooses, from the kept rows, the scaling, rules and clusters to go on with.

docs/algorithm.md defines the steps. Nothing here changes the learner that is reviewed.
"""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.parameters import Parameters, Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import Membership
from codas_gpu.engine.learner import Learner
from codas_gpu.model.tuning.given_link import suited_to_link
from codas_gpu.model.tuning.grouping import grouping
from codas_gpu.model.tuning.handover import after_rebuild, settled_clusters
from codas_gpu.model.tuning.kept_rows import Kept
from codas_gpu.model.tuning.replay import Replay, replayed
from codas_gpu.model.tuning.starting import chosen_scaling, radius_for
from codas_gpu.model.tuning.survey import Survey, survey

# Standardising is revised when a column's deviation is off by more than this factor: the first
# while the kept rows are all that the stream has had, and the second afterwards.
_YOUNG_DRIFT, _MATURE_DRIFT = 1.1, 2.0


class Evidence(NamedTuple):
    """What a review goes by, beside the learner."""

    given: Parameters
    kept: Kept
    scaling: Scaling
    active: np.ndarray  # for each micro-cluster, whether it has had a sample since the last review
    growth: float  # the factor by which the counts will grow before the next review
    surveyed: Survey | None = None  # the survey of the kept rows, if there is one already
    may_replay: bool = True


class Verdict(NamedTuple):
    rules: Rules
    scaling: Scaling
    membership: Membership | None  # None where the clusters are simply to be rebuilt
    replay: Replay | None  # the new micro-clusters, if there are any


def review(learner: Learner, evidence: Evidence, limit: int) -> Verdict | None:
    """What the stream should go on with, or None if it should stay as it is."""
    given, kept, rules = evidence.given, evidence.kept, learner.rules
    scaling = _revised_scaling(evidence, learner) if evidence.may_replay else evidence.scaling
    rows = scaling.apply(kept.rows)
    found = evidence.surveyed
    if not found and not given.all_given:
        copies = kept.copies()
        least = (given.min_samples or 0) * int(copies.sum()) / max(int(learner.counts().sum()), 1)
        found = survey(rows, learner.neighbours, least, copies)
        if evidence.may_replay:
            found = suited_to_link(found, given, least, learner)
    if found and given.radius is None and evidence.may_replay:
        low, high = found.radii
        if scaling is not evidence.scaling or not low <= rules.radius <= high:
            rules = rules._replace(radius=radius_for(found, rows))

    replay = None
    if rules.radius != learner.rules.radius or scaling is not evidence.scaling:
        replay = replayed(learner, kept, evidence.scaling, scaling, rules, limit)
        if replay is None:
            return review(learner, evidence._replace(may_replay=False), limit)

    groups = None
    if found and not given.all_given:
        state = (replay.learner if replay else learner).state()
        groups, min_samples, link = grouping(
            found, state, rules, given, evidence.growth, learner.neighbours
        )
        rules = rules._replace(min_samples=int(min_samples), link=float(link))
    if groups is not None:
        spared = evidence.active if given.min_samples is None else None
        membership = settled_clusters(learner, replay, groups, rules.min_samples, spared)
        return Verdict(rules, scaling, membership, replay)
    if replay:
        return Verdict(rules, scaling, after_rebuild(learner, replay, rules), replay)
    return None if rules == learner.rules else Verdict(rules, scaling, None, None)


def _revised_scaling(evidence: Evidence, learner: Learner) -> Scaling:
    """The scaling that the kept rows call for; the present object itself if that is near enough."""
    old, new = evidence.scaling, chosen_scaling(evidence.given, evidence.kept.rows)
    is_young = evidence.kept.weights.sum() == learner.seen
    if old.deviation is None or new.deviation is None:
        return new if new.kind != old.kind and (is_young or new.kind) else old
    drift = _YOUNG_DRIFT if is_young else _MATURE_DRIFT
    off = (new.deviation > drift * old.deviation) | (old.deviation > drift * new.deviation)
    return new if off.any() else old
