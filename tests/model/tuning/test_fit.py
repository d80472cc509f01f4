"""`fit` finds good clusters with what it is given, on each kind of input that has defeated it."""

import numpy as np
import pytest
from sklearn.datasets import load_digits
from threadpoolctl import threadpool_limits

from codas_gpu import CODAS, calibrate, datasets
from codas_gpu.measures import measures
from tests.shared_data import PAPER_SETS, data_file


def ari(X, y, **parameters):
    return measures(y, CODAS(**parameters).fit_predict(X))["ari"]


def ami(X, y, **parameters):
    return measures(y, CODAS(**parameters).fit_predict(X))["ami"]


def unit(X):
    return X / np.linalg.norm(X, axis=1, keepdims=True)


def questions(n=None):
    file = np.load(data_file("banking77.npz"))
    return file["X"][:n].astype(np.float32), file["y"][:n]


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_embeddings():
    assert ami(*questions()) >= 0.75


def test_a_radius_alone_on_embeddings():
    assert ami(*questions(), radius=0.8) >= 0.7


def test_a_radius_and_a_count_get_a_shorter_link_only_where_the_papers_joins_all():
    X, y = questions(4000)
    model = CODAS(0.7, 3).fit(X)
    assert model.link_ < 1 and measures(y, model.labels_)["ami"] > 0.6
    assert CODAS(0.8, 4).fit(datasets.gaussian()[0]).link_ == 1.5


def test_a_small_corpus():
    X, y = questions(3000)
    assert np.mean(list(map(ami, np.split(X, 6), np.split(y, 6)))) >= 0.5


def test_one_text_is_nine_tenths_of_the_rows(rng):
    X, y = questions(3000)
    model = CODAS().fit(X[rng.permutation(np.r_[np.arange(3000), np.zeros(27_000, int)])])
    assert measures(y, model.predict(X))["ami"] >= 0.6


@pytest.mark.parametrize("name", ["bgl", "hadoop", "spark", "zookeeper"])
def test_log_lines_are_mostly_repeats(name):
    file = np.load(data_file(f"logs/{name}.npz"))
    assert ami(file["X"], file["y"], scale="unit") >= 0.9


def test_a_failed_embedding_of_zeros_is_noise():
    X, _ = datasets.embeddings(1000, n_topics=20)
    assert CODAS(scale="unit").fit(X).predict(np.zeros((1, X.shape[1]))).tolist() == [-1]


def test_digits():
    assert ami(*load_digits(return_X_y=True)) >= 0.8


def test_the_papers_sets():
    files = [np.load(data_file(f"paper/{name}.npz")) for name in PAPER_SETS]
    scores = [ari(file["X"], file["y"]) for file in files]
    assert np.mean(scores) >= 0.9 and min(scores) >= 0.75


@pytest.mark.parametrize(("name", "least"), [("engytime", 0.8), ("birch1", 0.8), ("s3", 0.65)])
def test_published_clouds_that_touch(name, least):
    file = np.load(data_file(f"shapes/{name}.npz"))
    labels = CODAS().fit_predict(file["X"])
    assert max(measures(y, labels)["ari"] for y in file["labellings"]) >= least


