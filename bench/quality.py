"""The clusters that default parameters give, beside those of HDBSCAN's defaults.

    python bench/quality.py

Noise is scored as a class of its own.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import Stream, run, table, third_party
from sklearn import datasets as examples
from sklearn.cluster import HDBSCAN
from threadpoolctl import threadpool_limits

from codas_gpu import CODAS, calibrate, datasets
from codas_gpu.cli.benchmark.timing import Job, rates
from codas_gpu.measures import measures

SHUFFLES = 5


def real(data: Path) -> Iterator[Stream]:
    for name in ("banking77", "ds1", "ds2", "ds3", "chainlink", "gaussian", "spiral"):
        for file in third_party(data / ("" if name == "banking77" else "paper") / f"{name}.npz"):
            yield Stream(name, file["X"].astype(np.float64), file["y"], {})


def generated(times: int = 1) -> Iterator[Stream]:
    for name, rows in (("gaussian", 5000), ("spiral", 9000), ("mixed", 2300)):
        X, y = getattr(datasets, name)(rows * times)
        yield Stream(f"generated {name}", X, y, {})
    for n_blobs, d, each in ((10, 768, 200), (100, 128, 50), (1000, 32, 20), (1000, 768, 10)):
        X, y = datasets.blobs(n_blobs * each * times, d, n_blobs)
        yield Stream(f"{n_blobs:,} blobs, d = {d}", X, y, {})
    for d in (2, 100):
        X = np.random.default_rng(0).standard_normal((5000 * times, d))
        yield Stream(f"one cloud, d = {d}", X, None, {})


def bundled() -> Iterator[Stream]:
    """scikit-learn's own small sets."""
    for name, scale in (("digits", None), ("iris", None), ("wine", "standard")):
        X, y = getattr(examples, f"load_{name}")(return_X_y=True)
        yield Stream(name, X, y, {"scale": scale} if scale else {})
    X, y = examples.make_moons(3000, noise=0.08, random_state=0)
    yield Stream("moons", X, y, {})
    X, y = examples.make_circles(3000, factor=0.5, noise=0.05, random_state=0)
    yield Stream("circles", X, y, {})
    X, y = examples.make_blobs(3000, random_state=170)
    yield Stream("sheared clouds", X @ [[0.6, -0.6], [-0.4, 0.8]], y, {})
    X, y = examples.make_blobs(3000, cluster_std=[1.0, 2.5, 0.5], random_state=170)
    yield Stream("unequal clouds", X, y, {})


def measure_of(stream: Stream) -> str:
    if stream.y is None:
        return "largest share"
    return "AMI" if stream.name.startswith(("banking77", "digits")) else "ARI"


def score(stream: Stream, labels: np.ndarray) -> float:
    if stream.y is None:
        return float(np.bincount(labels + 1)[1:].max(initial=0) / len(labels))
    return measures(stream.y, labels)[measure_of(stream).lower()]


def fitted(stream: Stream, factor: float = 1, seed: int = 0) -> float:
    X = stream.X * factor
    order = np.random.default_rng(seed).permutation(len(X))
    return score(stream, CODAS(**stream.parameters).fit(X[order]).predict(X))


def defaults(data: Path) -> None:
    """`CODAS().fit`: the mean and the least of 5 shuffles, and the first at other scales"""

    def rows() -> Iterator[list[object]]:
        for stream in (*real(data), *generated(), *bundled()):
            scores = [fitted(stream, seed=seed) for seed in range(SHUFFLES)]
            X = stream.X
            if stream.parameters:
                X = (X - X.mean(axis=0)) / X.std(axis=0)
            change = max(abs(fitted(stream, factor) - scores[0]) for factor in (1e-6, 1e6))
            figures = np.mean(scores), min(scores), change
            search = "brute" if X.shape[1] > 64 else "auto"  # the quicker way to the same result
            peer = score(stream, HDBSCAN(algorithm=search, copy=True).fit_predict(X))
            yield [stream.name, measure_of(stream), *(f"{x:.2f}" for x in (*figures, peer))]

    table(["Set", "Measure", "Mean", "Least", "Change at 1e±6", "HDBSCAN"], rows())


def long_streams(_: Path) -> None:
    """50 times the rows: by `fit`, and by `partial_fit` in 50 calls"""

    def rows() -> Iterator[list[object]]:
        for stream in generated(times=50):
            model = CODAS(compute_labels=False)
            for batch in np.split(stream.X, 50):
                model.partial_fit(batch)
            scores = fitted(stream), score(stream, model.predict(stream.X))
            yield [stream.name, measure_of(stream), *(f"{x:.2f}" for x in scores)]

    table(["Set", "Measure", "fit", "partial_fit"], rows())


def speed(_: Path) -> None:
    """Seconds to calibrate, on two threads"""
    rng = np.random.default_rng(0)
    sets = {
        "100 blobs, 10,000 × 768": datasets.blobs(10_000, 768)[0],
        "no structure, 10,000 × 768": rng.standard_normal((10_000, 768), np.float32),
        "spiral, 9,000 × 2": datasets.spiral()[0],
        "spiral, 1,000,000 × 2": datasets.spiral(1_000_000)[0],
    }
    with threadpool_limits(2):
        speeds = rates({name: Job(partial(calibrate, X), 1) for name, X in sets.items()})
    table(["Set", "Seconds"], ([name, f"{1 / rate:.2f}"] for name, rate in speeds.items()))


if __name__ == "__main__":
    run(__doc__, [defaults, long_streams, speed])
