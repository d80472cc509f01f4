"""Times the backends on one stream beside the yardsticks, and checks that they agree."""

from functools import partial
from typing import NamedTuple

import numpy as np

from codas_gpu.cli.benchmark.jobs import kmeans_job, learned, product_job
from codas_gpu.cli.benchmark.timing import Job, rates, with_peak
from codas_gpu.core.parameters import Parameters
from codas_gpu.model.model import Model
from codas_gpu.model.model_file import contents
from codas_gpu.model.snapshot import Snapshot

YARDSTICKS = {
    "reference": "NumPy reference",
    "kmeans": "MiniBatchKMeans",
    "product": "bare product",
}


class Result(NamedTuple):
    learn: float  # samples per second, as is `predict`
    predict: float
    micro_clusters: int
    clusters: int
    host_bytes: int  # the peak of what learning allocates, beyond the input
    device_bytes: int | None
    differences: list[str]


class Measurement(NamedTuple):
    backends: dict[str, Result]
    yardsticks: dict[str, float]  # samples per second, by the keys of YARDSTICKS
    prefix: int  # the rows that the reference ran on


class _Outcome(NamedTuple):
    snapshot: Snapshot
    labels: np.ndarray  # on arrival
    predictions: np.ndarray


def measure(
    X: np.ndarray, parameters: Parameters, backends: list[str], repeats: int
) -> Measurement:
    """Each backend must equal the reference on a prefix, and the first backend on all of `X`."""
    prefix = X[: max(100, int((2e8 / max(X.shape[1], 64)) ** 0.5))]
    reference = _outcome(*learned(prefix, parameters, "reference"), prefix)
    first = None
    jobs: dict[str, Job] = {}
    found = {}
    for name in backends:
        on_prefix = _outcome(*learned(prefix, parameters, name), prefix)
        differences = _differences(on_prefix, reference, "the reference")
        (model, labels), host_bytes = with_peak(partial(learned, X, parameters, name))
        found[name] = *model.sizes(), host_bytes, _device_bytes(name), differences
        outcome = _outcome(model, labels, X)
        first = first or outcome
        differences += _differences(outcome, first, backends[0])
        # Labels come back in host memory, so a call ends only when the device has its result.
        jobs[f"{name} learn"] = Job(partial(learned, X, parameters, name), len(X))
        jobs[f"{name} predict"] = Job(partial(model.predict, X), len(X))
    assert first
    jobs["reference"] = Job(partial(learned, prefix, parameters, "reference"), len(prefix))
    jobs["kmeans"] = kmeans_job(X, len(first.snapshot.state.centres))
    jobs["product"] = product_job(X, first.snapshot.state.centres)
    speed = rates(jobs, repeats, seconds=12)
    return Measurement(
        {n: Result(speed[f"{n} learn"], speed[f"{n} predict"], *found[n]) for n in backends},
        {name: speed[name] for name in YARDSTICKS},
        len(prefix),
    )


def _outcome(model: Model, labels: np.ndarray, X: np.ndarray) -> _Outcome:
    return _Outcome(model.snapshot(), labels, model.predict(X))


def _differences(ours: _Outcome, theirs: _Outcome, who: str) -> list[str]:
    unequal = list(contents.differences(ours.snapshot, theirs.snapshot))
    unequal += [] if np.array_equal(ours.labels, theirs.labels) else ["arrival labels"]
    unequal += [] if np.array_equal(ours.predictions, theirs.predictions) else ["predictions"]
    return [f"{name} differ from those of {who}" for name in unequal]


def _device_bytes(backend: str) -> int | None:
    """CuPy's pool keeps what is freed, so its size is the peak."""
    if backend != "cuda":
        return None
    import cupy

    return int(cupy.get_default_memory_pool().total_bytes())
