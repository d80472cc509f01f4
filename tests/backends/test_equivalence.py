"""Every backend equals the reference, bit for bit, however the stream is cut into calls."""

import numpy as np
import pytest

from codas_gpu.errors import CapacityError
from codas_gpu.model.input import Batch
from codas_gpu.model.model import Model
from tests.equivalence import (
    assert_equals_reference,
    assert_same_bits,
    assert_same_state,
    start,
)
from tests.streams import STREAMS

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


@pytest.mark.parametrize("name", STREAMS)
def test_straining_stream(backend, name):
    X, parameters = STREAMS[name](backend.rows)
    ragged = [1, 2, 9, len(X) // 2, len(X) // 2 + 1, len(X) - 3]
    model = assert_equals_reference(X, parameters, backend.name, [ragged, []])
    assert model.learner.name == backend.name
    for path in backend.paths(X.shape[1]):
        assert model.learner.work[path] > 0, path


def random_stream(rng, most_rows):
    n, d = rng.integers(2, most_rows), rng.choice([1, 2, 3, 4, 7, 31, 32, 33, 70])
    latent = rng.normal(size=(n, rng.integers(1, 5))) * rng.choice([0.5, 2, 6])
    if rng.random() < 0.3:
        latent = np.cumsum(latent, axis=0) / 8
    X = latent @ rng.normal(size=(latent.shape[1], d)) / d**0.5
    if rng.random() < 0.4:
        X = np.round(X * 2) / 2
    unit = rng.choice([1, 2.0**-30, 1e9])
    parameters = {
        "radius": unit * rng.choice([0.5, 1, 1.7]),
        "min_samples": rng.integers(1, 7),
        "link": rng.choice([0.5, 1, 1.5, 3]),
        "alpha": rng.choice([1, 1, 0.5, 0.01]),
        "half_life": rng.choice([None, None, 1 + n // 9, 1 + n // 3]),
        "scale": rng.choice([None] * 7 + ["standard"]),
    }
    if parameters["scale"]:
        parameters["radius"] *= d**0.5 / 3 / unit
    return ((X + rng.choice([0, 1000])) * unit).astype(rng.choice(["f4", "f8"])), parameters


def test_random_streams(backend):
    for seed in range(backend.examples):
        rng = np.random.default_rng(seed)
        X, parameters = random_stream(rng, min(backend.rows, 300))
        cuts = np.sort(rng.integers(len(X), size=rng.integers(6)))
        assert_equals_reference(X, parameters, backend.name, [cuts])


@pytest.mark.parametrize("name", ["sheet-2", "sheet-24"])
def test_reclustering_and_moving_between_backends(backend, name):
    X, parameters = STREAMS[name](backend.rows)
    reference, model = start(X, parameters, "reference"), start(X, parameters, "cpu")
    changes = [{"link": 1.3}, {"min_samples": 5}, {}, {"link": 0.9, "min_samples": 2}]
    for piece, change in zip(np.array_split(X, 4), changes, strict=True):
        model = Model(model.snapshot(), backend.name)
        assert_same_bits(model.learn(piece), reference.learn(piece))
        model.recluster(**change)
        reference.recluster(**change)
        assert_same_state(model, reference)
        assert_same_bits(model.predict(piece[:40]), reference.predict(piece[:40]))


@pytest.mark.parametrize("name", ["sheet-2", "adaptive_radius-24"])
def test_weighted_samples(backend, name):
    X, parameters = STREAMS[name](backend.rows)
    weights = np.random.default_rng(0).choice([1, 1, 2, 50, 2**33], len(X))
    reference, model = start(X, parameters, "reference"), start(X, parameters, backend.name)
    assert_same_bits(model.learn(Batch(X, weights)), reference.learn(Batch(X, weights)))
    assert_same_state(model, reference)
    assert_same_bits(model.learn(X[:50]), reference.learn(X[:50]))
    assert_same_state(model, reference)


@pytest.mark.parametrize("name", ["sheet-2", "sheet-24"])
def test_the_limit_stops_at_the_same_sample(backend, name):
    X, parameters = STREAMS[name](backend.rows)
    parameters["max_micro_clusters"] = len(X) // 16
    reference, model = start(X, parameters, "reference"), start(X, parameters, backend.name)
    for each in (reference, model):
        with pytest.raises(CapacityError, match="larger radius or a half_life"):
            each.learn(X)
    assert model.sizes()[0] == len(X) // 16
    assert_same_state(model, reference)
    assert_same_bits(model.learn(X[:1]), reference.learn(X[:1]))
