"""`backend="auto"` on the real backends: the model is the reference's wherever it goes."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest

from codas_gpu import CODAS
from codas_gpu.backends.cuda import open_backend
from codas_gpu.engine import choice, contest
from codas_gpu.engine.auto import AutoLearner, Backends
from codas_gpu.engine.contest import Allowance, Contest
from tests.backends.cuda.learners import (
    assert_all_equal,
    assert_same_learning,
    empty_learner,
    learn,
)
from tests.emulator import emulated, machine
from tests.equivalence import assert_same_bits, assert_same_state, start
from tests.streams import STREAMS

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "ignore::codas_gpu.ParameterWarning"
)

X, PARAMETERS = STREAMS["sheet-24"](120)


@pytest.fixture
def restless(monkeypatch):
    """Every call is part of a short contest, which the rival wins. Gives the winners' names."""
    winners, calls = [], count(1)

    def score(self, *_):
        if next(calls) % 3:
            return None
        winners.append(self.rival.name)
        return True

    monkeypatch.setattr(contest, "FIRST_ROWS", 9)
    monkeypatch.setattr(Contest, "score", score)
    monkeypatch.setattr(Allowance, "earn", lambda self, _: setattr(self, "seconds", 1e9))
    monkeypatch.setattr(Allowance, "after_contest", lambda *_, **__: None)
    return winners


def auto_on(backend, allowance=0.0):
    """Its clock stands still, so a contest begins only if it is paid for here, and never ends."""
    backends = Backends(choice.open_learner, lambda: 0.0, lambda: 0.0, Allowance(allowance))
    return AutoLearner(empty_learner(backend, X, PARAMETERS), backends)


@pytest.mark.parametrize("on_device", [False, True])
def test_a_model_that_moves_all_the_time(cupy, restless, on_device):
    samples, parameters = STREAMS["forgetting-24"](150)
    model, reference = (start(samples, parameters, each) for each in ("auto", "reference"))
    given = cupy.asarray(samples) if on_device else samples
    for method in ("learn", "score", "predict"):
        answer = getattr(model, method)(given)
        assert_same_bits(answer.get() if on_device else answer, getattr(reference, method)(samples))
    assert_same_state(model, reference)
    assert min(restless.count("cpu"), restless.count("cuda")) > 3


def test_a_tuning_stream_that_moves_all_the_time(cupy, restless):
    model, reference = CODAS(), CODAS(backend="cpu")
    assert_same_bits(model.partial_fit_predict(X), reference.partial_fit_predict(X))
    assert_same_state(model._model, reference._model)
    assert {"cpu", "cuda"} <= set(restless)


def test_single_samples_end_a_contest(cupy, restless):
    model, reference = (start(X, PARAMETERS, each) for each in ("auto", "reference"))
    for piece in np.split(X, 8):
        labels = [*model.learn(piece[:-4]), *(model.learn_one(x.tolist()) for x in piece[-4:])]
        assert labels == reference.learn(piece).tolist()
    assert_same_state(model, reference)


def test_threads_predict_while_the_model_moves(cupy, restless):
    model, reference = (start(X, PARAMETERS, each) for each in ("auto", "reference"))
    assert_same_bits(model.learn(X), reference.learn(X))
    restless.clear()
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(model.score, np.split(X, 12) * 3))
    assert_same_bits(np.concatenate(scores), np.tile(reference.score(X), 3))
    assert restless


def test_the_first_device_samples_take_the_model_to_the_gpu(cupy, monkeypatch):
    monkeypatch.setattr(Allowance, "earn", lambda *_: None)
    model = CODAS(link=1.05, min_samples=3, radius=1.0).partial_fit(X[:50])
    assert model.backend_ == "cpu"
    assert model.partial_fit(cupy.asarray(X[50:])).backend_ == "cuda"


def test_a_card_that_fills_up_hands_the_model_back(monkeypatch):
    with emulated():
        open_backend().release()
        before = machine.held_bytes()
        learner, reference = auto_on("cuda"), empty_learner("reference", X, PARAMETERS)
        assert_all_equal(learn(learner, X[:60]), learn(reference, X[:60]))
        with machine.failing(lambda _, kind: kind == "allocation", for_memory=True):
            learner.release()
            assert_all_equal(learn(learner, X[60:]), learn(reference, X[60:]))
        assert learner.name == "cpu" and machine.held_bytes() <= before
        assert_same_learning(learner, reference)


def test_threads_that_all_find_the_card_full():
    together = threading.Barrier(4, timeout=60)

    def score(samples):
        together.wait()
        return learner.nearest_core(samples, True)[1]

    with emulated():
        learner, reference = auto_on("cuda"), empty_learner("reference", X, PARAMETERS)
        assert_all_equal(learn(learner, X), learn(reference, X))
        full = machine.failing(lambda _, kind: kind == "launch", for_memory=True)
        with full, ThreadPoolExecutor(4) as pool:
            ratios = np.concatenate(list(pool.map(score, np.split(X, 4))))
    assert learner.name == "cpu"
    assert_all_equal(ratios, reference.nearest_core(X, True)[1])


@pytest.mark.parametrize("first_on", ["cpu", "cuda"])
def test_no_single_failure_of_the_gpu_reaches_the_caller(first_on):
    """From the CPU it fails the move or the rival. From the GPU it fails the learner at work."""
    reference = empty_learner("reference", X, PARAMETERS)
    learn(reference, X[:8])
    before, expected = reference.state(), learn(reference, X[8:12])
    with emulated(), warnings.catch_warnings(action="ignore"):
        for failing in count():
            backends = auto_on("cpu", allowance=1.0 * (first_on == "cpu"))._backends
            learner = AutoLearner(choice.open_learner(first_on, before, reference.rules), backends)
            open_backend().release()
            with machine.failing(lambda number, _, at=failing: number == at) as requests:
                assert_all_equal(learn(learner, X[8:12]), expected)
            assert_same_learning(learner, reference)
            if len(requests) <= failing:
                break
    assert failing > 50


def test_an_error_other_than_a_full_card_is_reported():
    with emulated():
        learner = auto_on("cuda")
        broken = machine.failing(lambda _, kind: kind == "product")
        with broken, pytest.warns(RuntimeWarning, match="using the CPU: .*CUBLASError"):
            learn(learner, X)
    assert (learner.name, learner.seen) == ("cpu", len(X))
