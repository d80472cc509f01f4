"""The CPU backend beside its peers, in one run and on one thread each.

    python bench/peers.py

The first line names BLAS's kernels, and says if the environment restricts them.

Every peer is matched to the number of micro-clusters that CODAS ends with: MiniBatchKMeans has as
many centres, DBSTREAM and DBSCAN have the same radius, and Birch and DenStream, whose radius is a
root mean square, have one found by bisection. River's fading is made negligible. The slow peers run
once, for a limited time or on a prefix. That favours them, since they then hold fewer centres.
"""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from harness import Stream, blobs, embeddings, fixed, kdd99, rounded, run, table, uniform
from river.cluster import DBSTREAM, DenStream
from scipy.spatial import cKDTree
from sklearn.cluster import DBSCAN, Birch
from sklearn.datasets import make_moons

from codas_gpu import CODAS, datasets
from codas_gpu.cli.benchmark.jobs import BATCH, feed, kmeans_job, new_kmeans, product_job
from codas_gpu.cli.benchmark.timing import Job, rates

SECONDS = 3  # for each slow peer
DBSCAN_ROWS = 10_000
MOST_TREE_FEATURES = 8  # up to which cKDTree is the faster peer in prediction
AVX2_ONLY = {
    "OPENBLAS_CORETYPE": "Haswell",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+bmi,+bmi2",
}


def moons(n_samples: int) -> Stream:
    X, y = make_moons(n_samples, noise=0.12, random_state=0)
    return Stream("noisy moons, d = 2", X, y, fixed(0.075, 50))


def compare(streams: Iterable[Stream]) -> None:
    def row(stream: Stream) -> list[str]:
        model, X = stream.learned(), stream.X[:100_000]
        size, cores = len(model.micro_counts_), model.micro_centers_[model.micro_labels_ >= 0]
        if X.shape[1] <= MOST_TREE_FEATURES:
            search = Job(partial(cKDTree(cores).query, X), len(X))
        else:
            search = product_job(X, cores, argmin=True)
        jobs = stream.job(), kmeans_job(stream.X, size), Job(partial(model.predict, X), len(X))
        learn, kmeans, predict, peer = rates(dict(enumerate([*jobs, search])), 7, 8).values()
        speeds = (
            rounded(learn),
            f"{learn / kmeans:.1f}×",
            rounded(predict),
            f"{predict / peer:.1f}×",
        )
        return [stream.name, f"{len(stream.X):,}", f"{size:,}", *speeds]

    header = ["Stream", "Rows", "Micro-clusters", "Learn, samples/s", "Against MiniBatchKMeans"]
    table([*header, "Predict, samples/s", "Against a plain search"], map(row, streams))


def real(data: Path) -> None:
    """Real embeddings"""
    compare(embeddings(data))


def avx2(data: Path) -> None:
    """The same, with both sides held to AVX2"""
    if platform.machine() in ("x86_64", "AMD64"):
        command = [sys.executable, __file__, "--only", "real", "--data", str(data)]
        sys.stdout.flush()
        subprocess.run(command, env=os.environ | AVX2_ONLY, check=True)


def others(data: Path) -> None:
    """Other streams"""

    def streams() -> Iterator[Stream]:
        yield from kdd99(data)
        parameters = fixed(datasets.EMBEDDING_RADIUS, link=datasets.EMBEDDING_LINK)
        yield Stream("generated embeddings", *datasets.embeddings(100_000), parameters)
        yield blobs(1000, 768)
        yield moons(1_000_000)
        yield uniform(5, 1_000_000, 0.11, link=1.1)
        yield blobs(100, 32, each=2000)
        yield blobs(100, 32, each=50)._replace(name="the same, short")
        yield blobs(10, 128, each=20_000)

    compare(streams())


def short_jobs(_: Path) -> None:
    """Short jobs, in which both sides start from nothing"""

    def row(stream: Stream) -> list[str]:
        size = len(stream.learned().micro_counts_)
        peer = Job(lambda: feed(new_kmeans(size), stream.X), len(stream.X))
        ours, theirs = rates({0: stream.job(), 1: peer}, 101).values()
        milliseconds = rounded(1e3 * len(stream.X) / ours)
        return [stream.name, f"{len(stream.X):,}", milliseconds, f"{ours / theirs:.1f}×"]

    streams = blobs(10, 128, each=100), blobs(100, 32, each=50), blobs(30, 384, each=100)
    table(["Stream", "Rows", "Milliseconds", "Against MiniBatchKMeans"], map(row, streams))


