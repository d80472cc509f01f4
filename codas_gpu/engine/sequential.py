"""`backend="reference"`: the NumPy reference as a `Learner`."""

import copy
from collections import Counter

import numpy as np

from codas_gpu.backends.contract import Neighbours
from codas_gpu.backends.memory import to_host
from codas_gpu.core.clusters import Arrivals
from codas_gpu.core.parameters import Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import Membership, State
from codas_gpu.reference import Reference, distance


class ReferenceLearner:
    """Changes a copy of the reference and then keeps it, so a failure leaves no half step."""

    name = "reference"
    batch_rows = 256

    def __init__(self, state: State, rules: Rules) -> None:
        self.work: Counter[str] = Counter()
        self._reference, self.rules = _reference_of(state, rules), rules

    @property
    def seen(self) -> int:
        return self._reference.seen

    @property
    def halvings(self) -> int:
        return self._reference.halvings

    def sizes(self) -> tuple[int, int]:
        ids = self._reference.ids
        return len(ids), len(np.unique(ids[ids >= 0]))

    def state(self) -> State:
        arrays = self._reference.centres.copy(), self.counts(), self.spreads()
        return State(*arrays, self.membership(), self.seen, self.halvings)

    def chosen_centres(self, chosen: np.ndarray) -> np.ndarray:
        return self._reference.centres[chosen]

    def counts(self) -> np.ndarray:
        return self._reference.counts.copy()

    def spreads(self) -> np.ndarray:
        return self._reference.spreads.copy()

    def membership(self) -> Membership:
        reference = self._reference
        rows = [(old, new, reference.merged_at[old]) for old, new in reference.merged.items()]
        merges = np.array(rows, np.int64).reshape(-1, 3)
        return Membership(reference.ids.copy(), merges, reference.next_id, reference.settled)

    def restarted(self, state: State, rules: Rules) -> "ReferenceLearner":
        return ReferenceLearner(state, rules)

    def learn(self, samples: np.ndarray, weights: np.ndarray | None, limit: int) -> Arrivals:
        reference = copy.deepcopy(self._reference)
        labels, micro, distances, joins = list[int](), [], [], []
        for sample, x in enumerate(to_host(samples).astype(np.float64)):
            absorber, D = reference.absorber(x)
            if absorber < 0 and len(reference.ids) >= limit:
                break
            before = reference.ids.copy()
            i = reference.take(x, 1 if weights is None else int(weights[sample]))
            joins += [(sample, i, j) for j in _partners(before, reference.ids, i)]
            labels.append(reference.ids[i])
            micro.append(i)
            distances.append(D)
        arrivals = Arrivals(
            np.array(labels, np.int64),
            np.array(micro, np.int32),
            np.array(distances, np.float64),
            np.array(joins, np.int64).reshape(-1, 3),
        )
        self._reference = reference
        return arrivals

    def halve(self) -> np.ndarray:
        reference = copy.deepcopy(self._reference)
        kept = np.flatnonzero(reference.halve())
        self._reference = reference
        return kept

    def rebuild(self, rules: Rules, allowance: bool) -> None:
        reference = _reference_of(self.state(), rules)
        reference.settled = 0
        reference.rebuild(allowance)
        self._reference, self.rules = reference, rules

    def regroup(self, membership: Membership, rules: Rules) -> None:
        state = self.state()._replace(membership=membership)
        self._reference, self.rules = _reference_of(state, rules), rules

    def nearest_core(self, samples: np.ndarray, anywhere: bool) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(over="ignore"):
            answers = [self._reference.nearest_core(x) for x in to_host(samples).astype(np.float64)]
        ids, ratios = zip(*answers, strict=True)
        return np.array(ids, np.int64), np.array(ratios, np.float64)

    def neighbours(
        self, queries: np.ndarray, points: np.ndarray, count: int, cutoff: float = np.inf
    ) -> Neighbours:
        shape = len(queries), count
        found = Neighbours(np.full(shape, -1), np.full(shape, cutoff, np.float64))
        for x, who, squares in zip(queries.astype(np.float64), *found, strict=True):
            D = distance(x, points)
            nearest = np.argsort(D, kind="stable")[: min(count, np.count_nonzero(cutoff > D))]
            who[: len(nearest)], squares[: len(nearest)] = nearest, D[nearest]
        return found

    def single_samples(self, scaling: Scaling, most: int, limit: int) -> None:
        return None

    def release(self) -> None:
        """The reference has no working memory."""


def _reference_of(state: State, rules: Rules) -> Reference:
    reference = Reference(state.centres.shape[1], *rules)
    reference.centres, reference.counts, reference.spreads = state[:3]
    reference.ids, merges, reference.next_id, reference.settled = state.membership
    reference.merged = dict(merges[:, :2].tolist())
    reference.merged_at = dict(merges[:, ::2].tolist())
    reference.seen, reference.halvings = state.seen, state.halvings
    return reference


def _partners(before: np.ndarray, after: np.ndarray, i: int) -> list[int]:
    """One member of each cluster that micro-cluster `i` joined, given the ids around its sample."""
    own = before[i] if i < len(before) else -1
    joined = np.flatnonzero((after[: len(before)] == after[i]) & (before >= 0) & (before != own))
    return list(joined[np.unique(before[joined], return_index=True)[1]])
