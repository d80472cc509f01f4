"""One model shared by threads gives what some serial order of their calls would."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event

import numpy as np
import pytest

from codas_gpu import CODAS, datasets, river
from codas_gpu.runtime.locks import ReadWriteLock
from tests.models import assert_same_model

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


@pytest.fixture(autouse=True)
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def together(*jobs):
    start = Barrier(len(jobs))
    with ThreadPoolExecutor(len(jobs)) as pool:
        futures = [pool.submit(lambda job=job: (start.wait(), job())[1]) for job in jobs]
        return [future.result(timeout=300) for future in futures]


@pytest.mark.parametrize("n_features", [2, 24])
def test_threads_predict_with_a_model_that_was_just_loaded(n_features, tmp_path):
    X = datasets.spiral(3000, n_features)[0]
    model = CODAS(1.0, 3, 1.5).fit(X)
    model.save(tmp_path / "model")
    for _ in range(10):
        loaded = CODAS.load(tmp_path / "model")
        answers = together(*[lambda loaded=loaded: loaded.predict(X)] * 4)
        assert all(np.array_equal(labels, model.labels_) for labels in answers)


@pytest.mark.parametrize(
    ("n_features", "parameters"),
    [(2, {}), (2, {"radius": 0.8, "half_life": 300}), (24, {"radius": 1.0, "half_life": 300})],
)
def test_readers_see_only_the_models_between_the_writers_calls(n_features, parameters):
    X = datasets.spiral(3000, n_features)[0]
    batches, queries = np.split(X, 30), X[:50]
    questions = [
        lambda model: model.predict(queries).tobytes(),
        lambda model: model.score_samples(queries).tobytes(),
        lambda model: pickle.loads(pickle.dumps(model)).micro_counts_.tobytes(),
    ]
    serial, possible = CODAS(**parameters), set()
    for batch in batches:
        serial.partial_fit(batch)
        possible |= {ask(serial) for ask in questions}
    shared, done = CODAS(**parameters).partial_fit(batches[0]), Event()

    def learn():
        try:
            for batch in batches[1:]:
                shared.partial_fit(batch)
        finally:
            done.set()

    def keep_asking(ask):
        answers = {ask(shared)}
        while not done.is_set():
            answers.add(ask(shared))
        return answers

    _, *answers = together(learn, *(lambda ask=ask: keep_asking(ask) for ask in questions))
    assert set().union(*answers) <= possible
    assert_same_model(shared, serial)


def test_threads_that_all_make_the_first_call_lose_no_row():
    X = datasets.gaussian(200)[0]
    for _ in range(5):
        shared, serial = CODAS(), CODAS()
        together(*[lambda shared=shared: shared.partial_fit(X)] * 4)
        assert_same_model(shared, serial.partial_fit(np.tile(X, (4, 1))))


def test_threads_share_a_river_model():
    shared, x = river.CODAS(1.0, 2, 1.5, half_life=700), {"a": 1.0, "b": 2.0}

    def use(model, times):
        for _ in range(times):
            model.learn_one(x)
            assert model.predict_one(x) <= 0
        return model

    together(*[lambda: use(shared, 1000)] * 4)
    assert_same_model(shared, use(shared.clone(), 4000))


def test_readers_run_side_by_side():
    lock, both_inside = ReadWriteLock(), Barrier(2, timeout=60)
    assert sorted(together(*[lambda: lock.read(both_inside.wait, lambda: None)] * 2)) == [0, 1]
