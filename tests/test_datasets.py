"""The generated sets."""

import numpy as np
import pytest

from codas_gpu import datasets

SIZES = {
    "gaussian": [0, *[1000] * 5],
    "spiral": [1500, 2500, 2500, 2500],
    "mixed": [500, 100, 150, 150, 200, 200, 1000],
    "blobs": [0, *[200] * 100],
}


@pytest.mark.parametrize("name", SIZES)
def test_a_set_is_seeded_and_has_its_classes_after_the_noise(name):
    make = getattr(datasets, name)
    X, y = make()
    assert np.bincount(y + 1).tolist() == SIZES[name]
    assert np.array_equal(X, make(seed=0)[0]) and not np.array_equal(X, make(seed=1)[0])


def test_the_spiral_in_more_dimensions_follows_the_papers_table_1():
    X, y = datasets.spiral(n_features=8)
    for arm, pattern in enumerate([[2, 1, 1], [1, 2, 1], [1, 1, 2]]):
        assert (np.round(3 * X[y == arm, 2:]) == pattern * 2).all()
    assert np.array_equal(X[:, :2], datasets.spiral()[0])
