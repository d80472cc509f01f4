import numpy as np
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import roc_auc_score

from codas_gpu import CODAS
from tests.model.history.scenes import CORNERS, blobs
from tests.shared_data import data_file

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")

given_or_tuned = pytest.mark.parametrize("rules", [(0.5, 5, 2), ()], ids=["given", "tuned"])


def scores_of(X, *rules, **options):
    return CODAS(*rules, **options).partial_fit_predict(X, return_scores=True)[1]


@given_or_tuned
@pytest.mark.parametrize("half_life", [None, 2000])
def test_a_burst_stays_odd_though_it_makes_a_cluster(rules, half_life):
    rng = np.random.default_rng(0)
    X, odd = blobs(rng, CORNERS[:3], 16000), np.zeros(16000, bool)
    odd[7800:8100] = odd[15000:15020] = True  # the first spans a renewal, and the second repeats it
    X[odd] = CORNERS[3] + rng.normal(0, 0.01, (odd.sum(), 2))
    labels, scores = CODAS(*rules, half_life=half_life).partial_fit_predict(X, return_scores=True)
    assert np.isfinite(scores).all() and labels[8099] >= 0
    assert scores[odd].max() < scores[1000:][~odd[1000:]].min()


@given_or_tuned
@pytest.mark.parametrize("half_life", [None, 1000])
def test_a_cluster_that_stays_turns_normal(rules, half_life):
    rng = np.random.default_rng(0)
    X = np.concatenate([blobs(rng, CORNERS[:3], 4000), blobs(rng, CORNERS, 8000)])
    scores, new = scores_of(X, *rules, half_life=half_life), (X > 5).all(axis=1)
    assert scores[new][:20].max() < -5 and np.median(scores[new][-200:]) > -1.5


def test_a_small_steady_cluster_is_normal_and_so_are_many_equal_ones():
    rng = np.random.default_rng(0)
    X = blobs(rng, CORNERS[[0] * 49 + [3]], 20000)
    assert np.median(scores_of(X, 0.5, 5, 2)[10000:][X[10000:, 0] > 5]) > -1.5
    X = blobs(rng, np.arange(500.0)[:, None] * [100, 0], 50000)
    assert np.mean(scores_of(X, 3, 5, 1.5)[30000:] < -2) < 0.005


def test_rows_that_teach_nothing_are_scored_too():
    X = np.array([[1.0, 0]] * 30 + [[0, 2], [0, 0]])
    model = CODAS(0.5, 5, 1.5, scale="unit")
    labels, scores = model.partial_fit_predict(X, None, [1] * 30 + [0, 1], return_scores=True)
    assert labels[-3:].tolist() == [0, -1, -1]
    assert scores[-3:].tolist() == [0, -np.sqrt(8), -np.inf]
    assert model.partial_fit_predict(X[:0], return_scores=True)[1].shape == (0,)


def test_sparse_and_device_rows_get_the_same_scores(cupy):
    X = blobs(np.random.default_rng(0), CORNERS, 200)
    expected = scores_of(X, 0.5, 5, 2, backend="cpu")
    assert np.array_equal(scores_of(csr_array(X), 0.5, 5, 2, backend="cpu"), expected)
    assert np.array_equal(scores_of(cupy.asarray(X), 0.5, 5, 2).get(), expected)


def test_the_rare_attacks_of_kdd99_stand_out():
    with np.load(data_file("kdd99.npz")) as data:
        X, sizes = data["X"], np.bincount(data["y"])[data["y"]]
    kept = sizes < 100_000  # the normal rows, and the classes of under 5,000
    assert roc_auc_score(sizes[kept][5000:] < 5000, -scores_of(X[kept])[5000:]) > 0.88
