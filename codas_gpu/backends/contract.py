"""What the engine asks of a backend: to hold micro-clusters, and apply steps 1 to 3 to them.

Failures: a method that raises, for whatever reason, has changed nothing that can be observed.

Threads: the methods that only read (`centres`, `counts`, `spreads`, `nearest_core`, `components`
and `neighbours`) may be called from several threads at once. The others are called alone.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from codas_gpu.core.clusters import Arrivals, Clusters
from codas_gpu.core.parameters import Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import Membership, State

# Checked and scaled rows: C-contiguous, float32 or float64, and at least one. They are a NumPy
# array or, for the CUDA backend, also a CuPy array.
Samples = Any

DECLINED = -2  # the answer of `SingleSamples` for a sample that must be passed as a batch


class Commit(NamedTuple):
    """What became of the first `len(micro)` samples of a batch, in NumPy arrays.

    The arrays may be the backend's own buffers. They are valid until its next call, and the caller
    may overwrite `joins`.
    """

    micro: np.ndarray  # int32: the micro-cluster that absorbed each sample, or that it founded
    core: np.ndarray  # bool: whether that micro-cluster was core once it had the sample
    # (m, 3) int64 rows (sample, i, j), ordered by sample: `i` took the sample, and core `j` was
    # then within its reach. Every join that step 3 makes between two different clusters is there.
    # Other pairs within reach may be too, and `core.clusters.label` ignores them.
    joins: np.ndarray
    distances: np.ndarray  # float64: the D of step 1 for an absorbed sample; inf for a founder


class Nearest(NamedTuple):
    """Each sample's nearest core micro-cluster. The sample is within its radius if D/q < 1."""

    micro: np.ndarray  # int32; -1 where none was found
    ratios: np.ndarray  # float64: D/q; inf where none was found


class Neighbours(NamedTuple):
    """Each query's nearest points by the exact D, nearest first, with ties to the earlier point."""

    who: np.ndarray  # (queries, count) int64; -1 where there are too few
    squares: np.ndarray  # (queries, count) float64: D, or the cutoff where there are too few


class SingleSamples(Protocol):
    """A quick way to learn and predict one sample at a time, valid until any other call.

    A sample is a sequence of unscaled numbers of the right length; anything else raises
    `struct.error`. Either method may answer DECLINED, with nothing done. Both do so for a value
    that is NaN or out of range, before or after scaling, and for length 0 under `scale="unit"`.
    """

    def learn(self, values: Sequence[float]) -> int:
        """Apply steps 1 to 4, to the backend and to the `Clusters`. Returns the arrival label."""

    def predict(self, values: Sequence[float]) -> int:
        """The id of the nearest core micro-cluster if D < q, and otherwise -1."""

    def journal(self) -> tuple[np.ndarray, Arrivals]:
        """All the samples learned so far, unscaled and as float64, and what became of them."""


class Backend(Protocol):
    name: str
    batch_rows: int  # the most samples that one call is given
    reads_device_memory: bool  # whether samples may be CuPy arrays
    work: Counter[str]  # how often each code path ran, for tests and profiles

    def __len__(self) -> int:
        """The number of micro-clusters."""

    def load(self, state: State, rules: Rules) -> None:
        """Fill a new backend with copies of the micro-clusters in `state`. It is called once.

        The membership says which are core, which are in one cluster, and which clusters are
        settled. Core centres of two clusters are within reach only if both clusters are settled.
        """

    def centres(self) -> np.ndarray:
        """A NumPy copy of the centres."""

    def chosen_centres(self, chosen: np.ndarray) -> Samples:
        """A copy of some centres in the backend's own memory, so that none crosses a GPU's bus."""

    def counts(self) -> np.ndarray:
        """A NumPy copy of the counts."""

    def spreads(self) -> np.ndarray:
        """A NumPy copy of the spreads."""

    def commit(self, samples: Samples, weights: np.ndarray | None, limit: int) -> Commit:
        """Apply steps 1 to 3 to as many leading samples as is convenient, in order.

        The result is empty only if the first sample needs a new micro-cluster and there are
        already `limit` or more. `weights` is a NumPy int64 array: a sample of weight n ≥ 1 adds n
        to the count, and moves the centre with w = n/N.
        """

    def rearrange(
        self, kept: np.ndarray, counts: np.ndarray, membership: Membership, rules: Rules
    ) -> None:
        """Remove all but the micro-clusters `kept` (ascending), and give them new counts and ids.

        This serves halvings, rebuilds and reviews, so it moves as little as it can. `membership`
        meets the condition stated in `load`. Only `min_samples` and `link` differ in `rules`.
        """

    def nearest_core(self, samples: Samples, anywhere: bool) -> Nearest:
        """The core micro-cluster with the least D, the oldest in a tie.

        Unless `anywhere`, the backend may report none for a sample whose D/q is 1 or more.
        """

    def components(self, members: np.ndarray, together: np.ndarray, rules: Rules) -> np.ndarray:
        """The connected components of the micro-clusters `members` (ascending) under step 3.

        Two with the same value in `together`, other than -1, join at twice the squared reach.
        Returns, for each member, the position in `members` of its component's oldest.
        """

    def neighbours(
        self, queries: np.ndarray, points: np.ndarray, count: int, cutoff: float
    ) -> Neighbours:
        """For each query, the `count` nearest points with D below `cutoff`, which may be inf.

        Both are host arrays, and the micro-clusters play no part. Tuning spends most of its time
        here. `queries` is often `points` itself.
        """

    def single_samples(
        self, clusters: Clusters, scaling: Scaling, most: int, limit: int
    ) -> SingleSamples | None:
        """A way to learn up to `most` samples singly, or None if the backend has none.

        `clusters` has room for that many. `limit` is as for `commit`.
        """

    def release(self) -> None:
        """Give back all memory but that of the micro-clusters. It is taken again when needed."""
