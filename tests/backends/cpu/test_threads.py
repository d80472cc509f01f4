"""The number of threads changes no result, and threads may read one backend at once."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

from codas_gpu import datasets
from codas_gpu.backends.cpu import pipeline
from codas_gpu.backends.cpu.index import screen, shared
from codas_gpu.core.parameters import Rules
from codas_gpu.engine.choice import open_learner
from codas_gpu.runtime import threads
from tests.equivalence import assert_equals_reference, assert_same_bits, assert_same_state, start
from tests.streams import STREAMS

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


def use_threads(patch, count):
    """With pieces and shares so small that short streams have many. Returns the pieces screened."""
    pieces, screen_ahead = [], screen.screen_ahead
    for module in (pipeline, threads):
        patch.setattr(module, "thread_count", lambda: count)
    patch.setattr(pipeline, "PIECE_NS", 0)
    patch.setattr(pipeline, "LEAST_ROW_NS", 0)
    patch.setattr(pipeline, "CHANGE_NS", 0)
    patch.setattr(shared, "LEAST_SHARE_NS", 0)
    patch.setattr(screen, "screen_ahead", lambda *given: pieces.append(screen_ahead(*given)))
    return pieces


@pytest.mark.parametrize("name", ["sheet-24", "random_walk-48", "all_found-50", "no_structure-96"])
def test_learning_on_several_threads_equals_the_reference(name, monkeypatch):
    pieces = use_threads(monkeypatch, 3)
    assert_equals_reference(*STREAMS[name](1500), "cpu")
    assert len(pieces) > 3


def test_learning_embeddings_is_the_same_on_any_number_of_threads(monkeypatch):
    X, _ = datasets.embeddings(20_000, 128, 500)
    parameters = {"radius": datasets.EMBEDDING_RADIUS, "link": 0.9}
    results = []
    for count in (1, 2, 5):
        with monkeypatch.context() as patch:
            pieces = use_threads(patch, count)
            model = start(X, parameters, "cpu")
            results.append((model, model.learn(X), model.score(X)))
        assert bool(pieces) == (count > 1)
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
