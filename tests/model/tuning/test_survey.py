"""The parts of a survey, and that it copes with any sample."""

import numpy as np
import pytest
from sklearn.datasets import load_digits, load_wine

from codas_gpu import CODAS, datasets
from codas_gpu.backends.cpu.neighbours import neighbours
from codas_gpu.model.tuning.neighbourhoods import Neighbourhoods, distinct, ln
from codas_gpu.model.tuning.survey import survey
from codas_gpu.model.tuning.units import in_different_units
from tests.streams import STREAMS


def test_the_portable_logarithm():
    x = np.geomspace(1e-3, 1e3, 100)
    np.testing.assert_allclose(ln(x), np.log(x), rtol=2e-4)
    assert (np.diff(ln(np.geomspace(1e-300, 1e300, 1000))) > 0).all()


def test_copies_are_counted_whatever_the_sign_of_zero():
    rows = np.array([[0.0, 1], [1, 0], [-0.0, 1], [1, 0], [0, -1], [-1, 0], [1, 0]])
    points, copies = distinct(rows, np.array([1, 1, 1, 1, 1, 1, 5]))
    found = dict(zip(map(tuple, points.tolist()), copies.tolist(), strict=True))
    assert found == {(0, 1): 2, (1, 0): 7, (0, -1): 1, (-1, 0): 1}


@pytest.mark.parametrize("d", [1, 2, 4])
def test_the_intrinsic_dimension(d):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(3000, d)) @ np.linalg.qr(rng.normal(size=(20, d)))[0].T
    graph = Neighbourhoods.of(points, np.ones(3000, np.int64), neighbours)
    assert graph.dimension() == pytest.approx(d, rel=0.1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", STREAMS)
def test_awkward_samples_of_any_size(name):
    rows = STREAMS[name](300)[0].astype(np.float64)
    for n in (*range(1, 9), 13, 14, 30, 300):
        found = survey(rows[:n], neighbours)
        assert found.copies.sum() == len(rows[:n])
        assert found.groups.min() >= -1 and found.groups.max() < len(found.points)
        if len(found.points) > 1:
            assert 0 < found.radii[0] <= found.radius <= found.radii[1] < np.inf


def test_the_radius_is_coarse_where_the_clusters_are_far_apart():
    rng = np.random.default_rng(0)
    X = 20 * rng.integers(3, size=(12_000, 1)) + rng.normal(size=(12_000, 2))
    assert 0.3 < CODAS().fit(X).radius_ < 2


def test_which_columns_are_in_different_units():
    X, _ = datasets.gaussian()
    with_outlier = X.copy()
    with_outlier[0, 0] = 1e9
    assert in_different_units(X * [1, 1000]) and in_different_units(load_wine().data)
    alike = X + 5e6, with_outlier, load_digits().data, datasets.spiral(n_features=17)[0]
    assert not any(map(in_different_units, (*alike, np.ones((5, 3)), np.eye(300))))
