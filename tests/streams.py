"""Seeded streams that strain the bounds. Each takes a length and gives samples and parameters."""

import numpy as np

from codas_gpu import datasets

STREAMS = {}


def stream(*widths):
    def register(make):
        for d in widths:
            STREAMS[f"{make.__name__}-{d}"] = lambda n, d=d: make(np.random.default_rng(d), n, d)
        return make

    return register


def embedded(rng, points, d):
    """The same points, turned into `d` dimensions."""
    if points.shape[1] >= d:
        return points[:, :d]
    return points @ np.linalg.qr(rng.normal(size=(d, points.shape[1])))[0].T


@stream(1, 2, 3, 4, 33, 128)
def blobs(rng, n, d):
    X, _ = datasets.blobs(n, d, max(2, n // 15), seed=d)
    return X * np.float32(1 if d > 4 else 10), {"radius": datasets.blob_radius(max(d, 30))}


@stream(4096)
def wide(rng, n, d):
    X, _ = datasets.blobs(max(24, n // 12), d, 8, seed=d)
    return X, {"radius": datasets.blob_radius(d), "min_samples": 2}


@stream(1, 2, 3, 6, 40)
def lattice(rng, n, d):
    """Exact ties, and distances of exactly r, r/2 and link·r."""
    X = np.zeros((n, d))
    X[:, -3:] = rng.integers(0, 4 + int(n ** (1 / min(d, 3))), (n, min(d, 3)))
    return X, {"radius": 2.0, "min_samples": 2, "link": 1.5}


@stream(2, 20)
def identical_rows(rng, n, d):
    return np.repeat(rng.normal(size=(6, d)), n // 6 + 1, axis=0)[:n], {"radius": 0.5}


@stream(2, 3, 48)
def random_walk(rng, n, d):
    return np.cumsum(rng.normal(0, 0.25 / d**0.5, (n, d)), axis=0), {"radius": 1.0}


@stream(2, 24)
def sheet(rng, n, d):
    """Micro-clusters that crowd each other, and join late, as they drift."""
    X = embedded(rng, rng.uniform(0, (n / 6) ** 0.5, (n, 2)), d)
    return X, {"radius": 1.0, "min_samples": 3, "link": 1.05}


@stream(2, 24)
def adaptive_radius(rng, n, d):
    X, parameters = sheet(rng, n, d)
    return X, parameters | {"alpha": 0.05, "link": 0.8}


@stream(2, 24)
def long_reach(rng, n, d):
    X, parameters = sheet(rng, n, d)
    return X, parameters | {"radius": 0.3, "min_samples": 2, "link": 6.0}


@stream(2, 40)
def huge_outlier(rng, n, d):
    X, parameters = sheet(rng, n, d)
    X[[0, n // 3, n // 2, n // 2 + 1], 0] = 1e100, -1e39, 1e20, 1e20
    return X, parameters


@stream(3, 64)
def unlike_first_batch(rng, n, d):
    X, parameters = blobs(rng, n, d)
    X[: n // 3] = 5000 + embedded(rng, rng.normal(0, 8, (n // 3, 2)), d)
    return X, parameters


@stream(2, 16)
def tiny_radius(rng, n, d):
    X = rng.normal(size=(n // 8, d))[rng.integers(n // 8, size=n)]
    return X + rng.normal(0, 6e-7 / d**0.5, (n, d)), {"radius": 1e-6, "min_samples": 3}


@stream(2, 50)
def all_found(rng, n, d):
    return rng.normal(size=(n, d)), {"radius": 1e-3, "min_samples": 1}


@stream(96)
def no_structure(rng, n, d):
    return rng.normal(size=(n, d)), {"radius": 1.1 * d**0.5, "min_samples": 2, "link": 0.7}


@stream(2, 32)
def moved_far(rng, n, d):
    X, parameters = sheet(rng, n, d)
    return (X + 400_000).astype(np.float32), parameters


@stream(2, 8)
def smallest_scale(rng, n, d):
    X, parameters = sheet(rng, n, d)
    return X * 1e-100, parameters | {"radius": 1e-100}


@stream(2, 8)
def largest_scale(rng, n, d):
    X, parameters = sheet(rng, n, d)
    return X * 1e97, parameters | {"radius": 1e97}


@stream(2, 8)
def float32_subnormals(rng, n, d):
    X, parameters = sheet(rng, n, d)
    return (X * 1e-42).astype(np.float32), parameters | {"radius": 1e-42}


@stream(2, 16)
def thin_cluster(rng, n, d):
    X = np.column_stack([rng.uniform(0, n / 12, n), rng.normal(0, 0.05, n)])
    return embedded(rng, X, d), {"radius": 1.0, "min_samples": 3}


@stream(2, 24)
def forgetting(rng, n, d):
    X, parameters = sheet(rng, n // 2 * 2, 2)
    X = embedded(rng, X / 2 + np.linspace(0, n**0.5 / 3, len(X))[:, None], d)
    return X, parameters | {"half_life": n // 7}


@stream(3, 40)
def unit_scale(rng, n, d):
    X, _ = datasets.blobs(n, d, max(2, n // 15), seed=d)
    X *= rng.uniform(0.01, 100, (n, 1)).astype(np.float32)
    X[::17] = 0
    return X, {"radius": 0.15, "scale": "unit"}
