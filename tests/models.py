"""Compares fitted estimators, to the bit."""

from tests.equivalence import assert_same_state


def assert_same_model(actual, expected):
    assert_same_state(actual._model, expected._model)
