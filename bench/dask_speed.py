"""The Dask front: its speed on worker processes of one thread each, and the quality of shards."""

from functools import partial
from pathlib import Path

import dask.array as da
import numpy as np
from dask.delayed import delayed
from distributed import Client, LocalCluster, wait
from harness import rounded, run, table, third_party
from sklearn.metrics import adjusted_rand_score

from codas_gpu import CODAS, datasets
from codas_gpu.cli.benchmark.timing import Job, rates
from codas_gpu.dask import fit, fit_sharded, predict

PARTITIONS, ROWS, FEATURES, BLOBS = 8, 200_000, 128, 1000
SHARDS, SHUFFLES = (2, 4, 8, 32), 20


def partition(index: int) -> np.ndarray:
    """More samples of the same blobs for each index."""
    centres = np.random.default_rng(0).standard_normal((BLOBS, FEATURES), np.float32)
    rng = np.random.default_rng([1, index])
    X = np.float32(0.1) * rng.standard_normal((ROWS, FEATURES), np.float32)
    X += centres[rng.integers(BLOBS, size=ROWS)]
    return X


def rates_on(workers: int) -> dict[str, float]:
    model = CODAS(datasets.blob_radius(FEATURES), 5, 1.5, backend="cpu")
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=workers, threads_per_worker=1, **loopback) as local, Client(local):
        parts = map(delayed(partition), range(PARTITIONS))
        X = da.concatenate([da.from_delayed(p, (ROWS, FEATURES), np.float32) for p in parts])
        wait(X := X.persist())
        jobs = {
            "fit": Job(partial(fit, model, X), len(X)),
            "fit_sharded": Job(partial(fit_sharded, model, X), len(X)),
            "predict": Job(lambda: predict(model, X).compute(), len(X)),
        }
        return rates(jobs, repeats=3)


def speed(_: Path) -> None:
    """Samples per second on 1,000 blobs in d = 128: 8 partitions of 200,000, in workers' memory."""
    one, two = rates_on(1), rates_on(2)
    rows = ([job, *map(rounded, (one[job], two[job], two[job] / one[job]))] for job in one)
    table(["Job", "One worker", "Two workers", "Ratio"], rows)


def quality_row(name: str, X: np.ndarray, y: np.ndarray, model: CODAS) -> list[str]:
    scores = np.empty((SHUFFLES, 1 + len(SHARDS)))
    for seed in range(SHUFFLES):
        rows = X[np.random.default_rng(seed).permutation(len(X))]
        scores[seed, 0] = adjusted_rand_score(y, model.fit(rows).predict(X))
        for column, shards in enumerate(SHARDS, 1):
            fit_sharded(model, da.from_array(rows, chunks=(-(-len(X) // shards), -1)))
            scores[seed, column] = adjusted_rand_score(y, model.predict(X))
    return [name, *(f"{column.mean():.3f} ± {column.std():.2f}" for column in scores.T)]


def quality(data: Path) -> None:
    """Adjusted Rand index at the author's parameters: mean and deviation over 20 orders."""
    sets = [("blobs", *datasets.blobs(8000, 32, 200), CODAS(datasets.blob_radius(32), 5, 1.5))]
    for name in "chainlink", "ds1", "ds2", "ds3", "gaussian", "spiral":
        for file in third_party(data / "paper" / f"{name}.npz"):
            model = CODAS(float(file["radius"]), int(file["min_samples"]), 1.5)
            sets.append((name, file["X"], file["y"], model))
    header = ["Set", "Sequential", *(f"{shards} shards" for shards in SHARDS)]
    table(header, (quality_row(*each) for each in sets))


if __name__ == "__main__":
    run(__doc__, [speed, quality])
