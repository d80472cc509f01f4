"""Each method of the backend's contract gives what the reference gives."""

import numpy as np
import pytest

from codas_gpu.core.state import Membership
from tests.backends.cuda.learners import (
    assert_all_equal,
    assert_same_learning,
    empty_learner,
    learn,
)
from tests.emulator import SMALL, emulated, machine
from tests.streams import STREAMS


def pair(X, parameters):
    return [empty_learner(backend, X, parameters) for backend in ("cuda", "reference")]


def settle(learners, labels_of):
    """Regroup the core micro-clusters as a review would, however near each other they lie."""
    state = learners[-1].state()
    ids = np.where(state.ids >= 0, labels_of(state.centres), -1)
    next_id = int(ids.max()) + 1
    for learner in learners:
        learner.regroup(
            Membership(ids, np.empty((0, 3), np.int64), next_id, next_id), learner.rules
        )


@pytest.mark.parametrize("features", [3, 64, 65, 129, 384, 385, 1024, 1025])
def test_weighted_arrivals_at_the_edges_of_each_fold(cupy, features):
    rng = np.random.default_rng(features)
    X = rng.normal(0, 0.6 / features**0.5, (70, features)) + rng.integers(3, size=(70, 1))
    X[::5] = X[0]  # these do not move their centre
    weights = rng.choice([1, 1, 3, 2**33], len(X))
    learner, reference = pair(X, {"radius": 0.9, "alpha": 0.9, "min_samples": 3})
    assert_all_equal(learn(learner, X, weights), learn(reference, X, weights))
    assert_same_learning(learner, reference)
    assert learner.work["chains"]


@pytest.mark.parametrize("seed", range(6))
def test_settled_clusters_never_join(cupy, seed):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 12, (420, 2))
    X[:140, 0] /= 2  # the later rows found unsettled clusters beside the settled ones
    link, count = rng.choice([1.1, 1.6, 3]), int(rng.integers(1, 4))
    learners = pair(X, {"radius": 0.8, "min_samples": count, "link": link})
    for number, piece in enumerate(np.split(X, 3)):
        assert_all_equal(*(learn(learner, piece) for learner in learners))
        if number == 0:
            settle(learners, lambda centres: rng.integers(7, size=len(centres)))
        elif seed % 2:
            assert_all_equal(*(learner.halve() for learner in learners))
        assert_same_learning(*learners)


def test_settled_clusters_within_reach_do_not_flood_the_joins():
    X = np.random.default_rng(0).uniform(0, 9, (300, 2))
    with emulated():
        learners = pair(X, {"radius": 0.7, "min_samples": 1, "link": 6.0})
        learn(learners[0], X[:200])
        size = learners[0].sizes()[0]
        settle(learners[:1], lambda centres: np.arange(size))
        commit = learners[0]._backend.commit(X[200:], None, 10**6)
    founders = commit.micro.max() + 1 - size
    # Each founder lists one settled cluster, and those of the other founders that it reaches.
    assert len(commit.micro) == 100 and founders > 3
    assert np.count_nonzero(commit.joins[:, 2] < size) == founders
    assert len(commit.joins) <= founders**2


@pytest.mark.parametrize("name", ["sheet-24", "lattice-2", "thin_cluster-16", "huge_outlier-2"])
def test_rebuilds_and_halvings(cupy, name):
    X, parameters = STREAMS[name](200)
    learners = learner, reference = pair(X, parameters)
    for each in learners:
        learn(each, X)
    for link, allowance in [(1.0, True), (2.5, False), (2.0, True), (1e50, False), (1e-50, False)]:
        for each in learners:
            each.rebuild(each.rules._replace(link=link, min_samples=1), allowance)
        assert_same_learning(*learners)
    while reference.sizes()[0]:
        assert_all_equal(learner.halve(), reference.halve())
        assert_same_learning(*learners)
    assert_all_equal(learn(learner, X[:30]), learn(reference, X[:30]))


def test_components_in_several_blocks_of_rows():
    X = np.random.default_rng(0).uniform(0, 12, (150, 2))
    with emulated(SMALL._replace(most_rows=40)):
        learners = pair(X, {"radius": 0.1, "min_samples": 1})
        for each in learners:
            learn(each, X)
            each.rebuild(each.rules._replace(link=10.0), allowance=False)
        assert machine.counts["connect"] > 2 and 1 < learners[0].sizes()[1] < 100
        assert_same_learning(*learners)


def hostile_points(kind, rng):
    if kind == "ties":
        return rng.integers(3, size=(90, 4)).astype(np.float64)
    if kind == "identical":
        return np.ones((40, 5), np.float32)
    if kind == "sorted":
        return np.arange(200.0)[::-1, None] ** 2
    points = rng.normal(size=(90, 40))
    points[3] = 1e100 * (kind == "outlier")
    return points * (1e-160 if kind == "tiny" else 1)


@pytest.mark.parametrize("kind", ["ties", "identical", "sorted", "outlier", "tiny"])
def test_neighbours(cupy, kind):
    points = hostile_points(kind, np.random.default_rng(0))
    learner, reference = pair(points, {"radius": 1.0})
    cutoff = reference.neighbours(points[:1], points, 10).squares[0, -1]
    for arguments in [
        (points, points, 1),
        (points[::9] / 2, points, 45),
        (points[:20], points, 12, cutoff),
        (points[:5], points[:3], 4),
        (points[:5], points[:0], 2),
        (points[:0], points, 2),
    ]:
        assert_all_equal(learner.neighbours(*arguments), reference.neighbours(*arguments))