def defaults(data: Path) -> None:
    """With no parameters, tuning included, against the peers' defaults"""
    from evoc import EVoC
    from fast_plscan import PLSCAN

    numba.set_num_threads(1)  # for EVoC

    def fit(X: np.ndarray) -> None:
        CODAS(backend="cpu").fit(X)

    def in_calls_of_100(X: np.ndarray) -> None:
        model = CODAS(backend="cpu")
        for start in range(0, len(X), 100):
            model.partial_fit(X[start : start + 100])

    def rows(stream: Stream, peer: Any) -> Iterator[list[str]]:
        calls = fit, in_calls_of_100, peer.fit
        jobs = {at: Job(partial(call, stream.X), 1) for at, call in enumerate(calls)}
        whole, streamed, theirs = (1 / rate for rate in rates(jobs, 3, 10).values())
        ours = (f"{rounded(each)} s ({theirs / each:.1f}×)" for each in (whole, streamed))
        name = type(peer).__name__
        yield [stream.name, f"{len(stream.X):,}", f"{name}: {rounded(theirs)} s", *ours]

    pairs: list[tuple[Stream, Any]] = [(stream, EVoC()) for stream in embeddings(data)]
    pairs += [(moons(n_samples), PLSCAN(num_threads=1)) for n_samples in (10_000, 200_000)]
    header = ["Data", "Rows", "Peer's fit", "`CODAS().fit`", "`CODAS()` in calls of 100"]
    table(header, (row for pair in pairs for row in rows(*pair)))


def birch_threshold(stream: Stream, n_micro: int) -> float:
    """The threshold at which Birch holds as many centres as CODAS, on evenly spaced rows."""
    X = stream.X[:: -(-len(stream.X) // max(10_000, 2 * n_micro))]
    aim = len(CODAS(**stream.parameters, backend="cpu").fit(X).micro_counts_)
    low, high = 0.1 * stream.parameters["radius"], 1.2 * stream.parameters["radius"]
    for _ in range(6):
        threshold = (low + high) / 2
        birch = Birch(threshold=threshold, n_clusters=None, compute_labels=False).fit(X)
        excess = len(birch.subcluster_centers_) / aim - 1
        if abs(excess) < 0.03:
            break
        low, high = (threshold, high) if excess > 0 else (low, threshold)
    return threshold


def birch_rate(stream: Stream, threshold: float) -> float:
    peer = Birch(threshold=threshold, n_clusters=None, compute_labels=False)
    start, rows = time.perf_counter(), 0
    while rows < len(stream.X) and time.perf_counter() - start < SECONDS:
        peer.partial_fit(stream.X[rows : rows + BATCH])
        rows = min(rows + BATCH, len(stream.X))
    return rows / (time.perf_counter() - start)


def dbscan_rate(stream: Stream) -> float:
    X, start = stream.X[:DBSCAN_ROWS], time.perf_counter()
    DBSCAN(stream.parameters["radius"], min_samples=5).fit(X)
    return len(X) / (time.perf_counter() - start)


def river_rate(stream: Stream, peer: Any) -> float:
    """Only `learn_one` is timed: not the making of its dicts, nor River's offline joining."""
    spent, rows = 0.0, 0
    while rows < len(stream.X) and spent < SECONDS:
        x = dict(enumerate(stream.X[rows].tolist()))
        start = time.perf_counter()
        peer.learn_one(x)
        spent += time.perf_counter() - start
        rows += 1
    return rows / spent


def slower_peers(data: Path) -> None:
    """Our lead in learning over other clusterers"""

    def row(stream: Stream) -> list[str]:
        ours, radius = rates({0: stream.job()})[0], stream.parameters["radius"]
        threshold = birch_threshold(stream, len(stream.learned().micro_counts_))
        theirs = (
            birch_rate(stream, threshold),
            dbscan_rate(stream),
            river_rate(stream, DBSTREAM(radius, fading_factor=1e-9, cleanup_interval=10**6)),
            river_rate(stream, DenStream(1e-9, epsilon=threshold, n_samples_init=100)),
        )
        return [stream.name, *(f"{rounded(ours / rate)}×" for rate in theirs)]

    streams = [*embeddings(data), moons(1_000_000)]
    table(["Stream", "Birch", "DBSCAN", "DBSTREAM", "DenStream"], map(row, streams))


if __name__ == "__main__":
    run(__doc__, [real, avx2, others, short_jobs, defaults, slower_peers])
