import pickle
from collections import defaultdict
from decimal import Decimal

import numpy as np
import pytest
from river import checks, compose, metrics, preprocessing

import codas_gpu
from codas_gpu import datasets
from codas_gpu.measures import measures
from codas_gpu.river import CODAS
from tests.models import assert_same_model

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


def as_dicts(X):
    """Rows with the keys a, b, c and so on, each time in another order."""
    rng = np.random.default_rng(0)
    return [{chr(97 + j): row[j] for j in rng.permutation(len(row))} for row in X.tolist()]


def learned(model, samples):
    for x in samples:
        model.learn_one(x)
    return model


def test_rivers_checks():
    checks.check_estimator(CODAS())
    checks.check_estimator(CODAS(radius=1.0))


@pytest.mark.parametrize("n_features", [2, 5])
@pytest.mark.parametrize("more", [{}, {"half_life": 150}, {"alpha": 0.5}, {"scale": "unit"}])
def test_every_prediction_is_the_references(n_features, more):
    X = datasets.spiral(400, n_features)[0]
    parameters = {"radius": 0.1 if "scale" in more else 1.2, "min_samples": 2} | more
    model, reference = CODAS(**parameters), codas_gpu.CODAS(**parameters, backend="reference")
    for row, x in zip(X, as_dicts(X), strict=True):
        model.learn_one(x)
        label = model.predict_one(x)
        assert type(label) is int and label == reference.partial_fit(row[None]).labels_[0]
    assert_same_model(model, reference)
    assert model.n_clusters == reference.n_clusters_ > 0
    assert [model.resolve(old) for old in range(60)] == reference.resolve(range(60)).tolist()


def test_without_a_radius_labels_begin_at_once_and_equal_the_estimators():
    X = datasets.gaussian(700)[0]
    samples = as_dicts(X)
    model = learned(CODAS(), samples[:40])
    assert np.mean([model.predict_one(x) >= 0 for x in samples[:40]]) > 0.5
    model = learned(pickle.loads(pickle.dumps(model)), samples[40:])
    expected = codas_gpu.CODAS().partial_fit(X)
    assert_same_model(model, expected)
    assert [model.predict_one(x) for x in samples[:50]] == expected.predict(X[:50]).tolist()


def test_rivers_silhouette_takes_the_centres():
    model, silhouette = CODAS(), metrics.Silhouette()
    assert model.centers == {}
    samples = as_dicts(datasets.blobs(300, 3, 3)[0])
    for x in samples:
        model.learn_one(x)
    for x in samples:
        if (label := model.predict_one(x)) >= 0:
            silhouette.update(x, label, model.centers)
    assert len(model.centers) == model.n_clusters == 3 and silhouette.get() < 0.3


def test_a_time_key_and_weights_are_the_estimators_timestamps_and_weights():
    rng = np.random.default_rng(0)
    X, seconds = datasets.gaussian(900)[0], 7 * np.arange(900) - rng.uniform(0, 40, 900)
    weights = rng.choice([0, 1, 5], 900, p=[0.03, 0.94, 0.03])
    model = CODAS(half_life="10min", time_key="when")
    for x, time, weight in zip(as_dicts(X), seconds, weights, strict=True):
        model.learn_one(x | {"when": time}, weight)
    expected = codas_gpu.CODAS(half_life="10min").partial_fit(X, None, weights, timestamps=seconds)
    assert_same_model(model, expected)
    with pytest.raises(ValueError, match="'when' is missing"):
        model.learn_one({"a": 0.0, "b": 0.0})


def test_in_a_pipeline():
    X, y = datasets.gaussian(1500)
    samples = [x | {"note": "text"} for x in as_dicts(X * [1, 1000])]
    pipeline = compose.Discard("note") | preprocessing.StandardScaler() | CODAS(0.2, 15)
    learned(pipeline, samples)
    labels = [pipeline.predict_one(x) for x in samples]
    assert measures(y, labels)["ari"] > 0.7


@pytest.mark.parametrize("radius", [None, 1.0])
@pytest.mark.parametrize(
    "x, message",
    [
        ({"a": 1.0}, "'b' is missing"),
        ({"a": 1.0, "b": 1.0, 7: 1.0}, "7 is new"),
        (defaultdict(float, a=1.0, B=1.0), "'b' is missing, 'B' is new"),
        ({"a": 1.0, "b": None}, "'b' is None"),
        ({"a": 1.0, "b": "2"}, "'b' is '2'"),
        ({"a": float("nan"), "b": 1.0}, "'a' is nan"),
        ({"a": 1.0, "c": 1.0}, "'b' is missing, 'c' is new"),
        ({"a": 10**400, "b": 1.0}, "'a' is 1000"),
        ({"a": 1e101, "b": 1.0}, "'a' is 1e"),
    ],
)
def test_a_bad_sample_is_named_and_changes_nothing(radius, x, message):
    model = learned(CODAS(radius), [{"a": 0.0, "b": 0.0}])
    before = pickle.dumps(model)
    for method in model.learn_one, model.predict_one:
        model.predict_one({"a": 0.0, "b": 0.0})  # opens the quick way
        with pytest.raises(ValueError, match=message):
            method(x)
    assert pickle.dumps(model) == before


def test_a_bad_first_sample_does_not_fix_the_keys():
    model = CODAS(1.0, 1)
    for x in {}, {"text": "no"}:
        with pytest.raises(ValueError, match="feature"):
            model.learn_one(x)
    assert learned(model, [{"a": 0.0}]).predict_one({"a": 0.5}) == 0


def test_keys_and_numbers_may_be_of_any_kind():
    model = learned(CODAS(0.1, 1), [{0: True, "a": Decimal("2.5"), (1, 2): np.float32(3)}])
    assert model.predict_one({(1, 2): 3, "a": 2.5, 0: np.True_}) == 0
