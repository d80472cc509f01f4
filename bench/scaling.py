"""How the CPU backend's speed and memory hold up: with size, on bad streams, and at start-up.

python bench/scaling.py
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
from harness import Stream, blobs, rounded, run, table, uniform
from sklearn.base import clone
from threadpoolctl import threadpool_limits

from codas_gpu import CODAS
from codas_gpu.cli.benchmark.jobs import feed, product_job
from codas_gpu.cli.benchmark.timing import Job, rates, with_peak


def micro_clusters(_: Path) -> None:
    """Growth with the micro-clusters, from an empty model"""

    def rows() -> Iterator[list[object]]:
        for d in (2, 3):
            for n_samples in (2_000_000, 16_000_000):
                pair = uniform(800, d, n_samples), uniform(80_000, d, n_samples)
                few, many = (len(stream.learned().micro_counts_) for stream in pair)
                fast, slow = rates(dict(enumerate(stream.job() for stream in pair)), 3).values()
                times = f"{1e9 / fast:.0f} → {1e9 / slow:.0f}"
                yield [d, f"{n_samples:,}", f"{few:,} → {many:,}", times, f"{fast / slow:.1f}×"]

    table(["d", "Samples", "Micro-clusters", "ns a sample", "Ratio"], rows())


def samples(_: Path) -> None:
    """Growth with the samples of a settled stream"""

    def rows() -> Iterator[list[object]]:
        for stream in (uniform(800, 2, 1_000_000), blobs(1000, 128)):
            model = stream.learned()
            for passes in (1, 10):

                def learn(model: CODAS = model, X: np.ndarray = stream.X, n: int = passes) -> None:
                    for _ in range(n):
                        feed(model, X)

                rate = rates({0: Job(learn, passes * len(stream.X))}, 3)[0]
                peak = with_peak(learn)[1] / 1e6
                yield [
                    stream.name,
                    f"{passes * len(stream.X):,}",
                    rounded(1e9 / rate),
                    f"{peak:.1f}",
                ]

    table(["Stream", "Further samples", "ns a sample", "Peak of new memory, MB"], rows())


def bad_streams() -> Iterator[Stream]:
    rng = np.random.default_rng(0)
    for d, some_found, all_found in ((128, 12.0, 9.0), (768, 34.8, 31.0)):
        X = rng.standard_normal((100_000, d), np.float32)
        yield Stream(f"no structure, d = {d}", X, None, {"radius": some_found})
        X = X[:12_000]
        yield Stream(f"the same, short, d = {d}", X, None, {"radius": some_found})
        yield Stream(f"every sample founds, d = {d}", X, None, {"radius": all_found})
        parameters = {"radius": all_found, "min_samples": 1}
        yield Stream(f"the same, and each is core, d = {d}", X, None, parameters)
        stream = blobs(1000, d, each=50)
        stream.X[:4096] = 1000
        stream.X[:4096, :2] += rng.normal(0, 10 * stream.parameters["radius"], (4096, 2))
        yield stream._replace(name=f"first batch unlike the rest, d = {d}")


def worst_cases(_: Path) -> None:
    """Worst cases, against a full-width product and argmin with the mean number of centres"""

    def rows() -> Iterator[list[object]]:
        for stream in bad_streams():
            model = CODAS(**stream.parameters, backend="cpu", compute_labels=False)
            sizes = [len(model.partial_fit(X).micro_counts_) for X in np.array_split(stream.X, 20)]
            mean = int(np.trapezoid([0, *sizes]) / len(sizes))
            peer = product_job(stream.X, model.micro_centers_[:mean], argmin=True)
            ours, theirs = rates({0: stream.job(), 1: peer}, 3).values()
            yield [
                stream.name,
                f"{len(stream.X):,}",
                f"{mean:,}",
                rounded(ours),
                rounded(theirs),
                f"{ours / theirs:.2f}×",
            ]

    table(["Stream", "Rows", "Mean centres", "Samples/s", "Product and argmin", "Ratio"], rows())


def threads(_: Path) -> None:
    """Two threads against one, at d = 768, in one call"""

    def limited(call: Callable[[], object], count: int) -> None:
        with threadpool_limits(count):
            call()

    def rows(stream: Stream) -> Iterator[list[object]]:
        X, model = stream.X, stream.learned()
        calls = {
            "learn, from empty": partial(clone(model).fit, X),
            "learn, settled": partial(model.partial_fit, X),
            "predict": partial(model.predict, X),
        }
        for name, call in calls.items():
            jobs = {n: Job(partial(limited, call, n), len(X)) for n in (1, 2)}
            one, two = rates(jobs, 7, seconds=10).values()
            yield [stream.name, name, rounded(one), rounded(two), f"{two / one:.2f}×"]

    every = (row for n_blobs in (1000, 4000) for row in rows(blobs(n_blobs, 768)))
    table(["Stream", "Work", "One thread, samples/s", "Two", "Ratio"], every)


def forgetting(_: Path) -> None:
    """Forgetting"""
    pair = blobs(1000, 128, each=500), blobs(1000, 128, each=500, half_life=50_000)
    plain, halving = rates(dict(enumerate(stream.job() for stream in pair))).values()
    print(f"{pair[0].name}: a half-life of 50,000 runs at {halving / plain:.0%} of the speed\n")

    def rows() -> Iterator[list[object]]:
        """Two clouds that drift for ever, so that all micro-clusters die in their turn."""
        rng = np.random.default_rng(0)
        model = CODAS(0.5, half_life=20_000, backend="cpu", compute_labels=False)
        for million in range(10):
            X = rng.normal(size=(10**6, 2))
            X[:, 0] += (million * 10**6 + np.arange(10**6)) / 10**4
            X[::2, 1] += 20
            start = time.perf_counter()
            feed(model, X)
            spent = time.perf_counter() - start
            if million in (1, 4, 9):
                peak = with_peak(partial(feed, model, X[-50_000:]))[1] / 1e6
                yield [million + 1, rounded(1e3 * spent), len(model.micro_counts_), f"{peak:.2f}"]

    table(["Million of a drifting stream", "ns a sample", "Micro-clusters", "Peak MB"], rows())


def start_up(_: Path) -> None:
    """Start-up of the command line, in seconds"""
    with tempfile.TemporaryDirectory() as folder:

        def seconds(*arguments: str, cache: str = "cache") -> float:
            environment = os.environ | {"NUMBA_CACHE_DIR": str(Path(folder, cache))}
            command = [sys.executable, "-m", "codas_gpu", *arguments]
            start = time.perf_counter()
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            return time.perf_counter() - start

        def rows() -> Iterator[list[object]]:
            yield ["`--help`", "", f"{median(seconds('--help') for _ in range(5)):.2f}"]
            for name, file, radius in (("spiral", "a.csv", "0.5"), ("blobs", "b.npy", "2")):
                seconds("dataset", name, file)
                for options in (["--radius", radius], []):
                    cache = f"{name}{len(options)}"
                    first, *later = (
                        seconds("cluster", file, *options, cache=cache) for _ in range(4)
                    )
                    what = f"{name} as {file[1:]}, {'with a radius' if options else 'calibrated'}"
                    yield [what, f"{first:.1f}", f"{median(later):.2f}"]

        table(["Command", "First run, compiling", "Later runs"], rows())


if __name__ == "__main__":
    run(__doc__, [micro_clusters, samples, worst_cases, threads, forgetting, start_up])
