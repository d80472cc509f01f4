"""What a half-life is for."""

import numpy as np
import pytest

from codas_gpu import CODAS, datasets
from codas_gpu.measures import measures

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")


def circling(n=120_000):
    """Two clouds on opposite sides of a circle, which they go round twice."""
    y = np.arange(n) % 2
    angle = np.linspace(0, 4 * np.pi, n) + np.pi * y
    X = 6 * np.column_stack([np.cos(angle), np.sin(angle)])
    return X + np.random.default_rng(0).normal(0, 0.4, (n, 2)), y


@pytest.mark.parametrize("radius", [0.5, None])
def test_two_clouds_that_circle_each_other_keep_their_ids(radius):
    X, y = circling()
    model, pairs = CODAS(radius, half_life=1000), set()
    for batch in np.split(X, 60):
        labels = model.partial_fit(batch).labels_[-200:]
        pairs.add(tuple(int(np.median(labels[y[:200] == cloud])) for cloud in (0, 1)))
    ((first, second),) = pairs
    assert first != second and min(first, second) >= 0


def test_without_a_half_life_those_clouds_merge():
    X, _ = circling()
    labels = CODAS(0.5, 5, 1.5).fit_predict(X)
    assert np.mean(labels == np.median(labels)) > 0.95


def test_a_cluster_whose_bridge_goes_quiet_splits_and_the_larger_part_keeps_the_id():
    rng = np.random.default_rng(0)
    model, ends = CODAS(0.5, link=2, half_life=2000), [[0.5, 0.5], [9, 0.5]]
    whole, same = model.partial_fit(rng.uniform(0, [10, 1], (4000, 2))).predict(ends)
    assert whole == same >= 0
    later = rng.uniform(0, [4, 1], (20_000, 2))
    later[later[:, 0] > 1, 0] += 6
    small, large = model.partial_fit(later).predict(ends)
    assert (model.n_clusters_, large) == (2, whole) and small > whole


def test_the_model_of_a_drifting_stream_does_not_grow():
    rng, model, sizes = np.random.default_rng(0), CODAS(0.5, half_life=2000), []
    for start in range(0, 1_000_000, 100_000):
        X = rng.normal(size=(100_000, 2))
        X[:, 0] += np.arange(start, start + 100_000) / 1000
        sizes.append(len(model.partial_fit(X).micro_counts_))
    assert max(sizes) < 1.3 * min(sizes)


def test_the_file_of_a_steady_stream_stops_growing(tmp_path):
    model, sizes = CODAS(0.3, 3, 1.8, half_life=500, compute_labels=False), []
    for seed in range(3):
        model.partial_fit(datasets.gaussian(600_000, seed=seed)[0]).save(tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert max(sizes) < 1.3 * min(sizes)


@pytest.mark.parametrize("name", ["cpu", "reference"])
def test_resolve_follows_a_merge_for_256_half_lives(name):
    model = CODAS(1, 1, 1.5, half_life=10, backend=name)
    assert model.partial_fit_predict([[0], [2.4], [1.2]]).tolist() == [0, 1, 0]
    assert model.partial_fit(np.zeros((2556, 1))).resolve([0, 1]).tolist() == [0, 0]
    assert model.partial_fit([[0]]).resolve([0, 1]).tolist() == [0, -1]


@pytest.mark.parametrize("parameters", [{"radius": 0.6, "min_samples": 10}, {}])
def test_quality_does_not_dip_at_a_halving(parameters):
    X, y = datasets.gaussian(60_000)
    model = CODAS(**parameters, half_life=5000).partial_fit(X[:10_000])
    for batch in np.split(X[10_000:], 10):
        before = measures(y[:5000], model.partial_fit(batch[:-1]).predict(X[:5000]))["ari"]
        after = measures(y[:5000], model.partial_fit(batch[-1:]).predict(X[:5000]))["ari"]
        assert after > max(0.9, before - 0.02)
