import numpy as np
import pytest
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from codas_gpu.measures import measures


def test_the_papers_measures_on_a_worked_example():
    truth = [0, 0, 0, 1, 1, 1, 1, 2]
    labels = [5, 5, 5, 5, 7, 7, -1, -1]
    result = measures(truth, labels)
    assert (result["accuracy"], result["purity"], result["assigned"]) == (5 / 8, 7 / 8, 6 / 8)


@pytest.mark.parametrize("n, classes", [(9, 3), (60, 50), (500, 7), (20_000, 3)])
@pytest.mark.parametrize("seed", range(3))
def test_the_adjusted_measures_are_scikit_learns(n, classes, seed):
    rng = np.random.default_rng(seed)
    truth = rng.integers(classes, size=n)
    labels = np.where(rng.random(n) < 0.6, truth, rng.integers(-1, 2 * classes, n))
    result = measures(truth, labels)
    assert result["ari"] == pytest.approx(adjusted_rand_score(truth, labels), abs=1e-12)
    assert result["ami"] == pytest.approx(adjusted_mutual_info_score(truth, labels), abs=1e-9)


def test_two_samples_that_both_labellings_keep_apart_agree():
    result = measures([0, 1], [1, 0])
    assert result["ari"] == result["ami"] == 1


def test_counts_stand_for_repeated_samples():
    truth, labels, counts = [0, 0, 1, 1, 0, 9], [0, 1, 1, -1, 0, 9], [30, 4, 50, 7, 2, 0]
    repeated = measures(np.repeat(truth, counts), np.repeat(labels, counts))
    assert measures(truth, labels, counts) == repeated


def test_ten_billion_independent_samples_score_as_chance():
    result = measures([0, 0, 1, 1], [0, 1, 0, 1], [2_500_000_000] * 4)
    expected = {"accuracy": 0.5, "purity": 0.5, "assigned": 1, "ari": 0, "ami": 0}
    assert result == pytest.approx(expected, abs=1e-9)


def test_all_noise_scores_nothing():
    assert list(measures([0, 0, 1, 1], [-1] * 4).values()) == pytest.approx([0] * 5)


@pytest.mark.parametrize("truth", [[3], [3, 3], [0, 1, 2], [0, 0, 1]])
def test_the_same_partition_scores_one(truth):
    assert set(measures(truth, truth).values()) == {1.0}


@pytest.mark.parametrize("truth, labels", [([], []), ([0, 1], [0])])
def test_missing_labels_are_refused(truth, labels):
    with pytest.raises(ValueError, match="one label for each"):
        measures(truth, labels)
