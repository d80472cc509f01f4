"""A learner on the CUDA backend beside the reference, below the model and its tuning."""

import numpy as np

from codas_gpu.core.parameters import MOST_MICRO_CLUSTERS, Rules
from codas_gpu.core.state import State
from codas_gpu.engine.choice import open_learner


def empty_learner(backend, X, parameters):
    return open_learner(backend, State.empty(X.shape[1]), Rules(**parameters))


def learn(learner, X, weights=None):
    """The arrival labels, the micro-clusters and the distances of all of `X`."""
    parts, done = [], 0
    while done < len(X):
        rest = slice(done, done + learner.batch_rows)
        given = None if weights is None else weights[rest]
        arrivals = learner.learn(X[rest], given, MOST_MICRO_CLUSTERS)
        parts.append([np.array(each) for each in arrivals[:3]])
        done += len(arrivals.labels)
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def assert_all_equal(actual, expected):
    """Two nests of tuples and lists hold the same arrays and numbers."""
    if isinstance(expected, tuple | list):
        for ours, theirs in zip(actual, expected, strict=True):
            assert_all_equal(ours, theirs)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def assert_same_learning(learner, reference):
    assert learner.rules == reference.rules
    assert_all_equal(learner.state().canonical(), reference.state().canonical())


def assert_learns_as_the_reference(X, parameters):
    """All of `X` is offered at once, so the backend alone cuts it. Returns the CUDA learner."""
    learner, reference = (empty_learner(each, X, parameters) for each in ("cuda", "reference"))
    assert_all_equal(learn(learner, X), learn(reference, X))
    assert_same_learning(learner, reference)
    return learner
