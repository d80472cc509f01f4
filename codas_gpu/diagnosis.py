"""Says, once and early, when the given parameters suit the data badly."""

from codas_gpu.backends.base import Samples
from codas_gpu.engine import Learner
from codas_gpu.parameters import Parameters


class Diagnosis:
    def __init__(self, parameters: Parameters, seen: int) -> None: ...

    def observe(self, learner: Learner, samples: Samples) -> None:
        """Called after each batch, with its scaled samples."""

    def conclude(self, learner: Learner) -> None:
        """Called at the end of a whole input."""
