"""Default parameters give good clusters, and are a function of the first call alone."""

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from codas_gpu import CODAS, calibrate, datasets
from codas_gpu.backends.cpu.neighbours import Queries
from codas_gpu.measures import measures
from codas_gpu.model.tuning import Sampler, sample_rows
from codas_gpu.reference import distance
from tests.equivalence import assert_same_bits
from tests.models import assert_same_model
from tests.shared_data import PAPER_SETS, data_file
from tests.streams import STREAMS


def ari(X, y, **parameters):
    return measures(y, CODAS(**parameters).fit_predict(X))["ari"]


def test_embeddings():
    file = np.load(data_file("banking77.npz"))
    assert measures(file["y"], CODAS().fit_predict(file["X"]))["ami"] >= 0.72


def test_the_papers_sets():
    files = [np.load(data_file(f"paper/{name}.npz")) for name in PAPER_SETS]
    scores = [ari(file["X"], file["y"]) for file in files]
    assert np.mean(scores) >= 0.85 and min(scores) >= 0.7


@pytest.mark.parametrize(("n_blobs", "d"), [(10, 768), (100, 128), (1000, 32)])
def test_blobs(n_blobs, d):
    assert ari(*datasets.blobs(max(1000, 20 * n_blobs), d, n_blobs)) >= 0.99


@pytest.mark.parametrize("d", [2, 100])
def test_one_cloud_is_one_cluster(d):
    labels = CODAS().fit_predict(np.random.default_rng(0).normal(size=(3000, d)))
    assert np.bincount(labels[labels >= 0]).max() >= 0.9 * len(labels)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_unit_does_not_matter(factor):
    X, y = datasets.mixed()
    assert ari(X * factor, y) >= ari(X, y) - 0.03


def test_rows_sorted_by_class():
    X, y = datasets.gaussian(100_000)
    order = np.argsort(y, kind="stable")
    assert ari(X[order], y[order]) > 0.9


def test_duplicated_rows_and_constant_columns():
    X, y = datasets.gaussian(2000)
    again = np.random.default_rng(0).integers(len(X), size=20_000)
    assert ari(np.column_stack([X, np.full((len(X), 3), 7.0)])[again], y[again]) > 0.9


def test_a_few_values_over_and_over():
    y = np.arange(300) % 4
    assert ari(np.eye(4)[y], y) == 1
    assert CODAS().fit_predict(np.ones((30, 3))).tolist() == [0] * 30


def test_noise_does_not_join_the_clusters_of_a_long_stream():
    X, y = datasets.spiral(50 * 5000)
    model = CODAS()
    first = model.partial_fit(X[:5000]).min_samples_
    for batch in np.split(X[5000:], 49):
        model.partial_fit(batch)
    assert model.min_samples_ > 10 * first
    assert measures(y, model.predict(X))["ari"] > 0.8


def test_early_clusters_outlast_the_arrival_of_new_ones():
    X, y = datasets.blobs(50 * 500, 32, 250)
    batches = [y // 5 == batch for batch in range(50)]
    model = CODAS()
    for batch in batches:
        model.partial_fit(X[batch])
    assert measures(y[batches[0]], model.predict(X[batches[0]]))["ari"] > 0.99
    assert measures(y, model.predict(X))["ari"] > 0.99


@pytest.mark.parametrize("name", ["radius", "min_samples", "link"])
def test_a_given_value_is_held_and_the_others_suit_it(name):
    X, y = datasets.gaussian(2000)
    value = {"radius": 0.9, "min_samples": 7, "link": 1.5}[name]
    rules = calibrate(X, **{name: value})
    assert getattr(rules, name) == value
    assert ari(X, y, **rules._asdict()) > 0.85


@pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")
def test_a_given_count_is_never_reviewed():
    X, _ = datasets.spiral(40_000)
    given, reclustered = CODAS(min_samples=6), CODAS().partial_fit(X[:2000])
    assert given.partial_fit(X[:2000]).partial_fit(X[2000:]).min_samples_ == 6
    assert reclustered.recluster(min_samples=6).partial_fit(X[2000:]).min_samples_ == 6


def test_calibrate_gives_the_values_of_fit_on_any_number_of_threads():
    X, _ = datasets.blobs(1500, 40, 12, spread=0.1)
    model = CODAS().fit(X)
    with threadpool_limits(1):
        assert calibrate(X)[:3] == (model.radius_, model.min_samples_, model.link_)


@pytest.mark.parametrize("half_life", [None, 150])
def test_a_calibrated_stream_equals_the_reference_however_it_is_cut(backend, half_life):
    X, _ = datasets.mixed(max(1100, backend.rows))
    model, reference = (
        CODAS(half_life=half_life, backend=name).partial_fit(X[:100])
        for name in (backend.name, "reference")
    )
    first = model.min_samples_
    arrival = [model.partial_fit_predict(batch) for batch in np.array_split(X[100:], 3)]
    assert_same_bits(np.concatenate(arrival), reference.partial_fit_predict(X[100:]))
    assert_same_model(model, reference)
    assert model.min_samples_ > first


def test_fit_takes_two_rows_and_a_stream_asks_for_more():
    assert len(CODAS().fit_predict([[0, 1], [2, 3]])) == 2
    with pytest.raises(ValueError, match="1 sample: give at least 2 rows"):
        CODAS().fit([[0, 1]])
    with pytest.raises(ValueError, match="at least 10 rows at first, or a radius"):
        CODAS().partial_fit(np.eye(9))


def test_the_sample_is_bounded_spread_out_and_the_same_from_chunks():
    X = np.arange(200_000.0)[:, None]
    chosen, sampler = sample_rows(*X.shape), Sampler(1)
    for chunk in np.array_split(X, 37):
        sampler.add(chunk)
    assert_same_bits(sampler.sample(), X[chosen])
    assert len(chosen) == 12_000 and np.bincount(chosen // 20_000).min() > 1100


@pytest.mark.parametrize("name", ["lattice-6", "huge_outlier-40", "moved_far-32", "tiny_radius-16"])
def test_neighbours_are_exact(name):
    X = STREAMS[name](300)[0].astype(np.float64)
    squares = np.array([distance(x, X) for x in X])
    found = Queries(X).nearest(X, 8)
    assert_same_bits(found.who, np.argsort(squares, kind="stable")[:, :8])
    assert_same_bits(found.squares, np.sort(squares)[:, :8])
