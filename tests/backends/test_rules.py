"""Each rule on a stream small enough to work out on paper, so the reference is checked too."""

import numpy as np
import pytest

from codas_gpu import CODAS
from codas_gpu.reference import distance

pytestmark = pytest.mark.parametrize("name", ["reference", "cpu"])


def column(*values):
    return np.array(values, float)[:, None]


def test_the_distance_is_summed_in_lanes_and_then_as_a_tree(name):
    x = np.random.default_rng(5).normal(size=777)
    lanes = [0.0] * 32
    for j, value in enumerate(x.tolist()):
        lanes[j % 32] += value * value
    while len(lanes) > 1:
        half = len(lanes) // 2
        lanes = [a + b for a, b in zip(lanes[:half], lanes[half:], strict=True)]
    assert lanes[0] != np.cumsum(x * x)[-1]
    assert distance(x, np.zeros((1, 777))) == lanes[0]
    model = CODAS(1.0, 1, backend=name).fit(np.zeros((1, 777)))
    assert model.score_samples([x]) == -np.sqrt(lanes[0])


@pytest.mark.parametrize(
    ("sample", "centres", "counts"),
    [(2, [0], [2]), (3, [1.5], [2]), (4, [0, 4], [1, 1])],
    ids=["at half the radius it does not move", "beyond that it moves", "at the radius it founds"],
)
def test_absorbing_and_founding(name, sample, centres, counts):
    model = CODAS(4, backend=name).partial_fit(column(0, sample))
    assert (model.micro_centers_[:, 0].tolist(), model.micro_counts_.tolist()) == (centres, counts)


def test_a_tie_goes_to_the_oldest(name):
    model = CODAS(4, 1, 1, backend=name).partial_fit(column(6, 0))
    assert model.predict(column(3)) == 0
    assert model.partial_fit(column(3)).micro_counts_.tolist() == [2, 1]


def test_a_nearer_and_smaller_micro_cluster_vetoes_a_farther_one(name):
    model = CODAS(4, alpha=0.25, backend=name).partial_fit(column(0, 0, 0, 0, 6))
    assert model.micro_radii_.tolist() == [np.sqrt(0.25 * 16 + 0.75 * 4), 4]
    assert model.partial_fit(column(2.75)).micro_counts_.tolist() == [4, 1, 1]


def test_cores_join_closer_than_the_reach_and_keep_the_lowest_id(name):
    model = CODAS(2, 2, backend=name)
    arrival = model.partial_fit_predict(column(0, 0, 3, 3, 8, 8, 5.5, 5.5, 8))
    assert arrival.tolist() == [-1, 0, -1, 1, -1, 2, -1, 1, 1]
    assert model.resolve([-1, 0, 1, 2, 3]).tolist() == [-1, 0, 1, 1, -1]
    assert model.partial_fit_predict(column(20, 20)).tolist() == [-1, 3]


def test_fit_renumbers_and_clears_the_history(name):
    model = CODAS(2, 1, backend=name).fit(column(0, 5, 2.5, 20))
    assert model.labels_.tolist() == [0, 0, 0, 1]
    assert model.partial_fit_predict(column(40)) == 2


def test_prediction_ignores_micro_clusters_that_are_not_core(name):
    model = CODAS(4, 2, backend=name).partial_fit(column(0))
    assert model.score_samples(column(0)) == -np.inf
    model.partial_fit(column(0, 4))
    assert model.predict(column(3, 4)).tolist() == [0, -1]
    assert model.score_samples(column(3, 4, 40)).tolist() == [-0.75, -1, -10]


def test_a_halving_rounds_down_and_leaves_cores_core_until_the_next(name):
    model = CODAS(1, 3, half_life=6, backend=name).partial_fit(column(0, 0, 0, 5, 9, 9))
    assert model.micro_centers_[:, 0].tolist() == [0, 9]
    assert (model.micro_counts_.tolist(), model.micro_labels_.tolist()) == ([1, 1], [0, -1])
    model.partial_fit(column(*[9] * 6))
    assert (model.micro_counts_.tolist(), model.micro_labels_.tolist()) == ([3], [1])
    assert model.resolve([0, 1]).tolist() == [-1, 1]


@pytest.mark.parametrize(("extra", "ids"), [([], [0, -1, 1]), ([5], [1, -1, 0])])
def test_a_split_leaves_the_id_with_the_heavier_part_or_else_the_older(name, extra, ids):
    model = CODAS(2, 1, backend=name).partial_fit(column(0, 0, 2.5, 5, 5, *extra))
    assert model.recluster(min_samples=2).micro_labels_.tolist() == ids


def test_a_rebuild_allows_for_drift_unless_the_link_is_new(name):
    model = CODAS(4, 1, backend=name).partial_fit(column(0, 5, 8))  # the centres end 6.5 apart
    assert model.recluster().n_clusters_ == 1
    assert model.recluster(link=1.6).n_clusters_ == 2
    assert (model.link, model.link_) == (None, 1.6)


def test_under_unit_scale_a_zero_row_is_noise_and_teaches_nothing(name):
    model = CODAS(0.1, scale="unit", backend=name).partial_fit([[3, 4], [30, 40], [0, 0]])
    assert model.micro_centers_.tolist() == [[0.6, 0.8]]
    assert model.predict([[0, 0]], assign_all=True).tolist() == [-1]


def test_standard_scale_is_frozen_after_the_first_call_and_takes_a_constant_column(name):
    model = CODAS(0.1, 5, 1.5, scale="standard", backend=name).partial_fit([[1, 7], [5, 7]])
    assert model.partial_fit([[9, 8]]).micro_centers_.tolist() == [[-1, 0], [1, 0], [3, 1]]
