"""Opens the learner for a backend's name."""

import threading
from importlib.util import find_spec

from codas_gpu.backends import cuda
from codas_gpu.backends.contract import Samples
from codas_gpu.backends.cpu.backend import CpuBackend
from codas_gpu.backends.memory import on_device
from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import State
from codas_gpu.engine.auto import AutoLearner, Backends
from codas_gpu.engine.engine import Engine
from codas_gpu.engine.learner import Learner
from codas_gpu.engine.sequential import ReferenceLearner

# About what a process's first use of a GPU costs: importing CuPy (0.2 s) and compiling the kernels
# (2 s, unless CuPy has cached them). It cannot be measured without being paid.
GPU_START_UP_SECONDS = 2.0

_gpu_started = threading.Event()


def open_learner(name: str, state: State, rules: Rules, samples: Samples | None = None) -> Learner:
    """The named backend, holding `state`. Device `samples` say which GPU is meant."""
    if name == "reference":
        return ReferenceLearner(state, rules)
    if name == "cuda":
        first = cuda.open_backend(samples if on_device(samples) else None)
        _gpu_started.set()
        return Engine(first.another, state, rules)
    on_cpu = Engine(CpuBackend, state, rules)
    if name == "cpu" or find_spec("cupy") is None:
        return on_cpu
    learner = AutoLearner(on_cpu, Backends(open_learner, _start_up_seconds))
    learner.follow(samples)
    return learner


def _start_up_seconds() -> float:
    return 0.0 if _gpu_started.is_set() else GPU_START_UP_SECONDS
