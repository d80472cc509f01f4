"""`backend="reference"`: the NumPy reference behind the engine's interface."""

import copy
from collections import Counter

import numpy as np

from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import State
from codas_gpu.errors import CapacityError
from codas_gpu.model.scaling import Scaling
from codas_gpu.reference import Reference


class ReferenceLearner:
    """Changes a copy of the reference and then keeps it, so a failure leaves no half step."""

    name = "reference"
    batch_rows = 256

    def __init__(self, state: State, rules: Rules) -> None:
        self.work: Counter[str] = Counter()
        self.load(state, rules)

    @property
    def seen(self) -> int:
        return self._reference.seen

    def load(self, state: State, rules: Rules) -> None:
        reference = Reference(state.centres.shape[1], *rules)
        reference.centres, reference.counts, reference.spreads, reference.ids = state[:4]
        reference.merged = dict(state.merges.tolist())
        reference.next_id, reference.seen = state.next_id, state.seen
        self._reference, self.rules = reference, rules

    def state(self) -> State:
        it = copy.deepcopy(self._reference)
        merges = np.array(list(it.merged.items()), np.int64).reshape(-1, 2)
        return State(it.centres, it.counts, it.spreads, it.ids, merges, it.next_id, it.seen)

    def sizes(self) -> tuple[int, int]:
        ids = self._reference.ids
        return len(ids), len(np.unique(ids[ids >= 0]))

    def learn(self, samples: np.ndarray, labels: np.ndarray, limit: int) -> None:
        reference = copy.deepcopy(self._reference)
        for row, x in enumerate(samples.astype(np.float64)):
            if self._would_exceed(reference, x, 1, limit):
                raise CapacityError.at(reference.seen, limit)
            labels[row] = reference.learn(x)
        self._reference = reference

    def take(self, samples: np.ndarray, weights: np.ndarray, limit: int) -> np.ndarray:
        reference = copy.deepcopy(self._reference)
        micro = np.empty(len(samples), np.int64)
        for row, weight in enumerate(weights.tolist()):
            if self._would_exceed(reference, samples[row], weight, limit):
                raise CapacityError.at(reference.seen, limit)
            micro[row] = reference.take(samples[row], weight)
        self._reference = reference
        return micro

    def _would_exceed(self, reference: Reference, x: np.ndarray, weight: int, limit: int) -> bool:
        """Whether the sample founds one micro-cluster too many; if so, keeps what came before."""
        size = len(reference.ids)
        if size < limit or copy.deepcopy(reference).take(x, weight) < size:
            return False
        self._reference = reference
        return True

    def rebuild(self, rules: Rules, allowance: bool) -> None:
        reference = copy.deepcopy(self._reference)
        reference.min_samples, reference.link = rules.min_samples, rules.link
        reference.rebuild(allowance)
        self._reference, self.rules = reference, rules

    def stepper(self, most: int, limit: int, scaling: Scaling) -> None:
        return None

    def predict(self, samples: np.ndarray) -> np.ndarray:
        return np.array([self._reference.predict(x)[0] for x in samples.astype(np.float64)])

    def score(self, samples: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.array([self._reference.predict(x)[1] for x in samples.astype(np.float64)])
