"""What a model asks of the layer below it. `Engine` and the NumPy reference both provide it."""

from collections import Counter
from typing import Protocol

import numpy as np

from codas_gpu.backends.contract import Neighbours, Samples, SingleSamples
from codas_gpu.core.clusters import Arrivals
from codas_gpu.core.parameters import Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import Membership, State


class Learner(Protocol):
    """Applies the rules of docs/algorithm.md. The caller decides when to halve.

    The backend's contract on failures and threads holds here too. Callers hold back Ctrl-C around
    the methods that change the learner. Samples may be in device memory whatever the backend.
    """

    @property
    def name(self) -> str:
        """The backend at work."""

    @property
    def batch_rows(self) -> int:
        """The most samples that one call may be given."""

    @property
    def work(self) -> Counter[str]: ...

    @property
    def rules(self) -> Rules: ...

    @property
    def seen(self) -> int:
        """The samples learned, each counted by its weight."""

    @property
    def halvings(self) -> int: ...

    def sizes(self) -> tuple[int, int]:
        """The numbers of micro-clusters and of clusters."""

    def state(self) -> State:
        """A copy of all that has been learned."""

    def chosen_centres(self, chosen: np.ndarray) -> Samples:
        """A copy of some centres, which is in device memory if they are."""

    def counts(self) -> np.ndarray: ...

    def spreads(self) -> np.ndarray: ...

    def membership(self) -> Membership: ...

    def restarted(self, state: State, rules: Rules) -> "Learner":
        """Another learner of the same kind, on the same device, that holds `state`."""

    def learn(self, samples: Samples, weights: np.ndarray | None, limit: int) -> Arrivals:
        """Apply steps 1 to 4 to as many leading samples as is convenient.

        The result is empty only if the first sample needs a new micro-cluster and there are
        already `limit` or more.
        """

    def halve(self) -> np.ndarray:
        """Apply step 5 once. Returns the former positions of the micro-clusters that remain."""

    def rebuild(self, rules: Rules, allowance: bool) -> None:
        """Rebuild all clusters, settled ones too, under a new `min_samples` or `link`."""

    def regroup(self, membership: Membership, rules: Rules) -> None:
        """Go on with other clusters, and another `min_samples` or `link`."""

    def nearest_core(self, samples: Samples, anywhere: bool) -> tuple[np.ndarray, np.ndarray]:
        """The id and the D/q of each sample's nearest core micro-cluster, or -1 and inf.

        Unless `anywhere`, those may also be the answer for a sample whose D/q is 1 or more.
        """

    def neighbours(
        self, queries: np.ndarray, points: np.ndarray, count: int, cutoff: float = np.inf
    ) -> Neighbours:
        """For each query, the `count` nearest points with D below `cutoff`."""

    def single_samples(self, scaling: Scaling, most: int, limit: int) -> SingleSamples | None:
        """A quick way to learn up to `most` samples singly, if there is one."""

    def release(self) -> None:
        """Give back the working memory."""


def learn_all(
    learner: Learner, samples: Samples, weights: np.ndarray | None, limit: int
) -> tuple[np.ndarray, np.ndarray]:
    """Learn samples until all are done or the model is full.

    Returns the micro-cluster that took each sample that was learned, and its D to that centre.
    """
    micro, distances = np.empty(len(samples), np.int64), np.empty(len(samples))
    done = 0
    while done < len(samples):
        batch = slice(done, done + learner.batch_rows)
        arrivals = learner.learn(samples[batch], None if weights is None else weights[batch], limit)
        if not len(arrivals.micro):
            break
        batch = slice(done, done + len(arrivals.micro))
        micro[batch], distances[batch], done = arrivals.micro, arrivals.distances, batch.stop
    return micro[:done], distances[:done]
