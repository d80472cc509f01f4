"""Times the Dask front on one worker and on two, each a process with one thread.

    python bench/dask_speed.py

Workers make their own partitions of blobs before the clock starts. The best of three runs counts.
"""

import argparse
import time
from collections.abc import Callable

import dask.array as da
import numpy as np
from dask.delayed import delayed
from distributed import Client, LocalCluster, wait

from codas_gpu import CODAS, datasets
from codas_gpu.dask import fit, fit_sharded, predict


def partition(index: int, rows: int, features: int, blobs: int) -> np.ndarray:
    centres = np.random.default_rng(0).standard_normal((blobs, features), np.float32)
    rng = np.random.default_rng([1, index])
    X = np.float32(0.1) * rng.standard_normal((rows, features), np.float32)
    X += centres[rng.integers(blobs, size=rows)]
    return X


def seconds(job: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def rates(workers: int, options: argparse.Namespace) -> dict[str, float]:
    """Samples per second of each job."""
    shape = options.rows, options.features
    model = CODAS(datasets.blob_radius(options.features), backend="cpu")
    model.fit(partition(0, *shape, options.blobs))  # compiles for the workers too
    parts = [
        delayed(partition)(index, *shape, options.blobs) for index in range(options.partitions)
    ]
    with (
        LocalCluster(
            n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster),
    ):
        X = da.concatenate([da.from_delayed(part, shape, np.float32) for part in parts]).persist()
        wait(X)
        return {
            "fit": len(X) / seconds(lambda: fit(model, X)),
            "fit_sharded": len(X) / seconds(lambda: fit_sharded(model, X)),
            "predict": len(X) / seconds(lambda: predict(model, X).compute()),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--partitions", type=int, default=8)
    parser.add_argument("--rows", type=int, default=200_000, help="in each partition")
    parser.add_argument("--features", type=int, default=128)
    parser.add_argument("--blobs", type=int, default=1000)
    options = parser.parse_args()
    one, two = rates(1, options), rates(2, options)
    print("| Job | One worker, samples/s | Two workers | Ratio |\n|---|---|---|---|")
    for job in one:
        print(f"| `{job}` | {one[job]:,.0f} | {two[job]:,.0f} | {two[job] / one[job]:.2f} |")


if __name__ == "__main__":
    main()
