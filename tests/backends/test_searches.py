"""The contract's searches, on inputs large enough for every index, against plain NumPy."""

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from codas_gpu import datasets
from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import Membership, State
from codas_gpu.engine.choice import open_learner
from codas_gpu.reference import distance
from tests.equivalence import assert_same_bits
from tests.streams import STREAMS

NAMES = ["sheet-2", "lattice-3", "blobs-4", "lattice-6", "tiny_radius-16", "identical_rows-20"]
NAMES += ["sheet-24", "huge_outlier-40", "unlike_first_batch-64", "no_structure-96", "blobs-128"]
NAMES += ["smallest_scale-8", "largest_scale-8", "moved_far-32"]


def learners(backend, state, rules):
    return [open_learner(name, state, rules) for name in (backend.name, "reference")]


def state_of(centres, ids):
    """Micro-clusters of count 1. Their clusters are settled, so they may be in reach."""
    size = len(centres)
    membership = Membership(ids, np.empty((0, 3), np.int64), next_id=size, settled=size)
    return State(
        centres.astype(np.float64), np.ones(size, np.int64), np.ones(size), membership, size
    )


@pytest.mark.parametrize("name", NAMES)
def test_neighbours(backend, name):
    X, parameters = STREAMS[name](backend.rows // 2)
    learner, reference = learners(backend, State.empty(X.shape[1]), Rules(1.0))
    some, near = X[: len(X) // 5], 4 * parameters["radius"] ** 2
    for queries, points, count, cutoff in [
        (X, X, 20, np.inf),
        (some, X[len(some) :], 1, np.inf),
        (some, X, 7, near),
        (some[:3], X[:5], 8, np.inf),
    ]:
        with np.errstate(over="ignore"):
            expected = reference.neighbours(queries, points, count, cutoff)
        actual = learner.neighbours(queries, points, count, cutoff)
        np.testing.assert_array_equal(actual.who, expected.who)
        assert_same_bits(actual.squares, expected.squares)


def test_neighbours_among_embeddings_with_many_copies(backend):
    X, _ = datasets.embeddings(backend.rows // 2, 96, 20)
    X[::2] = X[np.arange(0, len(X), 2) % 6]
    learner, reference = learners(backend, State.empty(96), Rules(1.0))
    actual, expected = learner.neighbours(X, X, 16), reference.neighbours(X, X, 16)
    np.testing.assert_array_equal(actual.who, expected.who)
    assert_same_bits(actual.squares, expected.squares)


@pytest.mark.parametrize("name", NAMES)
def test_the_nearest_core_of_many_rows_and_of_few(backend, name):
    X, parameters = STREAMS[name](backend.rows)
    centres, rules = X[::7], Rules(parameters["radius"])
    ids = np.where(np.arange(len(centres)) % 3, np.arange(len(centres)), -1)
    learner, reference = learners(backend, state_of(centres, ids), rules)
    labels, ratios = reference.nearest_core(X, anywhere=True)
    for rows in (slice(2), slice(70), slice(None)):
        found, found_ratios = learner.nearest_core(X[rows], anywhere=True)
        np.testing.assert_array_equal(found, labels[rows])
        assert_same_bits(found_ratios, ratios[rows])
        found, found_ratios = learner.nearest_core(X[rows], anywhere=False)
        within = ratios[rows] < 1
        np.testing.assert_array_equal(found_ratios < 1, within)
        np.testing.assert_array_equal(found[within], labels[rows][within])


@pytest.mark.parametrize("link", [0.3, 0.6, 4.0])
@pytest.mark.parametrize("name", NAMES)
def test_a_rebuild_finds_the_components(backend, name, link):
    X, parameters = STREAMS[name](min(backend.rows, 1100) if link > 0.5 else backend.rows // 5)
    rules = Rules(parameters["radius"], min_samples=1, link=link)
    learner = open_learner(backend.name, state_of(X, np.arange(len(X))), rules)
    learner.rebuild(rules, allowance=False)
    X = X.astype(np.float64)
    in_reach = np.array([distance(x, X) < rules.squared_reach for x in X])
    _, expected = connected_components(in_reach, directed=False)
    np.testing.assert_array_equal(
        np.unique(learner.membership().ids, return_inverse=True)[1], expected
    )
