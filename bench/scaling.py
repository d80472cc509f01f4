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
from harness import Stream, blobs, embeddings, fixed, rounded, run, table, uniform
from threadpoolctl import ThreadpoolController

from codas_gpu import CODAS, datasets
from codas_gpu.cli.benchmark.jobs import feed, product_job
from codas_gpu.cli.benchmark.timing import Job, rates

GROWTH_SAMPLES = 4_000_000
# For each number of features, two radii at which the unit cube takes about 1 and 100 times as many.
GROWTH_RADII = {2: (0.028, 0.0027), 3: (0.1, 0.02), 5: (0.33, 0.113), 8: (0.68, 0.31)}


def micro_clusters(_: Path) -> None:
    """Growth with the micro-clusters, on 4 million uniform samples from an empty model"""

    def row(name: str, *pair: Stream) -> list[str]:
        few, many = (len(stream.learned().micro_counts_) for stream in pair)
        fast, slow = rates(dict(enumerate(stream.job() for stream in pair)), 3, 5).values()
        times = f"{1e9 / fast:,.0f} → {1e9 / slow:,.0f}"
        return [name, f"{few:,} → {many:,}", times, f"{fast / slow:.1f}×"]

    def rows() -> Iterator[list[str]]:
        for d, radii in GROWTH_RADII.items():
            yield row(str(d), *(uniform(d, GROWTH_SAMPLES, radius) for radius in radii))
        turn = np.linalg.qr(np.random.default_rng(0).normal(size=(64, 3)))[0].T.astype(np.float32)
        X = uniform(3, GROWTH_SAMPLES, 1).X.astype(np.float32) @ turn
        yield row("3, turned into 64", *(Stream("", X, None, fixed(r)) for r in GROWTH_RADII[3]))

    table(["Features", "Micro-clusters", "ns a sample", "Ratio"], rows())


def bad_streams() -> Iterator[Stream]:
    rng = np.random.default_rng(0)
    for d, some_found, all_found in ((128, 12.0, 9.0), (768, 34.8, 31.0)):
        X = rng.standard_normal((100_000, d), np.float32)
        yield Stream(f"no structure, d = {d}", X, None, fixed(some_found))
        yield Stream(f"every sample founds a core, d = {d}", X[:12_000], None, fixed(all_found, 1))


def worst_cases(_: Path) -> None:
    """Worst cases, against a product and argmin with the mean number of centres"""

    def row(stream: Stream) -> list[str]:
        model = CODAS(**stream.parameters, backend="cpu", compute_labels=False)
        sizes = [len(model.partial_fit(X).micro_counts_) for X in np.array_split(stream.X, 20)]
        mean = int(np.trapezoid([0, *sizes]) / len(sizes))
        peer = product_job(stream.X, model.micro_centers_[:mean], argmin=True)
        ours, theirs = rates({0: stream.job(), 1: peer}, 3, 5).values()
        return [stream.name, f"{mean:,}", rounded(ours), f"{ours / theirs:.1f}×"]

    table(["Stream", "Mean centres", "Samples/s", "Against the product"], map(row, bad_streams()))


def threads(data: Path) -> None:
    """Two threads against one, in one call"""
    libraries = ThreadpoolController()  # finding them takes milliseconds, so it is not timed

    def gain(call: Callable[[], object]) -> str:
        def limited(count: int) -> None:
            with libraries.limit(limits=count):
                call()

        one, two = rates({n: Job(partial(limited, n), 1) for n in (1, 2)}, 15, 5).values()
        return f"{two / one:.2f}×"

    def row(stream: Stream) -> list[str]:
        def learn() -> CODAS:
            model = CODAS(**stream.parameters, backend="cpu", compute_labels=False)
            return model.partial_fit(stream.X)

        return [stream.name, gain(learn), gain(partial(learn().predict, stream.X))]

    streams = [*embeddings(data), blobs(4000, 768, each=50)]
    table(["Stream", "Learn, from empty", "Predict"], map(row, streams))


def forgetting(_: Path) -> None:
    """Forgetting"""

    def row(stream: Stream, half_life: int) -> list[str]:
        halving = stream._replace(parameters=stream.parameters | {"half_life": half_life})
        plain, slowed = rates({0: stream.job(), 1: halving.job()}, 3, 5).values()
        size = len(halving.learned().micro_counts_)
        return [
            stream.name,
            f"{half_life:,}",
            f"{size:,}",
            rounded(slowed),
            f"{slowed / plain:.0%}",
        ]

    def rows() -> Iterator[list[str]]:
        yield row(blobs(10_000, 128, each=100), 200_000)
        yield row(uniform(5, 2_000_000, 0.15), 200_000)
        yield row(Stream("Gaussians, d = 2", *datasets.gaussian(10**6), fixed(0.3, 3, 1.8)), 1000)

    header = ["Stream", "Half-life", "Micro-clusters", "Samples/s", "Of the speed without one"]
    table(header, rows())


def rebuilds(_: Path) -> None:
    """A rebuild of 100,000 core micro-clusters"""

    def row(stream: Stream) -> list[str]:
        model = stream.learned()
        model.recluster(link=1.0)
        start = time.perf_counter()
        model.recluster(link=1.2)
        return [stream.name, f"{len(model.micro_counts_):,}", rounded(time.perf_counter() - start)]

    def streams() -> Iterator[Stream]:
        yield uniform(5, 400_000, 0.08)._replace(parameters=fixed(0.08, 1))
        yield Stream("embeddings, d = 384", *datasets.embeddings(10**5, 384, 10**5), fixed(0.4, 1))

    table(["Stream", "Micro-clusters", "Seconds"], map(row, streams()))


def small_calls(_: Path) -> None:
    """Small calls of the estimator, in µs a call, with about 10,000 micro-clusters at d = 384"""
    X, _classes = datasets.embeddings(160_000, 384, 9000)
    parameters = fixed(datasets.EMBEDDING_RADIUS, link=datasets.EMBEDDING_LINK)
    model = feed(CODAS(**parameters, backend="cpu"), X[:100_000])
    methods = model.partial_fit, model.predict, model.score_samples

    def row(n_rows: int) -> list[str]:
        """The methods take turns, so the model changes between any two queries."""
        times = np.empty((300, len(methods)))
        for call, at in np.ndindex(times.shape):
            batch = X[100_000 + 100 * call + 10_000 * at :][:n_rows]
            start = time.perf_counter()
            methods[at](batch)
            times[call, at] = time.perf_counter() - start
        return [str(n_rows), *map(rounded, 1e6 * np.median(times, axis=0))]

    table(["Rows", "`partial_fit`", "`predict`", "`score_samples`"], map(row, (1, 10, 100)))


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
                for options in (["--radius", radius, "--min-samples", "5", "--link", "1.5"], []):
                    cache = f"{name}{len(options)}"
                    first, *later = (
                        seconds("cluster", file, *options, cache=cache) for _ in range(4)
                    )
                    what = f"{name} as {file[1:]}, {'given parameters' if options else 'tuned'}"
                    yield [what, f"{first:.1f}", f"{median(later):.2f}"]

        table(["Command", "First run, compiling", "Later runs"], rows())


if __name__ == "__main__":
    parts = [micro_clusters, worst_cases, threads, forgetting, rebuilds, small_calls, start_up]
    run(__doc__, parts)
