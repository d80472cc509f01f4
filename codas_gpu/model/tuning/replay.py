"""Making a model's micro-clusters anew for another radius or another scaling."""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.parameters import LARGEST_COUNT, LARGEST_VALUE, Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import State
from codas_gpu.engine.learner import Learner, learn_all
from codas_gpu.model.tuning.kept_rows import Kept


class Replay(NamedTuple):
    """A learner with new micro-clusters, none of them core, and the parts that it was fed."""

    learner: Learner
    sources: np.ndarray  # each part's former micro-cluster
    holders: np.ndarray  # and its new one
    weights: np.ndarray
    positions: np.ndarray  # a kept row's place in the stream; -1 for a former centre
    distances: np.ndarray


def replayed(
    learner: Learner, kept: Kept, old: Scaling, new: Scaling, rules: Rules, limit: int
) -> Replay | None:
    """Learn the kept rows again. Returns None if that takes more than `limit` micro-clusters.

    If they are all that the stream has had, the result is the model that these rules would have
    made from the start. Otherwise each former micro-cluster's count is shared among the kept rows
    nearest to it, and one that has none is fed in as its centre, so the total count is conserved.
    """
    state = learner.state()
    sources = learner.neighbours(old.apply(kept.rows), state.centres, 1).who[:, 0]
    samples, weights, positions = new.apply(kept.rows), kept.weights, kept.positions
    if state.halvings or weights.sum() < state.seen:
        unheld = np.setdiff1d(np.arange(len(state.counts)), sources)
        centres = state.centres[unheld]
        if new is not old:
            centres = new.apply(old.undo(centres)).clip(-LARGEST_VALUE, LARGEST_VALUE)
        weights = np.concatenate([_shares(state.counts, sources), state.counts[unheld]])
        parts = (
            np.concatenate([samples, centres]),
            np.concatenate([sources, unheld]),
            np.concatenate([positions, np.full(len(unheld), -1)]),
            weights,
        )
        samples, sources, positions, weights = (part[weights > 0] for part in parts)

    empty = State.empty(samples.shape[1])
    empty = empty._replace(seen=state.seen - int(weights.sum()), halvings=state.halvings)
    fresh = learner.restarted(empty, rules._replace(min_samples=LARGEST_COUNT))
    holders, distances = learn_all(fresh, samples, weights, limit)
    if len(holders) < len(samples):
        return None
    return Replay(fresh, sources, holders, weights, positions, distances)


def _shares(counts: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Each count divided evenly among the rows that name it as their source, the latest first."""
    order = np.argsort(sources, kind="stable")
    n_rows = np.bincount(sources, minlength=len(counts))
    later_rows = np.empty(len(sources), np.int64)
    later_rows[order] = np.cumsum(n_rows)[sources[order]] - 1 - np.arange(len(sources))
    each, remainder = np.divmod(counts[sources], n_rows[sources])
    return each + (later_rows < remainder)
