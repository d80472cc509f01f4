"""Streams in which something plain happens."""

import numpy as np

CORNERS = np.array([[0.0, 0], [10, 0], [0, 10], [10, 10]])


def blobs(rng, centres, n):
    return centres[rng.integers(0, len(centres), n)] + rng.normal(0, 0.5, (n, centres.shape[1]))


def with_noise(rng, X, share):
    return np.where(rng.random((len(X), 1)) < share, rng.uniform(-10, 20, X.shape), X)


def moving_pair(rng, n, first_gap, last_gap):
    gaps = np.interp(np.arange(n), [n / 4, n * 0.6], [first_gap, last_gap])
    return rng.normal(0, 0.5, (n, 2)) + np.outer(gaps / 2 * rng.choice([-1, 1], n), [1, 0])


def eventful(rng, n):
    """Blobs in noise that wander, meet, part, come and go."""
    waypoints, phases = rng.uniform(0, 9, (6, 5, 2)), np.arange(n) * 4 / n
    active = rng.random((6, 4)) < 0.6
    active[0] = True
    which = (rng.random((n, 6)) * active[:, phases.astype(int)].T).argmax(axis=1)
    start, end = (waypoints[which, phases.astype(int) + step] for step in (0, 1))
    X = start + (end - start) * np.clip(phases % 1 * 2 - 1, 0, 1)[:, None] * (which < 3)[:, None]
    return with_noise(rng, np.where(which[:, None] < 3, X, waypoints[which, 0]), 0.03) + rng.normal(
        0, 0.25, X.shape
    )
