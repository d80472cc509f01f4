"""The number of threads changes no result, and threads may read one backend at once."""

from concurrent.futures import Future, ThreadPoolExecutor
from threading import Barrier
from types import SimpleNamespace

import numpy as np
import pytest

from codas_gpu import datasets
from codas_gpu.backends.cpu import pipeline
from codas_gpu.backends.cpu.index import relay, screen, shared
from codas_gpu.core.parameters import Rules
from codas_gpu.engine.choice import open_learner
from codas_gpu.runtime import threads
from tests.equivalence import assert_equals_reference, assert_same_bits, assert_same_state, start
from tests.streams import STREAMS

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


def use_threads(patch, count):
    """Even for short streams. Returns the relays that are started."""
    relays, start_relay = [], relay.start
    for module in (pipeline, threads):
        patch.setattr(module, "thread_count", lambda: count)
    patch.setattr(pipeline, "LEAST_CALL_NS", 0)
    patch.setattr(pipeline, "LEAST_ROW_NS", 0)
    patch.setattr(pipeline, "SHORTEST_REST", 0)
    patch.setattr(shared, "LEAST_SHARE_NS", 0)
    patch.setattr(relay, "start", lambda new: (relays.append(new), start_relay(new)))
    return relays


NAMES = ["sheet-24", "random_walk-48", "all_found-50", "no_structure-96"]


@pytest.mark.parametrize("name", NAMES)
def test_learning_on_several_threads_equals_the_reference(name, monkeypatch):
    relays = use_threads(monkeypatch, 3)
    assert_equals_reference(*STREAMS[name](1500), "cpu")
    assert len(relays) > 1


def help_first(patch, helper):
    """Run `helper` in place of each other thread, to its end, before the commit starts."""

    def submit(work, index, rows, length):
        helper(work, index, rows, length)
        (done := Future()).set_result(None)
        done.cancel = lambda: True
        return done

    use_threads(patch, 2)
    patch.setattr(pipeline, "pool", lambda: SimpleNamespace(submit=submit))


def screen_all_that_fit(work, index, rows, length):
    work(index, rows[: (2 + pipeline._SPARE_PLACES) * screen.PANEL], length)


@pytest.mark.parametrize("name", NAMES)
def test_panels_that_were_screened_long_before_are_brought_up_to_date(name, monkeypatch):
    help_first(monkeypatch, screen_all_that_fit)
    assert_equals_reference(*STREAMS[name](1500), "cpu")


def test_changes_that_are_hidden_from_those_panels_break_the_equality(monkeypatch):
    def hiding(work, index, rows, length):
        changes, index.counters[screen.CHANGES] = index.counters[screen.CHANGES], 2**60
        screen_all_that_fit(work, index, rows, length)
        index.counters[screen.CHANGES] = changes

    help_first(monkeypatch, hiding)
    with pytest.raises(AssertionError, match="arrival labels"):
        assert_equals_reference(*STREAMS["random_walk-48"](1500), "cpu")


def test_a_thread_that_is_kept_waiting_gives_up_and_loses_nothing(monkeypatch):
    ended = []

    def outwait(work, index, rows, length):
        work(index, rows, length)
        ended.append(not index.cursor.relay[relay._RUNNING])

    help_first(monkeypatch, outwait)
    assert_equals_reference(*STREAMS["sheet-24"](1500), "cpu")
    assert any(ended)


def test_threads_rest_after_one_was_kept_waiting(monkeypatch):
    calls, now = [], [0.0]
    help_first(monkeypatch, lambda work, *given: calls.append(work(*given)))
    monkeypatch.setattr(pipeline, "SHORTEST_REST", 1)
    monkeypatch.setattr(pipeline, "monotonic", lambda: now[0])
    X, parameters = STREAMS["sheet-24"](3000)
    model = start(X, parameters, "cpu")
    model.learn(X)
    calls.clear()
    model.learn(X)
    assert not calls
    now[0] = 1.5
    model.learn(X)
    assert calls


def test_learning_goes_on_alone_if_no_thread_can_start(monkeypatch):
    """The pool keeps the task that it refused, and may run it during a later call."""
    refused = []

    def refuse(work, index, rows, length):
        for earlier in refused:
            screen_all_that_fit(*earlier)
        refused.append((work, index, rows, length))
        raise RuntimeError("can't start new thread")

    help_first(monkeypatch, refuse)
    assert_equals_reference(*STREAMS["sheet-24"](1500), "cpu", [[900, 1200]])
    assert len(refused) > 2


def test_learning_embeddings_is_the_same_on_any_number_of_threads(monkeypatch):
    X, _ = datasets.embeddings(20_000, 128, 500)
    parameters = {"radius": datasets.EMBEDDING_RADIUS, "link": 0.9}
    results = []
    for count in (1, 2, 5):
        with monkeypatch.context() as patch:
            relays = use_threads(patch, count)
            model = start(X, parameters, "cpu")
            results.append((model, model.learn(X), model.score(X)))
        assert bool(relays) == (count > 1)
    for model, labels, scores in results[1:]:
        assert_same_state(model, results[0][0])
        assert_same_bits(labels, results[0][1])
        assert_same_bits(scores, results[0][2])


@pytest.mark.parametrize("name", ["sheet-2", "blobs-128"])
def test_threads_read_a_backend_that_was_just_loaded(name):
    X, parameters = STREAMS[name](3000)
    model = start(X, parameters, "cpu")
    model.learn(X[:2000])
    state, rules = model.state(), Rules(**parameters)
    questions = [X[:1], X[2000:2100], X + X.std() / 4, X[::-1].copy()]
    expected = [model.learner.nearest_core(rows, anywhere=True) for rows in questions]
    barrier = Barrier(len(questions))

    def ask(learner, rows):
        barrier.wait()
        return learner.nearest_core(rows, anywhere=True)

    with ThreadPoolExecutor(len(questions)) as pool:
        for _ in range(20):
            learners = [open_learner("cpu", state, rules)] * len(questions)
            for actual, wanted in zip(pool.map(ask, learners, questions), expected, strict=True):
                np.testing.assert_array_equal(actual, wanted)
