"""On first use, a device must reproduce the reference on a small stream."""

from functools import cache

import numpy as np

from codas_gpu.backends.cuda import INSTALL
from codas_gpu.backends.cuda.backend import CudaBackend
from codas_gpu.backends.cuda.device import Device
from codas_gpu.core.parameters import MOST_MICRO_CLUSTERS, Rules
from codas_gpu.core.state import State
from codas_gpu.engine.engine import Engine
from codas_gpu.engine.learner import Learner, learn_all
from codas_gpu.engine.sequential import ReferenceLearner
from codas_gpu.errors import BackendError

_ROWS, _FEATURES = 400, 40  # more rows than the first walk, so both commits run
_RULES = Rules(radius=1.0, min_samples=3, link=1.05, alpha=0.7)


def require_working(device: Device) -> None:
    try:
        fault = _fault(device)
    except MemoryError as error:  # it may pass, so it is not remembered
        fault = f"is out of memory ({error}). Free some"
    if fault:
        raise BackendError(f"CUDA device {device.number} {fault}, or use backend='cpu'")


@cache
def _fault(device: Device) -> str | None:
    """What is wrong with the device, and the remedy."""
    empty = State.empty(_FEATURES)
    expected = _results(ReferenceLearner(empty, _RULES))
    try:
        actual = _results(Engine(lambda: CudaBackend(device), empty, _RULES))
    except MemoryError:
        raise
    except Exception as error:  # CuPy, NVRTC, cuBLAS and the driver share no narrower class
        reason = f"{type(error).__name__}: {error}"
        return f"cannot run the kernels ({reason}). Update the NVIDIA driver, {INSTALL}"
    wrong = [name for name in expected if actual[name].tobytes() != expected[name].tobytes()]
    if wrong:
        return (
            f"does not reproduce the reference: its {', '.join(wrong)} differ. "
            "Report this with the output of `cupy.show_config()`, and try another device"
        )
    return None


def _results(learner: Learner) -> dict[str, np.ndarray]:
    """What a learner makes of a crowded sheet, on which micro-clusters compete, move and join."""
    rng = np.random.default_rng(0)
    plane = rng.normal(size=(2, _FEATURES)) / _FEATURES**0.5
    samples = (rng.uniform(0, 8, (_ROWS, 2)) @ plane).astype(np.float32)
    micro, _ = learn_all(learner, samples, None, MOST_MICRO_CLUSTERS)
    state = learner.state()
    return {
        "takers": micro,
        "centres": state.centres,
        "counts": state.counts,
        "spreads": state.spreads,
        "ids": state.ids,
    }
