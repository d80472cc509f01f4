"""On first use, a device must reproduce the reference on a small stream."""

from functools import cache

import numpy as np

from codas_gpu.backends.cuda import INSTALL
from codas_gpu.backends.cuda.backend import CudaBackend
from codas_gpu.backends.cuda.device import Device, out_of_memory
from codas_gpu.core.clusters import Clusters, label
from codas_gpu.core.parameters import MOST_MICRO_CLUSTERS, Rules
from codas_gpu.core.state import Membership, State
from codas_gpu.errors import BackendError
from codas_gpu.reference import Reference, distance

_ROWS, _FEATURES = 400, 40  # more rows than the first walk, so both commits run
_QUERIES, _NEIGHBOURS = 16, 3
_RULES = Rules(radius=1.0, min_samples=3, link=1.05, alpha=0.7)


def require_working(device: Device) -> None:
    """Only a finished comparison is remembered. An error may pass, so the next call tries again."""
    try:
        wrong = _wrong_results(device)
    except MemoryError as error:
        raise out_of_memory(error) from error
    except Exception as error:  # CuPy, NVRTC, cuBLAS and the driver share no narrower class
        raise BackendError(
            f"CUDA device {device.number} cannot run the kernels ({type(error).__name__}: {error})."
            f" Update the NVIDIA driver, {INSTALL}, or use backend='cpu'"
        ) from error
    if wrong:
        raise BackendError(
            f"CUDA device {device.number} does not reproduce the reference: its {', '.join(wrong)} "
            "differ. Report this with the output of `cupy.show_config()`, and try another device "
            "or use backend='cpu'"
        )


@cache
def _wrong_results(device: Device) -> list[str]:
    """The stream is a crowded sheet, on which micro-clusters compete, move and join."""
    rng = np.random.default_rng(0)
    plane = rng.normal(size=(2, _FEATURES)) / _FEATURES**0.5
    samples = (rng.uniform(0, 8, (_ROWS, 2)) @ plane).astype(np.float32)
    actual, expected = _on_device(device, samples), _by_reference(samples.astype(np.float64))
    return [name for name in expected if not np.array_equal(actual[name], expected[name])]


def _on_device(device: Device, samples: np.ndarray) -> dict[str, np.ndarray]:
    backend, empty = CudaBackend(device), State.empty(_FEATURES)
    backend.load(empty, _RULES)
    clusters, labels = Clusters.of_state(empty).with_room(0, _ROWS), np.empty(_ROWS, np.int64)
    done = 0
    while done < _ROWS:
        micro, core, joins, _ = backend.commit(samples[done:], None, MOST_MICRO_CLUSTERS)
        label(clusters, micro, core, joins, labels[done:])
        done += len(micro)
    members = np.flatnonzero(backend.counts() >= _RULES.min_samples)
    return {
        "labels": labels,
        "centres": backend.centres(),
        "counts": backend.counts(),
        "spreads": backend.spreads(),
        "scores": backend.nearest_core(samples[:_QUERIES], anywhere=True).ratios,
        "neighbours": backend.neighbours(samples[:_QUERIES], samples, _NEIGHBOURS, np.inf).who,
        "components": members[backend.components(members, np.full(len(members), -1), _RULES)],
    }


def _by_reference(samples: np.ndarray) -> dict[str, np.ndarray]:
    reference, queries = Reference(_FEATURES, *_RULES), samples[:_QUERIES]
    labels = np.array([reference.learn(x) for x in samples])
    reference.rebuild(allowance=False)
    oldest = Membership(reference.ids, np.empty((0, 3), np.int64), 0).oldest_members()
    ranks = np.argsort([distance(x, samples) for x in queries], kind="stable")
    return {
        "labels": labels,
        "centres": reference.centres,
        "counts": reference.counts,
        "spreads": reference.spreads,
        "scores": np.array([reference.nearest_core(x)[1] for x in queries]),
        "neighbours": ranks[:, :_NEIGHBOURS],
        "components": oldest[oldest >= 0],
    }
