"""Compares a model with the reference, to the bit."""

from itertools import pairwise

import numpy as np

from codas_gpu.core.parameters import Parameters
from codas_gpu.model.model import Model
from codas_gpu.model.model_file.contents import differences


def start(X, parameters, backend):
    return Model.start(
        Parameters(**{"min_samples": 5, "link": 1.5} | parameters), X, backend, whole=True
    )


def assert_same_bits(actual, expected, what=""):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), what
    np.testing.assert_array_equal(actual.view(np.int64), expected.view(np.int64), err_msg=what)


def assert_same_state(model, reference):
    """Both would write the same model file, but for the command line's record."""
    assert model.sizes() == reference.sizes()
    assert not differences(model.snapshot(), reference.snapshot())


def learn_in_pieces(model, X, cuts):
    return np.concatenate([model.learn(X[a:b]) for a, b in pairwise([0, *cuts, len(X)])])


def assert_equals_reference(X, parameters, backend, cuttings=((),)):
    """Learn `X` once for each list of cuts, then predict and score. Returns the last model."""
    reference = start(X, parameters, "reference")
    arrival = reference.learn(X)
    some = X[:: max(1, len(X) // 150)]
    queries = np.concatenate([some, some[::3] / 2 + np.roll(some, 1, axis=0)[::3] / 2])
    labels, scores = reference.predict(queries), reference.score(queries)
    for cuts in cuttings:
        model = start(X, parameters, backend)
        assert_same_bits(learn_in_pieces(model, X, cuts), arrival, "arrival labels")
        assert_same_state(model, reference)
        assert_same_bits(model.predict(queries), labels, "predictions")
        assert_same_bits(model.score(queries), scores, "scores")
    return model
