"""The work that is timed: ours, and that of the yardsticks."""

from typing import Any

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from codas_gpu.cli.benchmark.timing import Job
from codas_gpu.core.parameters import Parameters
from codas_gpu.model.model import Model

BATCH = 4096


def learned(X: Any, parameters: Parameters, backend: str) -> tuple[Model, Any]:
    """A new model of `X`, joins included, and the arrival labels."""
    model = Model.start(parameters, X, backend, whole=True)
    return model, model.learn(X)


def enough(X: np.ndarray, n_centres: int) -> np.ndarray:
    """The first rows, for a yardstick whose time per sample is constant: a second or so of work."""
    return X[: max(2, 2**35 // (n_centres * (X.shape[1] + 64) * BATCH)) * BATCH]


def new_kmeans(n_centres: int) -> MiniBatchKMeans:
    """From random centres, without labels."""
    return MiniBatchKMeans(
        n_centres, init="random", n_init=1, batch_size=BATCH, compute_labels=False, random_state=0
    )


def started_kmeans(X: np.ndarray, n_centres: int) -> MiniBatchKMeans:
    return new_kmeans(n_centres).partial_fit(X[: max(n_centres, BATCH)])


def feed(estimator: Any, X: np.ndarray) -> Any:
    for start in range(0, len(X), BATCH):
        estimator.partial_fit(X[start : start + BATCH])
    return estimator


def kmeans_job(X: np.ndarray, n_centres: int) -> Job:
    """`MiniBatchKMeans.partial_fit` in batches of 4,096. Its start is not timed."""
    kmeans, rows = started_kmeans(X, n_centres), enough(X, n_centres)
    return Job(lambda: feed(kmeans, rows), len(rows))


def product_job(X: np.ndarray, centres: np.ndarray, argmin: bool = False) -> Job:
    """The float32 product of samples and centres; with `argmin`, on to the nearest centres."""
    rows = enough(X, len(centres)).astype(np.float32)
    centres = centres.astype(np.float32)
    halves = np.einsum("ij,ij->i", centres, centres) / 2
    block = np.empty((512, len(centres)), np.float32)

    def run() -> None:
        for start in range(0, len(rows), len(block)):
            some = rows[start : start + len(block)]
            products = np.matmul(some, centres.T, out=block[: len(some)])
            if argmin:
                np.subtract(halves, products, out=products).argmin(axis=1)

    return Job(run, len(rows))