def test_clouds_that_touch(rng):
    y = rng.integers(25, size=5000)
    X = 4.5 * np.c_[y % 5, y // 5] + rng.normal(size=(5000, 2))
    assert ari(X, y) > 0.85


def test_chance_gaps_do_not_cut_rings(rng):
    y, angle = rng.integers(3, size=4000), rng.uniform(0, 2 * np.pi, 4000)
    X = (1 + y[:, None]) * np.c_[np.cos(angle), np.sin(angle)] + rng.normal(0, 0.05, (4000, 2))
    assert ari(X, y) > 0.99


@pytest.mark.parametrize("n_samples", [9000, 200_000])
def test_a_background_is_noise_and_no_cluster(n_samples):
    X, y = datasets.spiral(n_samples)
    model = CODAS().fit(X)
    assert model.n_clusters_ == 3 and np.mean(model.labels_[y < 0] < 0) > 0.6


@pytest.mark.parametrize("d", [1, 2, 5])
def test_the_tails_of_clouds_are_not_noise(rng, d):
    X = 8 * rng.integers(4, size=(3000, 1)) + rng.normal(size=(3000, d))
    assert np.mean(CODAS().fit_predict(X) < 0) < 0.005


def test_far_objects_have_few_points(rng):
    distances = np.linspace(5, 80, 14)
    y = np.repeat(np.arange(14), (60_000 / distances**2).astype(int))
    middles = distances[y, None] * np.c_[np.cos(2.4 * y), np.sin(2.4 * y), 0 * y]
    X = middles + rng.uniform([-2, -0.05, 0], [2, 0.05, 1.5], (len(y), 3))
    labels = CODAS().fit_predict(X)
    assert labels.min() == 0 and measures(y, labels)["ari"] == 1


@pytest.mark.parametrize("d", [128, 512])
def test_faces_seen_once_are_noise(rng, d):
    y = rng.permutation(np.r_[rng.integers(10, size=1600), np.full(400, -1)])
    X = unit(unit(rng.normal(size=(10, d)))[y] + 0.6 * unit(rng.normal(size=(2000, d))))
    X[y < 0] = unit(rng.normal(size=(400, d)))
    labels = CODAS().fit_predict(X)
    assert np.mean(labels[y < 0] < 0) > 0.99 and measures(y, labels)["ari"] > 0.99


@pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")
@pytest.mark.parametrize("radius", [0.4, None])
def test_near_duplicates(rng, radius):
    X = unit(rng.normal(size=(2000, 384)))
    X = np.r_[X, unit(X[:300] + 0.2 * unit(rng.normal(size=(300, 384))))]
    assert ari(X, np.r_[np.arange(300), np.full(1700, -1), np.arange(300)], radius=radius) == 1


@pytest.mark.parametrize(("n_blobs", "d", "each"), [(10, 768, 100), (300, 128, 5), (3000, 32, 10)])
def test_blobs(n_blobs, d, each):
    assert ari(*datasets.blobs(each * n_blobs, d, n_blobs)) >= 0.99


def test_small_blobs_with_no_clean_gap():
    assert ari(*datasets.blobs(5000, 8, 1000)) > 0.9


@pytest.mark.parametrize("d", [1, 2, 4, 6, 10, 100])
def test_one_cloud_is_one_cluster(rng, d):
    labels = CODAS().fit_predict(rng.normal(size=(3000, d)))
    assert np.bincount(labels[labels >= 0]).max() >= 0.9 * len(labels)


@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_the_unit_does_not_matter(factor):
    X, _ = datasets.mixed()
    assert CODAS().fit_predict(X * factor).tolist() == CODAS().fit_predict(X).tolist()


def test_columns_in_different_units():
    X, y = datasets.gaussian()
    assert ari(X * [1, 1000], y) > 0.95


def test_rows_sorted_by_class():
    X, y = datasets.gaussian(100_000)
    order = np.argsort(y, kind="stable")
    assert ari(X[order], y[order]) > 0.95


def test_duplicated_rows_and_constant_columns(rng):
    X, y = datasets.gaussian(2000)
    again = rng.integers(len(X), size=20_000)
    assert ari(np.column_stack([X, np.full((len(X), 3), 7.0)])[again], y[again]) > 0.95


def test_values_rounded_to_a_lattice():
    X, y = datasets.gaussian(10_000)
    assert ari(np.round(2 * X), y) > 0.95


@pytest.mark.parametrize(("n_values", "n_samples"), [(1, 30), (2, 5), (4, 300), (60, 300)])
def test_a_few_values_over_and_over(n_values, n_samples):
    y = np.arange(n_samples) % n_values
    assert CODAS().fit_predict(1000 * np.eye(60)[y]).tolist() == y.tolist()


@pytest.mark.parametrize(
    "given", [{}, {"radius": 0.9}, {"min_samples": 7}, {"min_samples": 40}, {"link": 1.5}], ids=str
)
def test_calibrate_holds_what_is_given_and_its_values_are_good_alone(given):
    X, y = datasets.gaussian(2000)
    rules = calibrate(X, **given)._asdict()
    assert given.items() <= rules.items()
    assert ari(X, y, **rules) > 0.85


def test_calibrate_gives_the_values_of_fit_on_any_number_of_threads():
    X, _ = datasets.blobs(1500, 40, 12, spread=0.1)
    model = CODAS().fit(X)
    with threadpool_limits(1):
        assert calibrate(X)[:3] == (model.radius_, model.min_samples_, model.link_)


def test_fit_takes_two_rows():
    assert len(CODAS().fit_predict([[0, 1], [2, 3]])) == 2
    with pytest.raises(ValueError, match="1 sample"):
        CODAS().fit([[0, 1]])


def test_evenly_spaced_threads():
    y, along = np.divmod(np.arange(300), 100)
    distance = 3 + 0.12 * along
    angle = 0.55 * distance + 2 * np.pi * y / 3
    assert ari(distance[:, None] * np.c_[np.cos(angle), np.sin(angle)], y) == 1


def test_random_walks_stay_whole(rng):
    y = np.arange(4).repeat(2500)
    X = rng.normal(size=(4, 2500, 2)).cumsum(axis=1).reshape(-1, 2) + 400 * y[:, None]
    assert ari(X, y) > 0.9
