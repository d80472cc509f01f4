"""Every backend equals the reference after a review, whose settled clusters never join."""

import numpy as np
import pytest

from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import Membership, State
from codas_gpu.engine.choice import open_learner
from tests.equivalence import assert_same_bits
from tests.streams import STREAMS

NO_LIMIT = 10**6


def arrival_labels(learner, X):
    labels = []
    while len(labels) < len(X):
        labels += learner.learn(X[len(labels) :][:256], None, NO_LIMIT).labels.tolist()
    return labels


def assert_same_learners(learner, reference):
    actual, expected = learner.state().canonical(), reference.state().canonical()
    for name in ("centres", "counts", "spreads"):
        assert_same_bits(getattr(actual, name), getattr(expected, name), name)
    for name, value in expected.membership._asdict().items():
        np.testing.assert_array_equal(getattr(actual.membership, name), value, name)


def reviewed(learner, n_groups, seed):
    """The core micro-clusters in settled clusters at random, so that many are in reach."""
    old = learner.membership()
    groups = old.next_id + np.random.default_rng(seed).integers(n_groups, size=len(old.ids))
    next_id = old.next_id + n_groups
    return Membership(np.where(old.ids >= 0, groups, -1), old.merges, next_id, settled=next_id)


@pytest.mark.parametrize("n_groups", [1, 3, 1000])
@pytest.mark.parametrize("name", ["sheet-2", "long_reach-2", "lattice-6", "long_reach-24"])
def test_learning_and_halving_among_settled_clusters(backend, name, n_groups):
    X, parameters = STREAMS[name](min(backend.rows, 900))
    rules, empty = Rules(**parameters), State.empty(X.shape[1])
    learner, reference = (open_learner(kind, empty, rules) for kind in (backend.name, "reference"))
    for part, samples in enumerate(np.array_split(X, 6)):
        assert arrival_labels(learner, samples) == arrival_labels(reference, samples)
        assert_same_learners(learner, reference)
        if part in (1, 4):
            membership = reviewed(reference, n_groups, seed=part)
            learner.regroup(membership, rules)
            reference.regroup(membership, rules)
        elif part == 2:
            np.testing.assert_array_equal(learner.halve(), reference.halve())
        elif part == 3:
            learner = learner.restarted(learner.state(), rules)


@pytest.mark.parametrize("d", [1, 5, 40])
def test_a_bridge_joins_the_open_clusters_and_the_lowest_settled_one(backend, d):
    """Three clusters lie in reach of a new core. Their ids are not in the order of their ages."""
    centres = np.zeros((3, d))
    centres[:, 0] = -1.2, -1.3, 1.2
    membership = Membership(np.array([1, 0, 2]), np.empty((0, 3), np.int64), next_id=3, settled=2)
    state = State(centres, np.ones(3, np.int64), np.ones(3), membership, seen=3)
    learner = open_learner(backend.name, state, Rules(1.0, min_samples=1))
    assert arrival_labels(learner, np.zeros((1, d))) == [0]
    assert learner.membership().ids.tolist() == [1, 0, 0, 0]
