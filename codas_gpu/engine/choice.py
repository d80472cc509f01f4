"""Which backend runs a job."""

import warnings
from importlib.util import find_spec

from codas_gpu.backends.contract import Samples
from codas_gpu.backends.cpu.backend import CpuBackend
from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import State
from codas_gpu.engine.engine import Engine, Learner
from codas_gpu.engine.sequential import ReferenceLearner
from codas_gpu.errors import BackendError
from codas_gpu.model.input import on_device

# A call must be at least this large to repay the launches and the copies. Below that width the
# CPU's spatial index or narrow screen takes a sample in less time than the bus does.
GPU_FEATURES = 32
GPU_ROWS = 4096
GPU_VALUES = 2**21


def suits_gpu(samples: Samples) -> bool:
    """Whether a call is one that `backend="auto"` would rather run on a GPU."""
    rows, features = samples.shape
    large = features >= GPU_FEATURES and rows >= GPU_ROWS and rows * features >= GPU_VALUES
    return large or on_device(samples)


def open_learner(name: str, state: State, rules: Rules, samples: Samples | None = None) -> Learner:
    """The named backend, holding `state`. Device `samples` say which GPU is meant."""
    if name == "reference":
        return ReferenceLearner(state, rules)
    if name == "cuda":
        from codas_gpu.backends.cuda import open_backend

        return Engine(open_backend(samples if on_device(samples) else None), state, rules)
    return Engine(CpuBackend(), state, rules)


def moved_to_gpu(learner: Learner, samples: Samples) -> Learner:
    """The same model on a GPU if one works, and otherwise `learner` itself."""
    if find_spec("cupy") is None:
        return learner
    from codas_gpu.backends.cuda import NoDeviceError, open_backend

    try:
        backend = open_backend(samples if on_device(samples) else None)
    except NoDeviceError:
        return learner
    except BackendError as error:
        warnings.warn(f"using the CPU: {error}", RuntimeWarning, stacklevel=2)
        return learner
    return Engine(backend, learner.state(), learner.rules)
