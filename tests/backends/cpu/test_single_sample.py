"""One sample at a time is the same as a batch."""

import numpy as np
import pytest

from codas_gpu.errors import CapacityError
from tests.equivalence import assert_same_state, start
from tests.streams import STREAMS

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")
NAMES = ["sheet-2", "lattice-3", "all_found-2", "forgetting-2", "unit_scale-3"]
NAMES += ["sheet-24", "all_found-50", "forgetting-24", "huge_outlier-40", "unit_scale-40"]


@pytest.mark.parametrize("name", NAMES)
def test_single_samples_equal_the_reference(name):
    X, parameters = STREAMS[name](900)
    model, reference = start(X, parameters, "cpu"), start(X, parameters, "reference")
    for row, x in enumerate(X):
        assert model.predict_one(x.tolist()) == reference.predict(x[None])[0]
        assert model.learn_one(x.tolist()) == reference.learn(x[None])[0]
        if row % 400 == 399:  # a batch in between ends the short cut
            np.testing.assert_array_equal(model.learn(X[:5]), reference.learn(X[:5]))
    assert_same_state(model, reference)
    the_long_way = model.learner.work["grid"] + model.learner.work["screen"]
    assert the_long_way < len(X) / 10


def test_single_samples_are_standardised_and_checked_as_a_batch_is():
    X = STREAMS["sheet-2"](300)[0] * [1e-20, 1e3]
    parameters = {"radius": 0.3, "scale": "standard"}
    model, reference = start(X, parameters, "cpu"), start(X, parameters, "reference")
    assert [model.learn_one(x) for x in X.tolist()] == reference.learn(X).tolist()
    with pytest.raises(ValueError, match="after scaling"):
        model.learn_one([1e90, 0])
    assert_same_state(model, reference)


def test_single_samples_stop_at_the_limit():
    model = start(np.zeros((1, 1)), {"radius": 0.1, "max_micro_clusters": 3}, "cpu")
    for x in range(3):
        model.learn_one([x])
    with pytest.raises(CapacityError):
        model.learn_one([3])
    assert model.seen == 3
