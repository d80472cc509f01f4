"""The history equals its NumPy definition, whatever the backend and however a stream is cut."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from codas_gpu import CODAS
from codas_gpu.model.model_file.contents import differences
from codas_gpu.reference import Reference
from codas_gpu.reference.watching import Watcher
from tests.equivalence import assert_same_bits
from tests.model.history.scenes import eventful

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


def assert_equals_definition(seed, n_rows, backend):
    rng = np.random.default_rng(seed)
    X = eventful(rng, n_rows)
    X = np.round(X * 4) / 4 if seed % 4 == 3 else X  # repeats and ties
    weights = rng.integers(1, 5, n_rows) if seed % 3 == 2 else np.ones(n_rows, int)
    rules = 0.4, int(rng.integers(1, 6)), rng.choice([1.0, 1.8, 2.5])
    half_life = [None, 60, 150, 150, 400][seed % 5]
    watcher = Watcher(Reference(2, *rules, half_life=half_life))
    expected = np.array([watcher.learn(x, w) for x, w in zip(X, weights, strict=True)])

    model = CODAS(*rules, half_life=half_life, backend=backend)
    scores = [
        model.partial_fit_predict(X[a:b], sample_weight=weights[a:b], return_scores=True)[1]
        for a, b in pairwise([0, *np.sort(rng.integers(1, n_rows, 4)), n_rows])
    ]
    assert_same_bits(np.concatenate(scores), expected, "scores")
    events = model.events().drop_columns("time").to_pylist()
    assert [tuple(event.values()) for event in events] == watcher.events
    for ours, theirs in zip(model.clusters().to_pylist(), watcher.clusters(), strict=True):
        assert ours.pop("center") == pytest.approx(theirs.pop("center"))
        assert ours == theirs
    return Counter(event["event"] for event in events)


def test_random_streams_equal_the_definition():
    seen = sum((assert_equals_definition(seed, 1500, "cpu") for seed in range(20)), Counter())
    assert min(seen[kind] for kind in ("born", "merged", "split", "died")) >= 2


def test_every_backend_equals_the_definition(backend):
    assert assert_equals_definition(1, max(backend.rows, 250), backend.name)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"half_life": 300},
        {"half_life": "5m", "scale": "standard"},
        {"radius": 0.4, "min_samples": 3, "link": 1.8, "half_life": "2m"},
        {"radius": 0.1, "min_samples": 3, "link": 1.8, "scale": "unit"},
    ],
    ids=str,
)
def test_cutting_saving_and_asking_for_scores_change_nothing(parameters, tmp_path):
    rng = np.random.default_rng(0)
    X = eventful(rng, 2500)
    X[::97] = 0  # these have no direction
    weights, times = rng.integers(0, 3, len(X)), np.cumsum(rng.exponential(1, len(X)) ** 3) / 6
    whole = CODAS(**parameters)
    _, scores = whole.partial_fit_predict(X, None, weights, timestamps=times, return_scores=True)
    assert whole.events().num_rows

    model = CODAS(**parameters)
    for call, (a, b) in enumerate(pairwise([*range(12), *range(12, 2500, 131), 2500])):
        result = model.partial_fit_predict(
            X[a:b], None, weights[a:b], timestamps=times[a:b], return_scores=call % 3 > 0
        )
        if call % 3:
            assert_same_bits(result[1], scores[a:b])
        if call % 2:
            model.save(tmp_path / "model")
            model = CODAS.load(tmp_path / "model")
    assert not differences(model.snapshot(), whole.snapshot())
    assert model.events() == whole.events() and model.clusters() == whole.clusters()


@pytest.mark.parametrize(
    "parameters",
    [{}, {"radius": 0.4, "min_samples": 3, "link": 1.8, "half_life": 200}, {"half_life": "3m"}],
    ids=str,
)
def test_river_scores_and_events_are_those_of_batches(parameters):
    river = pytest.importorskip("codas_gpu.river")
    X, timed = eventful(np.random.default_rng(1), 1500), parameters.get("half_life") == "3m"
    single, scores = river.CODAS(**parameters, time_key="t" if timed else None), []
    assert single.events().num_rows == single.clusters().num_rows == 0
    for row, (x, y) in enumerate(X.tolist()):
        sample = {"x": x, "y": y} | ({"t": row} if timed else {})
        scores.append(single.score_one(sample))
        single.learn_one(sample)
    batch, times = CODAS(**parameters), np.arange(len(X)) if timed else None
    assert (
        scores == (-batch.partial_fit_predict(X, timestamps=times, return_scores=True)[1]).tolist()
    )
    assert single.events() == batch.events() and single.clusters() == batch.clusters()
