"""The River front against River's DBSTREAM, at one radius.

DBSTREAM runs with its default fading, at which it keeps only a few recent micro-clusters, and with
a fading slow enough to keep the shapes, as CODAS does.
"""

from functools import partial
from pathlib import Path

from harness import rounded, run, table
from river.base import Clusterer
from river.cluster import DBSTREAM

from codas_gpu import datasets
from codas_gpu.cli.benchmark.timing import Job, rates
from codas_gpu.river import CODAS

RADII = {"gaussian": 0.7, "spiral": 0.6, "mixed": 0.5}
SAMPLES = 10_000


def learn_and_predict(blank: Clusterer, samples: list[dict]) -> None:
    model = blank.clone()
    for x in samples:
        model.learn_one(x)
        model.predict_one(x)


def row(name: str, radius: float) -> list[str]:
    samples = [{"x": x, "y": y} for x, y in getattr(datasets, name)(SAMPLES)[0].tolist()]
    slow = DBSTREAM(radius, fading_factor=1 / SAMPLES, cleanup_interval=SAMPLES // 10)
    models = enumerate([CODAS(radius, 5, 1.5), CODAS(), DBSTREAM(radius), slow])
    jobs = {at: Job(partial(learn_and_predict, model, samples), SAMPLES) for at, model in models}
    ours, tuned, *theirs = rates(jobs, seconds=10).values()
    peers = (f"{rounded(rate)} ({rounded(ours / rate)}×)" for rate in theirs)
    return [name, rounded(ours), rounded(tuned), *peers]


def single_samples(_: Path) -> None:
    """Samples per second of `learn_one` and then `predict_one`, in 2-D, and our lead."""
    header = ["Set", "CODAS", "With no parameters", "DBSTREAM", "DBSTREAM, slow fading"]
    table(header, (row(name, radius) for name, radius in RADII.items()))


if __name__ == "__main__":
    run(__doc__, [single_samples])
