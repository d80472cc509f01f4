"""Poor parameters are diagnosed once and early, with values that work. Good ones never are."""

import re
import warnings

import numpy as np
import pytest

from codas_gpu import CODAS, ParameterWarning, datasets, river
from codas_gpu.measures import measures
from tests.shared_data import data_file

CLOUDS, BLOBS = datasets.gaussian(8000), datasets.blobs(8000, 64, 20)
POOR = {
    "a radius too large": (CLOUDS, {"radius": 9}, "all is one cluster"),
    "a link too long": (CLOUDS, {"radius": 0.5, "link": 20}, "all is one cluster"),
    "a radius too small": (CLOUDS, {"radius": 1e-4}, "almost every sample"),
    "a count too high": (CLOUDS, {"radius": 0.7, "min_samples": 5000}, "there is no cluster"),
    "a half-life too short": (CLOUDS, {"radius": 1, "half_life": 8}, "there is no cluster"),
    "too large in 64-D": (BLOBS, {"radius": 12}, "all is one cluster"),
    "too small in 64-D": (BLOBS, {"radius": 0.5}, "almost every sample"),
}


def said(X, calls, **parameters):
    """Each warning's text, when `X` is learned by `fit` or in a number of calls."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = CODAS(**parameters)
        for batch in np.array_split(X, calls) if calls else ():
            model.partial_fit(batch)
        if not calls:
            model.fit(X)
    assert all(each.category is ParameterWarning and each.filename == __file__ for each in caught)
    return [str(each.message) for each in caught]


def advice(message):
    values = re.findall(r"(\w+)=([\d.e+-]*\d)", message.partition("Try")[2])
    return {name: int(value) if value.isdecimal() else float(value) for name, value in values}


@pytest.mark.parametrize("calls", [0, 80])
@pytest.mark.parametrize("case", POOR)
def test_poor_parameters_get_one_warning_whose_advice_works(case, calls):
    (X, y), parameters, symptom = POOR[case]
    parameters = {"min_samples": 5, "link": 1.5} | parameters
    (message,) = said(X, calls, **parameters)
    assert symptom in message
    if calls:
        assert int(re.match(r"after ([\d,]+)", message)[1].replace(",", "")) <= 4000
    assert measures(y, CODAS(**parameters | advice(message)).fit_predict(X))["ari"] > 0.8


def test_the_papers_link_on_real_embeddings():
    file = np.load(data_file("banking77.npz"))
    (message,) = said(file["X"], 0, radius=0.8, min_samples=5, link=1.5)
    assert "all is one cluster" in message and advice(message)["link"] < 1


def test_a_resumed_model_and_one_that_learns_row_by_row_are_diagnosed(tmp_path):
    X, given = CLOUDS[0], {"radius": 9, "min_samples": 5, "link": 1.5}
    CODAS(**given).partial_fit(X[:900]).save(tmp_path / "model")
    resumed, by_row = CODAS.load(tmp_path / "model"), river.CODAS(**given)
    with pytest.warns(ParameterWarning, match="all is one cluster"):
        for batch in np.split(X[900:1200], 30):
            resumed.partial_fit(batch)
    with pytest.warns(ParameterWarning, match="all is one cluster"):
        for x, y in X[:3000]:
            by_row.learn_one({"x": x, "y": y})


def test_a_tuned_model_without_a_cluster_is_diagnosed():
    (message,) = said(CLOUDS[0], 8, half_life=2)
    assert "there is no cluster" in message and "half_life" in message


def test_a_tuned_model_of_one_cluster_is_diagnosed_unless_the_rows_are_one_solid_cloud():
    cloud = np.random.default_rng(0).normal(size=(5000, 2))
    ring = cloud / np.linalg.norm(cloud, axis=1, keepdims=True) + 0.05 * np.roll(cloud, 1, axis=0)
    assert "all is one cluster" in said(ring, 0)[0]
    assert said(cloud, 0) == said(cloud, 50) == said(datasets.spiral()[0], 90) == []


def sorted_by_class(X, y):
    return X[np.argsort(y, kind="stable")]


HEALTHY = {
    "clouds": (CLOUDS[0], {"radius": 0.7}),
    "clouds, one after another": (sorted_by_class(*CLOUDS), {"radius": 0.7}),
    "one cloud": (np.random.default_rng(0).normal(size=(5000, 2)), {"radius": 0.6}),
    "one wide cloud": (np.random.default_rng(0).normal(size=(4000, 768)), {"radius": 36}),
    "many small blobs": (datasets.blobs(30_000, 32, 3000)[0], {"radius": 1.0}),
    "no parameters": (BLOBS[0], {}),
}


@pytest.mark.parametrize("calls", [0, 80])
@pytest.mark.parametrize("case", HEALTHY)
def test_a_healthy_stream_gets_no_warning(case, calls):
    X, parameters = HEALTHY[case]
    assert said(X, calls, **parameters) == []
