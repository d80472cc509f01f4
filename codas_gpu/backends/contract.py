"""What the engine asks of a backend: to hold micro-clusters, and apply steps 1 to 3 to them."""

from collections import Counter
from typing import Any, NamedTuple, Protocol

import numpy as np

from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import State

# Checked and scaled rows: C-contiguous, float32 or float64, and at least one. They are a NumPy
# array or, for the CUDA backend, also a CuPy array.
Samples = Any


class Commit(NamedTuple):
    """What became of the first `len(micro)` samples of a batch, in NumPy arrays.

    The arrays may be the backend's own buffers, valid until its next call.
    """

    micro: np.ndarray  # int32: the micro-cluster that absorbed each sample, or that it founded
    core: np.ndarray  # bool: whether that micro-cluster was core once it had the sample
    # (m, 3) int64 rows (sample, i, j), ordered by sample: `i` took the sample and joined core `j`.
    # Every join of two different clusters is there. Others may be, and have no effect.
    joins: np.ndarray


class Backend(Protocol):
    name: str
    batch_rows: int  # the most samples that one call is given
    work: Counter[str]  # how often each code path ran, for tests and profiles

    def __len__(self) -> int:
        """The number of micro-clusters."""

    def load(self, state: State, rules: Rules) -> None:
        """Replace the micro-clusters with copies of those in `state`.

        The ids say which are core and which are already in one cluster. No two core centres of
        different clusters are within reach. If this raises, it is called again before all else.
        """

    def export(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """NumPy copies of the centres, the counts and the spreads."""

    def commit(self, samples: Samples, weights: np.ndarray | None, limit: int) -> Commit:
        """Apply steps 1 to 3 to as many leading samples as is convenient, in order.

        It commits none only if the first would found more than `limit` micro-clusters. If it
        raises, for lack of memory say, it has committed none. `weights` is a NumPy int64 array:
        a sample of weight n adds n to the count, and moves the centre with w = n/N.
        """

    def predict(self, samples: Samples) -> np.ndarray:
        """Each sample's nearest core micro-cluster if D < q, and otherwise -1; NumPy int32."""

    def score(self, samples: Samples) -> np.ndarray:
        """Each sample's −sqrt(D/q) to its nearest core micro-cluster, or −inf; NumPy float64."""
