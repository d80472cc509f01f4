"""A stream tunes itself, whatever its calls are like, and keeps its ids while it does."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from codas_gpu import CODAS, datasets
from codas_gpu.measures import measures
from tests.equivalence import assert_same_bits
from tests.models import assert_same_model
from tests.shared_data import data_file

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


def streamed(X, rows, **given):
    model = CODAS(compute_labels=False, **given)
    for start in range(0, len(X), rows):
        model.partial_fit(X[start : start + rows])
    return model


def ari(model, X, y):
    return measures(y, model.predict(X))["ari"]


def waking_sensor(idle, awake):
    X, y = datasets.gaussian(awake)
    return np.r_[np.random.default_rng(0).normal(0, 0.001, (idle, 2)), X], X, y


STREAMS = {
    "shapes": (lambda n: datasets.mixed(n)[0], {}),
    "blobs": (lambda n: datasets.blobs(n, 24, 6)[0].astype(np.float32), {"scale": "unit"}),
    "forgetting": (lambda n: datasets.mixed(n)[0], {"half_life": 130}),
    "different units": (lambda n: datasets.gaussian(n)[0] * [1, 1000], {}),
    "a flood": (lambda n: waking_sensor(n // 4, n - n // 4)[0], {}),
    "a radius alone": (lambda n: datasets.mixed(n)[0], {"radius": 0.9, "scale": "none"}),
    "a count alone": (lambda n: datasets.mixed(n)[0], {"min_samples": 4}),
    "a link alone": (lambda n: datasets.mixed(n)[0], {"link": 1.6}),
    "no link": (
        lambda n: datasets.mixed(n)[0],
        {"radius": 0.3, "min_samples": 3, "scale": "standard"},
    ),
}


@pytest.mark.parametrize("name", STREAMS)
def test_calls_threads_and_saving_change_nothing(name, tmp_path):
    make, given = STREAMS[name]
    X, whole, model, labels = make(3000), CODAS(**given), CODAS(**given), []
    cuts = np.unique([*range(1, 14), *np.random.default_rng(0).integers(1, len(X), 30)])
    with threadpool_limits(1):
        for batch in np.split(X, cuts):
            labels.append(model.partial_fit_predict(batch))
            model.save(tmp_path / "model")
            model = CODAS.load(tmp_path / "model")
    assert_same_bits(np.concatenate(labels), whole.partial_fit_predict(X.astype(np.float64)))
    assert_same_model(model, whole)


@pytest.mark.parametrize("name", ["shapes", "blobs", "forgetting", "different units"])
def test_every_backend_tunes_as_the_reference_does(backend, name):
    make, given = STREAMS[name]
    X = make(min(backend.rows, 600))
    model, reference = (CODAS(**given, backend=each) for each in (backend.name, "reference"))
    assert_same_bits(model.partial_fit_predict(X), reference.partial_fit_predict(X))
    assert_same_model(model, reference)


def test_a_stream_longer_than_its_kept_rows_does_not_depend_on_its_calls():
    X = waking_sensor(20_000, 30_000)[0]
    assert_same_model(streamed(X, 777), streamed(X, len(X)))


def test_labels_begin_within_a_few_dozen_rows():
    X, y = datasets.blobs(60, 16, 3)
    model = CODAS()
    arrival = np.concatenate([model.partial_fit_predict(row[None]) for row in X])
    assert measures(y[36:], model.resolve(arrival[36:]))["ari"] > 0.9


def test_calls_of_ten_rows():
    rng = np.random.default_rng(1)
    y = rng.integers(12, size=4000)
    X = 10 * np.c_[y % 4, y // 4] + rng.normal(size=(4000, 2))
    assert ari(streamed(X, 10), X, y) > 0.95


@pytest.mark.parametrize(("idle", "awake"), [(50, 3000), (2000, 20_000), (200_000, 30_000)])
def test_an_idle_sensor_wakes_up(idle, awake):
    stream, X, y = waking_sensor(idle, awake)
    assert ari(streamed(stream, 1000), X, y) > 0.9


def test_a_wild_start_is_recovered_from():
    X, y = datasets.gaussian(30_000)
    wild = np.random.default_rng(0).normal(0, 1000, (1000, 2))
    assert ari(streamed(np.r_[wild, X], 1000), X, y) > 0.9


def test_a_burst_of_wild_rows_leaves_a_grown_model_alone():
    X, y = datasets.gaussian(60_000)
    model = streamed(np.r_[X, np.random.default_rng(0).normal(0, 1000, (3000, 2))], 1000)
    assert ari(model, X, y) > 0.9


@pytest.mark.parametrize("given", [{}, {"radius": 0.5}])
def test_noise_does_not_join_the_clusters_of_a_long_stream(given):
    X, y = datasets.spiral(600_000)
    assert ari(streamed(X, 50_000, **given), X[:9000], y[:9000]) > 0.85


def test_early_clusters_outlast_the_arrival_of_new_ones():
    X, y = datasets.blobs(50 * 500, 32, 250)
    order = np.argsort(y // 5, kind="stable")
    model, first = streamed(X[order], 500), y < 5
    assert ari(model, X[first], y[first]) > 0.99 and ari(model, X, y) > 0.99


def test_stored_labels_survive_the_reviews_and_keep_their_meaning():
    file, model = np.load(data_file("banking77.npz")), CODAS()
    X = file["X"][:6000]
    stored = np.concatenate([model.partial_fit(batch).labels_ for batch in np.split(X, 60)])
    today, labelled = model.resolve(stored), stored >= 0
    assert np.mean(today[labelled] >= 0) > 0.98
    assert np.mean((today == model.predict(X))[3000:][labelled[3000:]]) > 0.6


def test_well_separated_clusters_keep_their_ids_for_good():
    X, y = datasets.blobs(40_000, 16, 5)
    model, probes = (
        streamed(X[:200], 200),
        np.array([X[y == blob].mean(axis=0) for blob in range(5)]),
    )
    early = model.predict(probes)
    assert len(set(early) - {-1}) == 5
    assert_same_bits(model.partial_fit(X[200:]).predict(probes), early)


@pytest.mark.parametrize(
    "pinned", [{"min_samples": 6}, {"link": 1.7}, {"min_samples": 6, "link": 1}]
)
def test_values_given_at_the_start_or_to_recluster_stay(pinned, tmp_path):
    X = datasets.spiral(9000)[0]
    CODAS().partial_fit(X[:2000]).recluster(**pinned).save(tmp_path / "model")
    for model in (
        CODAS(**pinned).partial_fit(X),
        CODAS.load(tmp_path / "model").partial_fit(X[2000:]),
    ):
        assert {name: getattr(model, f"{name}_") for name in pinned} == pinned
        assert np.all(model.micro_labels_[model.micro_counts_ >= model.min_samples_] >= 0)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_the_radius_is_chosen_to_suit_a_given_link(method):
    file = np.load(data_file("paper/ds3.npz"))
    assert ari(getattr(CODAS(link=1.5), method)(file["X"]), file["X"], file["y"]) > 0.8


def test_a_radius_and_a_count_keep_the_papers_link_where_it_suits():
    X = datasets.gaussian(5000)[0]
    model, papers = CODAS(0.7, 8), CODAS(0.7, 8, 1.5)
    assert_same_bits(model.partial_fit_predict(X), papers.partial_fit_predict(X))
    assert_same_bits(model.fit_predict(X), papers.fit_predict(X))


def test_freezing_ends_tuning_and_discards_the_kept_rows(tmp_path):
    X = datasets.spiral(9000)[0]
    model = CODAS().partial_fit(X[:1000])
    labels, values = model.labels_, (model.radius_, model.min_samples_, model.link_)
    model.freeze().save(tmp_path / "model")
    assert not [name for name in np.load(tmp_path / "model") if name.startswith("kept")]
    model = CODAS.load(tmp_path / "model")
    assert_same_bits(model.predict(X[:1000]), labels)
    assert (model.partial_fit(X[1000:]).radius_, model.min_samples_, model.link_) == values


def test_columns_in_different_units_are_standardised_unless_forbidden():
    X, y = datasets.gaussian(5000)
    model = streamed(X * [1, 1000], 100)
    assert model.scale_ == "standard" and ari(model, X * [1, 1000], y) > 0.9
    for other in streamed(X, 100), streamed(X[:500] * [1, 1000], 100, scale="none"):
        assert other.scale_ == "none"
