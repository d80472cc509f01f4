"""Which backend runs a job."""

from codas_gpu.backends.contract import Samples
from codas_gpu.backends.cpu.backend import CpuBackend
from codas_gpu.backends.memory import on_device
from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import State
from codas_gpu.engine.engine import Engine
from codas_gpu.engine.learner import Learner
from codas_gpu.engine.sequential import ReferenceLearner


def open_learner(name: str, state: State, rules: Rules, samples: Samples | None = None) -> Learner:
    """The named backend, holding `state`. Device `samples` say which GPU is meant."""
    if name == "reference":
        return ReferenceLearner(state, rules)
    if name == "cuda" or (name == "auto" and on_device(samples)):
        from codas_gpu.backends.cuda import open_backend

        return Engine(open_backend(samples if on_device(samples) else None).another, state, rules)
    return Engine(CpuBackend, state, rules)
