"""Counts the CUDA backend's rounds and serial steps on real streams. It needs no GPU.

    python bench/cuda_counts.py --data FOLDER

The shipped kernels run in the emulator, at the batch sizes of a card, so the counts are those of a
card with 16 GiB or more free. They are not timings. A round's serial steps are the longest fold of
any chain, and each row of the sequential commit is one step. It takes a few minutes.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
from harness import kdd99 as kdd99_streams
from harness import run, table, third_party

from codas_gpu import CODAS
from codas_gpu.backends.cuda.batch_sizing import Limits

sys.path.append(str(Path(__file__).parents[1]))
from tests.emulator import emulated

HEADER = ["Stream", "Rows", "Micro-clusters", "Batches", "Rounds", "Serial steps a row"]


def counted(name: str, X: np.ndarray, radius: float, link: float) -> list[str]:
    parameters: dict[str, Any] = {"radius": radius, "min_samples": 5, "link": link}
    with emulated(Limits(), checked=False) as cupy:
        model = CODAS(backend="cuda", **parameters)
        labels = model.partial_fit_predict(cupy.asarray(X)).get()
        learner = model._model.learner
    if not np.array_equal(labels, CODAS(backend="cpu", **parameters).partial_fit_predict(X)):
        sys.exit(f"{name}: the labels differ from the CPU backend's")
    counts = len(X), learner.sizes()[0], learner.work["screen"], learner.work["rounds"]
    return [name, *(f"{n:,}" for n in counts), f"{learner.work['serial steps'] / len(X):.2f}"]


def kdd99(folder: Path) -> None:
    """KDD Cup 1999, log1p of its numeric columns, in the file's order"""
    for _, X, _, parameters in kdd99_streams(folder):
        table(HEADER, [counted("kdd99", X, parameters["radius"], parameters["link"])])


def tweets(folder: Path) -> None:
    """Embedded tweets, in two orders"""
    for data in third_party(folder / "tweets.npz"):
        X = data["X"].astype(np.float32)
        orders = {"tweets": X, "tweets by topic": X[data["by_topic"]]}
        table(HEADER, (counted(*order, radius=0.9, link=0.4) for order in orders.items()))


if __name__ == "__main__":
    run(__doc__, [kdd99, tweets])
