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


def test_embeddings_are_seeded_unit_vectors_that_fill_their_dimensions():
    X, y = datasets.embeddings(2000, n_topics=200)
    assert np.array_equal(X, datasets.embeddings(2000, n_topics=200)[0])
    assert X.dtype == np.float32 and np.allclose(np.linalg.norm(X, axis=1), 1)
    lengths, same = np.linalg.norm(X[:200, None] - X[200:400], axis=2), y[:200, None] == y[200:400]
    assert np.median(lengths[same]) < datasets.EMBEDDING_RADIUS < lengths[~same].min()
    variances = np.linalg.svd(X - X.mean(axis=0), compute_uv=False) ** 2
    assert variances[:32].sum() < 0.7 * variances.sum()
