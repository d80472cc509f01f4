"""Whichever request to the driver fails, the model is that of the samples that it has seen."""

from contextlib import suppress
from functools import cache

import numpy as np
import pytest

from codas_gpu.backends.cuda import open_backend
from tests.backends.cuda.learners import (
    assert_all_equal,
    assert_same_learning,
    empty_learner,
    learn,
)
from tests.emulator import SMALL, emulated, machine
from tests.equivalence import assert_same_bits, assert_same_state, start

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")

# A walk, chains, three pages, joins, a growing model, and a halving that removes micro-clusters.
X = np.random.default_rng(0).uniform(0, 3.5, (14, 2)).astype(np.float32)
PARAMETERS = {"radius": 1.0, "min_samples": 2, "link": 2.0, "half_life": 12}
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
    model = start(X, PARAMETERS, "reference")
    model.learn(X[:rows])
    return model


@pytest.mark.parametrize("fault", FAULTS)
def test_each_request_of_a_stream_fails_in_turn(fault):
    refusing, for_memory = FAULTS[fault]
    labels, stops = start(X, PARAMETERS, "reference").learn(X), set()
    with emulated(LIMITS):
        model = start(X, PARAMETERS, "cuda")
        model.learner.release()
        with machine.failing(lambda *_: False) as requests:
            model.learn(X)
        assert set(requests) == KINDS and machine.counts["gather_kept"]
        for first in range(len(requests)):
            model = start(X, PARAMETERS, "cuda")
            model.learner.release()
            with machine.failing(refusing(first), for_memory), suppress(*ERRORS):
                model.learn(X)
            seen = model.seen
            stops.add(seen)
            assert_same_state(model, reference_of(seen))
            assert_same_bits(model.learn(X[seen:]), labels[seen:])
            assert_same_state(model, reference_of(len(X)))
    # After a passing error the stream goes on, unless that was in the first batch or the halving.
    assert stops >= ({0, 4, 8, 12} if for_memory else {0, 12, len(X)})


OTHER_METHODS = {
    "nearest_core": lambda learner: learner.nearest_core(X, True),
    "neighbours": lambda learner: learner.neighbours(X, X, 2),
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
