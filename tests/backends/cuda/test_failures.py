"""Whichever request to the driver fails, the model is that of the samples that it has seen."""

from contextlib import suppress
from functools import cache
from itertools import count

import numpy as np
import pytest

from codas_gpu.backends.cuda import open_backend
from codas_gpu.backends.memory import to_host
from tests.backends.cuda.learners import (
    assert_all_equal,
    assert_same_learning,
    empty_learner,
    learn,
)
from tests.emulator import SMALL, emulated, machine
from tests.equivalence import assert_same_bits, assert_same_state, start

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")

# A walk, chains, three pages, joins and a growing model.
X = np.random.default_rng(0).uniform(0, 3.5, (12, 2)).astype(np.float32)
PARAMETERS = {"radius": 1.0, "min_samples": 2, "link": 2.0}
LIMITS = SMALL._replace(first_walk=4, page_bytes=4 * X[0].nbytes)
ERRORS = MemoryError, machine.CUDARuntimeError, machine.CUDADriverError, machine.CUBLASError
KINDS = {"allocation", "pinned allocation", "copy", "launch", "product", "fill", "wait", "free"}

# Which requests are refused, given the number of the first, and whether for lack of memory.
FAULTS = {
    "one error": (lambda first: lambda number, kind: number == first, False),
    "no memory from then on": (lambda first: lambda number, kind: number >= first, True),
}


@cache
def reference_of(rows):
    learner = empty_learner("reference", X, PARAMETERS)
    return learner, learn(learner, X[:rows])[0] if rows else np.empty(0, np.int64)


@pytest.mark.parametrize("fault", FAULTS)
def test_each_request_of_learning_fails_in_turn(fault):
    refusing, for_memory = FAULTS[fault]
    stops = set()
    with emulated(LIMITS):
        for first in count():
            learner = empty_learner("cuda", X, PARAMETERS)
            learner.release()
            with machine.failing(refusing(first), for_memory) as requests, suppress(*ERRORS):
                learner.learn(X, None, 100)
            seen = learner.seen
            stops.add(seen)
            assert_same_learning(learner, reference_of(seen)[0])
            if len(requests) <= first:
                break
            if seen < len(X):
                assert_all_equal(learn(learner, X[seen:])[0], reference_of(len(X))[1][seen:])
                assert_same_learning(learner, reference_of(len(X))[0])
    assert set(requests) == KINDS and stops == {0, 4, 8, len(X)}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_model_that_forgets_is_that_of_its_first_samples(fault):
    """With device input, the check of the values and the copy of the labels can fail too."""
    refusing, for_memory = FAULTS[fault]
    parameters, stops = PARAMETERS | {"half_life": 5}, set()
    labels = start(X, parameters, "reference").learn(X)
    with emulated(LIMITS) as cupy:
        samples, model = cupy.asarray(X), start(X, parameters, "cuda")
        with machine.failing(lambda *_: False) as requests:
            model.learn(samples)
        for first in np.linspace(0, len(requests) - 1, 30).astype(int):
            model, reference = (start(X, parameters, each) for each in ("cuda", "reference"))
            with machine.failing(refusing(first), for_memory), suppress(*ERRORS):
                model.learn(samples)
            seen = model.seen
            stops.add(seen)
            reference.learn(X[:seen])
            assert_same_state(model, reference)
            assert_same_bits(model.learn(X[seen:]), labels[seen:])
    assert len(stops) > 2


OTHER_METHODS = {
    "nearest_core": lambda learner: learner.nearest_core(X, True),
    "neighbours": lambda learner: learner.neighbours(X, X, 2),
    "chosen_centres": lambda learner: to_host(learner.chosen_centres(np.arange(2))),
    "halve": lambda learner: learner.halve(),
    "rebuild": lambda learner: learner.rebuild(learner.rules._replace(link=1.2), False),
    "restarted": lambda learner: learner.restarted(learner.state(), learner.rules).state(),
    "release": lambda learner: learner.release(),
}


@pytest.mark.parametrize("name", OTHER_METHODS)
def test_each_request_of_another_method_fails_in_turn(name):
    """One learner meets all the failures, each a request later, until a call gets through."""
    method = OTHER_METHODS[name]
    with emulated(LIMITS):
        learner, reference = (empty_learner(each, X, PARAMETERS) for each in ("cuda", "reference"))
        assert_all_equal(learn(learner, X), learn(reference, X))
        for first in range(1000):
            learner.release()
            with machine.failing(FAULTS["one error"][0](first)), suppress(*ERRORS):
                answer = method(learner)
                break
            assert_same_learning(learner, reference)
        assert 0 < first < 999
        assert_all_equal(answer, method(reference))
        assert_same_learning(learner, reference)


def test_a_lack_of_pinned_memory_makes_the_pages_smaller(monkeypatch):
    samples = np.random.default_rng(0).normal(size=(60, 200))
    with emulated(SMALL._replace(page_bytes=2**20, workspace_bytes=2**22)):
        open_backend().release()
        monkeypatch.setattr(machine.settings, "pinned_memory", samples.nbytes * 3 // 4)
        pair = [empty_learner(each, samples, {"radius": 19.0}) for each in ("cuda", "reference")]
        assert_all_equal(*(learn(each, samples) for each in pair))
        pair[0].release()
