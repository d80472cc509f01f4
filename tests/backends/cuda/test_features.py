"""All that the estimator offers works on device input, and equals the CPU backend's results."""

import pickle
from datetime import timedelta

import numpy as np
import pytest

from codas_gpu import CODAS, datasets
from tests.emulator import emulated, machine
from tests.equivalence import assert_same_bits, assert_same_state

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")

ROWS = 240
EMBEDDINGS = datasets.embeddings(ROWS, 24, 6)[0]
EMBEDDINGS[7] = 0
CLOUDS = datasets.gaussian(ROWS)[0]
WEIGHTS = np.random.default_rng(0).integers(4, size=ROWS)
TIMES = np.datetime64("2026-01-01", "us") + np.arange(ROWS) * np.timedelta64(1, "m")


def assert_same_answers(model, expected, X, given):
    assert model.backend_ == "cuda"
    assert_same_state(model._model, expected._model)
    assert model.clusters().equals(expected.clusters()) and len(expected.clusters())
    assert model.events().equals(expected.events())
    assert_same_bits(model.predict(given, assign_all=True).get(), expected.predict(X, True))
    assert_same_bits(model.score_samples(given).get(), expected.score_samples(X))


@pytest.mark.parametrize(
    ("X", "parameters"),
    [
        (EMBEDDINGS, {}),
        (EMBEDDINGS, {"scale": "unit", "half_life": 100}),
        (CLOUDS, {"half_life": timedelta(hours=1.5)}),
        (CLOUDS * [1, 1000], {"scale": "standard"}),
    ],
)
def test_a_tuning_stream_with_weights_times_and_scores(cupy, X, parameters):
    model, expected = CODAS(backend="cuda", **parameters), CODAS(backend="cpu", **parameters)
    given, weights = cupy.asarray(X), cupy.asarray(WEIGHTS)
    for start in range(0, ROWS, 80):
        call = slice(start, start + 80)
        options = {"timestamps": TIMES[call], "return_scores": True}
        ours = model.partial_fit_predict(given[call], None, weights[call], **options)
        theirs = expected.partial_fit_predict(X[call], None, WEIGHTS[call], **options)
        for actual, wanted in zip(ours, theirs, strict=True):
            assert_same_bits(actual.get(), wanted)
    assert_same_bits(to_numpy(model.resolve(ours[0])), expected.resolve(theirs[0]))
    assert_same_answers(model, expected, X, given)


def to_numpy(values):
    return values if isinstance(values, np.ndarray) else values.get()


def test_timestamps_may_be_on_the_device_too(cupy):
    seconds = np.arange(ROWS) * 60.0
    pair = [CODAS(1.0, 3, 1.5, half_life="1h", backend=name) for name in ("cuda", "cpu")]
    pair[0].partial_fit(cupy.asarray(CLOUDS), timestamps=cupy.asarray(seconds))
    pair[1].partial_fit(CLOUDS, timestamps=seconds)
    assert_same_answers(*pair, CLOUDS, cupy.asarray(CLOUDS))


@pytest.mark.parametrize("X", [EMBEDDINGS, CLOUDS], ids=["embeddings", "clouds"])
def test_a_tuned_fit_searches_on_the_card(X):
    with emulated() as cupy:
        given = cupy.asarray(X)
        CODAS(1.0, 3, 1.5, backend="cuda").fit(given[:5])  # the device's check searches too
        machine.counts.clear()
        model, expected = CODAS(backend="cuda").fit(given), CODAS(backend="cpu").fit(X)
        assert machine.counts["rank_neighbours"]
        assert_same_bits(model.labels_.get(), expected.labels_)
        for each in (model, expected):
            each.release_memory().recluster(link=1.2)
        assert_same_answers(model, expected, X, given)


def test_a_pickle_opens_without_a_gpu():
    with emulated() as cupy:
        model = CODAS(1.0, 3, 1.5, backend="cuda").fit(cupy.asarray(CLOUDS))
        pickled, labels = pickle.dumps(model), model.labels_.get()
    opened = pickle.loads(pickled)
    assert opened.backend_ == "cpu"
    assert_same_bits(opened.labels_, labels)
    assert_same_bits(opened.predict(CLOUDS), labels)
