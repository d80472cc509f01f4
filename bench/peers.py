"""The CPU backend beside its peers, in one run and on one thread each.

    python bench/peers.py

Every peer is matched to the number of micro-clusters that CODAS ends with: MiniBatchKMeans has as
many centres, DBSTREAM and DBSCAN have the same radius, and Birch and DenStream, whose radius is a
root mean square, have one found by bisection. River's fading is made negligible.

The slow peers run once, for a limited time or on a prefix. That favours them, since they then hold
fewer micro-clusters or samples. Quality is the AMI of predictions on rows that the method has seen.
"""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from harness import Stream, blobs, rounded, run, table, third_party
from river.cluster import DBSTREAM, DenStream
from scipy.spatial import cKDTree
from sklearn.cluster import DBSCAN, Birch

from codas_gpu import CODAS, datasets
from codas_gpu.cli.benchmark.jobs import BATCH, feed, kmeans_job, product_job, started_kmeans
from codas_gpu.cli.benchmark.timing import Job, rates
from codas_gpu.measures import measures

SECONDS = 10  # for each slow peer
JUDGED = 20_000


class Outcome(NamedTuple):
    rate: float
    rows: int
    micro_clusters: int | None
    labels: np.ndarray | None  # of the first rows


def streams(data: Path) -> Iterator[Stream]:
    yield blobs(1000, 128)
    yield blobs(1000, 768)
    yield blobs(10_000, 384)
    for file in third_party(data / "banking77.npz"):
        yield Stream("banking77", file["X"].astype("f4"), file["y"], {"radius": 0.7, "link": 0.5})
    for file in third_party(data / "kdd99.npz"):
        yield Stream("kdd99", np.log1p(file["X"]), file["y"], {"radius": 1.5})
    X, y = datasets.spiral(1_000_000)
    yield Stream("spiral, d = 2", X, y, {"radius": 0.67, "min_samples": 1500})
    yield Stream("small spiral, d = 2", *datasets.spiral(), {"radius": 0.5, "min_samples": 9})
    yield blobs(100, 32, each=50)
    yield blobs(10, 128, each=20_000)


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


def birch(stream: Stream, threshold: float) -> Outcome:
    peer = Birch(threshold=threshold, n_clusters=None, compute_labels=False)
    start, rows = time.perf_counter(), 0
    while rows < len(stream.X) and time.perf_counter() - start < SECONDS:
        peer.partial_fit(stream.X[rows : rows + BATCH])
        rows = min(rows + BATCH, len(stream.X))
    rate = rows / (time.perf_counter() - start)
    return Outcome(
        rate, rows, len(peer.subcluster_centers_), peer.predict(stream.X[:rows][:JUDGED])
    )


def dbscan(stream: Stream) -> Outcome:
    X = stream.X[:JUDGED]
    start = time.perf_counter()
    labels = DBSCAN(stream.parameters["radius"], min_samples=5).fit_predict(X)
    return Outcome(len(X) / (time.perf_counter() - start), len(X), None, labels)


def river(stream: Stream, peer: Any, kinds: tuple[str, ...]) -> Outcome:
    """Only `learn_one` is timed: not the making of its dicts, nor River's offline joining."""
    spent, rows = 0.0, 0
    while rows < len(stream.X) and spent < SECONDS:
        x = dict(enumerate(stream.X[rows].tolist()))
        start = time.perf_counter()
        peer.learn_one(x)
        spent += time.perf_counter() - start
        rows += 1
    size = sum(len(getattr(peer, kind)) for kind in kinds)
    labels: list[int] = []
    start = time.perf_counter()
    while rows == len(stream.X) and len(labels) < 2000 and time.perf_counter() - start < SECONDS:
        labels.append(peer.predict_one(dict(enumerate(stream.X[len(labels)].tolist()))))
    return Outcome(rows / spent, rows, size, np.array(labels) if len(labels) >= 500 else None)


def outcomes(stream: Stream) -> Iterator[tuple[str, Outcome]]:
    X, model = stream.X, stream.learned()
    size = len(model.micro_counts_)
    speed = rates({"ours": stream.job(), "kmeans": kmeans_job(X, size)})
    yield "CODAS", Outcome(speed["ours"], len(X), size, model.predict(X[:JUDGED]))
    rows = X[: max(500_000_000 // size, 100_000)]
    kmeans = feed(started_kmeans(X, size), rows)
    yield "MiniBatchKMeans", Outcome(speed["kmeans"], len(rows), size, kmeans.predict(X[:JUDGED]))
    threshold = birch_threshold(stream, size)
    yield "Birch", birch(stream, threshold)
    yield "DBSCAN", dbscan(stream)
    dbstream = DBSTREAM(stream.parameters["radius"], fading_factor=1e-9, cleanup_interval=10**6)
    yield "DBSTREAM", river(stream, dbstream, ("micro_clusters",))
    denstream = DenStream(decaying_factor=1e-9, epsilon=threshold, n_samples_init=100)
    yield "DenStream", river(stream, denstream, ("p_micro_clusters", "o_micro_clusters"))


def learning(data: Path) -> None:
    """Learning"""

    def rows() -> Iterator[list[object]]:
        for stream in streams(data):
            assert stream.y is not None
            for name, (rate, seen, size, labels) in outcomes(stream):
                if name == "CODAS":
                    ours = rate
                quality = "" if labels is None else measures(stream.y[: len(labels)], labels)["ami"]
                yield [
                    stream.name if name == "CODAS" else "",
                    name,
                    rounded(rate),
                    "" if name == "CODAS" else f"{rounded(ours / rate)}×",
                    f"{seen:,}",
                    f"{size:,}" if size else "",
                    quality if isinstance(quality, str) else f"{quality:.2f}",
                ]

    table(["Stream", "Method", "Samples/s", "CODAS is", "Rows", "Micro-clusters", "AMI"], rows())


def prediction(data: Path) -> None:
    """Prediction, against a search of the same core centres"""

    def rows() -> Iterator[list[object]]:
        for stream in streams(data):
            model, X = stream.learned(), stream.X[:500_000]
            centres = model.micro_centers_[model.micro_labels_ >= 0]
            if X.shape[1] <= 3:
                name, peer = "cKDTree", Job(partial(cKDTree(centres).query, X), len(X))
            else:
                name, peer = "product and argmin", product_job(X, centres, argmin=True)
            ours, theirs = rates({0: Job(partial(model.predict, X), len(X)), 1: peer}).values()
            ratio = f"{rounded(ours / theirs)}×"
            yield [stream.name, f"{len(centres):,}", rounded(ours), name, rounded(theirs), ratio]

    table(["Stream", "Core centres", "Samples/s", "Peer", "Samples/s", "CODAS is"], rows())


if __name__ == "__main__":
    run(__doc__, [learning, prediction])
