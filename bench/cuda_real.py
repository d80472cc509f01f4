"""Times the CUDA backend on real streams, in small and large calls, beside the CPU and its peers.

    python bench/cuda_real.py --data FOLDER

Learning starts from an empty model, through the estimator. The CPU backend and MiniBatchKMeans have
all cores. The latter always takes 4,096 rows a call, and its start is not timed. CuPy's float32
product and argmin, with the final centres, is the least that k-means on the same card would have to
do. The exit status is 1 unless the backends' labels all agree.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from cuda_stream import cuda, wait_until_idle, yardstick
from harness import Stream, embeddings, kdd99, rounded, run, table

from codas_gpu import CODAS
from codas_gpu.backends.memory import to_host
from codas_gpu.cli.benchmark.jobs import kmeans_job
from codas_gpu.cli.benchmark.timing import Job, rates

CALL_ROWS = (256, 4096, 2**20)
MOST_CALLS = 128  # of one job
PLACES = ("Device input", "Host input", "CPU backend")


def streams(data: Path) -> Iterator[Stream]:
    yield from embeddings(data)
    yield from kdd99(data)


def in_calls(method: Callable[[Any], Any], X: Any, rows: int) -> list[Any]:
    answers = [method(X[start : start + rows]) for start in range(0, len(X), rows)]
    wait_until_idle()
    return answers


def compared(work: Callable[[str, Any], list[Any]], X: np.ndarray, *peers: Job) -> list[str]:
    """The rates of `work(backend, samples)` in the three places, and those of the peers."""
    inputs = ("cuda", cuda().cupy.asarray(X)), ("cuda", X), ("cpu", X)
    first, *others = (np.concatenate([to_host(x) for x in work(*each)]) for each in inputs)
    if not all(np.array_equal(first, labels) for labels in others):
        sys.exit("THE LABELS DIFFER.")
    jobs = [Job(partial(work, *each), len(X)) for each in inputs]
    return [rounded(rate) for rate in rates(dict(enumerate([*jobs, *peers])), 5, 1).values()]


def yardstick_job(X: np.ndarray, centres: np.ndarray, rows: int) -> Job:
    return Job(partial(in_calls, yardstick(centres), cuda().cupy.asarray(X), rows), len(X))


def learning(data: Path) -> None:
    """Samples a second of `partial_fit_predict`"""

    def row(stream: Stream, rows: int) -> list[str]:
        def learn(backend: str, X: Any) -> list[Any]:
            model = CODAS(backend=backend, **stream.parameters)
            return in_calls(model.partial_fit_predict, X, rows)

        X = stream.X[: MOST_CALLS * rows]
        centres = stream._replace(X=X).learned().micro_centers_
        peers = kmeans_job(X, len(centres)), yardstick_job(X, centres, rows)
        return [stream.name, f"{min(rows, len(X)):,}", *compared(learn, X, *peers)]

    header = ["Stream", "Rows a call", *PLACES, "MiniBatchKMeans", "CuPy's product"]
    table(header, (row(stream, rows) for stream in streams(data) for rows in CALL_ROWS))


def prediction(data: Path) -> None:
    """Samples a second of `predict`"""

    def lines(stream: Stream) -> Iterator[list[str]]:
        models = {x: CODAS(backend=x, **stream.parameters).fit(stream.X) for x in ("cpu", "cuda")}
        cores = models["cpu"].micro_centers_[models["cpu"].micro_labels_ >= 0]

        def predict(rows: int, backend: str, X: Any) -> list[Any]:
            return in_calls(models[backend].predict, X, rows)

        for rows in CALL_ROWS:
            X = stream.X[: MOST_CALLS * rows]
            speeds = compared(partial(predict, rows), X, yardstick_job(X, cores, rows))
            yield [stream.name, f"{min(rows, len(X)):,}", *speeds]

    header = ["Stream", "Rows a call", *PLACES, "CuPy's product"]
    table(header, (line for stream in streams(data) for line in lines(stream)))


def defaults(data: Path) -> None:
    """Samples a second with no parameters, tuning included"""

    def fit(backend: str, X: Any) -> list[Any]:
        return [CODAS(backend=backend).fit_predict(X)]

    def as_a_stream(backend: str, X: Any) -> list[Any]:
        return in_calls(CODAS(backend=backend).partial_fit_predict, X, CALL_ROWS[1])

    ways = {"`fit`": fit, f"calls of {CALL_ROWS[1]:,}": as_a_stream}
    rows = ([x.name, way, *compared(ways[way], x.X)] for x in embeddings(data) for way in ways)
    table(["Stream", "Work", *PLACES], rows)


if __name__ == "__main__":
    run(__doc__, [learning, prediction, defaults], threads=None)
