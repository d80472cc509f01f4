"""Compares fitted estimators, to the bit."""

import numpy as np

from tests.equivalence import assert_same_state


def assert_same_model(actual, expected):
    assert_same_state(actual._model, expected._model)
    ours, theirs = actual._model.snapshot(), expected._model.snapshot()
    assert ours.review == theirs.review
    np.testing.assert_equal(ours.scaling, theirs.scaling)
