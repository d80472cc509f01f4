"""Weights, sparse rows, and rows that teach nothing."""

import tracemalloc

import numpy as np
import pytest
from scipy import sparse

from codas_gpu import CODAS, datasets
from codas_gpu.measures import measures
from codas_gpu.reference import Reference
from tests.equivalence import assert_same_bits
from tests.models import assert_same_model

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")

X = datasets.mixed(600)[0]
WEIGHTS = np.random.default_rng(0).choice([1, 1, 2, 7, 90], len(X))


def assert_same_micro_clusters(actual, expected):
    for name in "micro_centers_", "micro_counts_", "micro_labels_":
        assert_same_bits(getattr(actual, name), getattr(expected, name), name)


def test_weighted_rows_are_the_references_weighted_samples(backend):
    rows, weights = X[: backend.rows], WEIGHTS[: backend.rows]
    reference = Reference(2, 0.9, 10, 1.5, half_life=500)
    expected = [reference.learn(x, weight) for x, weight in zip(rows, weights, strict=True)]
    model = CODAS(0.9, 10, 1.5, half_life=500, backend=backend.name)
    assert model.partial_fit_predict(rows, sample_weight=weights).tolist() == expected
    assert_same_bits(model.micro_centers_, reference.centres)
    assert_same_bits(model.micro_counts_, reference.counts)
    assert model.n_samples_seen_ == len(rows)


def test_a_weighted_and_tuned_stream_does_not_depend_on_its_calls():
    model = CODAS()
    for rows in np.array_split(np.arange(len(X)), 17):
        model.partial_fit(X[rows], sample_weight=WEIGHTS[rows])
    assert_same_model(model, CODAS().partial_fit(X, sample_weight=WEIGHTS))
    assert model.micro_counts_.sum() == WEIGHTS.sum()


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_weights_of_one_change_nothing_and_weights_of_zero_teach_nothing(method):
    def learned(rows, weights=None):
        return getattr(CODAS(), method)(rows, sample_weight=weights)

    assert_same_model(learned(X, np.ones(len(X))), learned(X))
    assert_same_micro_clusters(learned(X, WEIGHTS == 1), learned(X[WEIGHTS == 1]))


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_tuning_sees_the_density_that_weights_stand_for(method):
    rows, y = datasets.gaussian(200_000)
    cells, which, counts = np.unique(rows.round(1), axis=0, return_inverse=True, return_counts=True)
    order = np.random.default_rng(0).permutation(len(cells))
    model = getattr(CODAS(), method)(cells[order], sample_weight=counts[order])
    assert measures(y, model.predict(cells)[which.ravel()])["ari"] > 0.9


def test_a_huge_weight_passes_its_halvings_at_once():
    model = CODAS(1, 2, 1.5, half_life=10).partial_fit([[0], [5]], sample_weight=[10**15, 3])
    assert (model.micro_centers_.tolist(), model.micro_counts_.tolist()) == ([[5]], [3])


@pytest.mark.parametrize("weights", [[1, 0.5], [1, -1], [1, np.nan], [1], ["a", "b"], [2**61] * 2])
def test_bad_weights_are_refused_and_nothing_is_learned(weights):
    model = CODAS(1, 1, 1).partial_fit([[0]])
    with pytest.raises(ValueError, match="weight"):
        model.partial_fit([[0], [0]], sample_weight=weights)
    assert model.n_samples_seen_ == 1


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_under_unit_scale_rows_of_zeros_are_noise_and_change_nothing(method):
    rows = datasets.blobs(400, 16, 4)[0]
    holed = np.insert(rows, np.arange(0, 400, 3), 0, axis=0)
    model, plain = (getattr(CODAS(scale="unit"), method)(each) for each in (holed, rows))
    assert_same_micro_clusters(model, plain)
    blank = ~holed.any(axis=1)
    assert set(model.labels_[blank]) == set(model.partial_fit_predict(holed)[blank]) == {-1}
    assert set(model.score_samples(holed)[blank]) == {-np.inf}


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
def test_sparse_rows_give_the_model_of_dense_ones(kind, method):
    rows = datasets.blobs(300, 20, 5)[0].clip(min=0)
    model, dense = (getattr(CODAS(scale="unit"), method)(each) for each in (kind(rows), rows))
    assert_same_model(model, dense)
    assert_same_bits(model.score_samples(kind(rows)), dense.score_samples(rows))


def test_a_bad_sparse_value_is_named():
    with pytest.raises(ValueError, match="row 2, column 1 is NaN"):
        CODAS().fit(sparse.csr_array(([1, np.nan], ([0, 2], [0, 1]))))


def test_sparse_rows_are_made_dense_a_page_at_a_time():
    n, d = 30_000, 4000  # 960 MB if dense
    rows = sparse.csr_array((np.ones(n), (np.arange(n), np.arange(n) % 3)), shape=(n, d))
    model = CODAS(0.5, 2, 1.5).partial_fit(rows[:9])
    tracemalloc.start()
    model.partial_fit(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.n_clusters_ == 3 and peak < 200e6


def test_assign_all_gives_every_row_its_nearest_cluster(backend):
    model = CODAS(1, 2, 1.5, backend=backend.name).fit([[0], [0], [10], [10], [100]])
    assert model.predict([[4], [6], [100], [0]]).tolist() == [-1, -1, -1, 0]
    assert model.predict([[4], [6], [100], [0]], assign_all=True).tolist() == [0, 1, 1, 0]
