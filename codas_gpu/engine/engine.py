"""Runs a backend, which holds the micro-clusters, and keeps the cluster ids for it."""

from collections.abc import Callable

import numpy as np

from codas_gpu.backends.contract import Backend, Neighbours, Samples, SingleSamples
from codas_gpu.backends.memory import to_host
from codas_gpu.core.clusters import HALVINGS, N_CLUSTERS, SEEN, Arrivals, Clusters, label
from codas_gpu.core.parameters import Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import Membership, State
from codas_gpu.engine.rebuild import with_ids_handed_on, without_expired_merges


class Engine:
    """A `Learner` on a backend.

    Each change first allocates all that it needs, then calls the backend once, and then makes only
    assignments. So a failure leaves the engine as it was.
    """

    def __init__(self, new_backend: Callable[[], Backend], state: State, rules: Rules) -> None:
        self._new_backend, self._backend = new_backend, new_backend()
        self._backend.load(state, rules)
        self._clusters, self.rules = Clusters.of_state(state), rules
        self.name, self.work = self._backend.name, self._backend.work
        self.batch_rows = self._backend.batch_rows

    @property
    def seen(self) -> int:
        return self._clusters.counters.item(SEEN)

    @property
    def halvings(self) -> int:
        return self._clusters.counters.item(HALVINGS)

    def sizes(self) -> tuple[int, int]:
        return len(self._backend), self._clusters.counters.item(N_CLUSTERS)

    def state(self) -> State:
        arrays = self._backend.centres(), self.counts(), self.spreads()
        return State(*arrays, self.membership(), self.seen, self.halvings)

    def chosen_centres(self, chosen: np.ndarray) -> Samples:
        return self._backend.chosen_centres(chosen)

    def counts(self) -> np.ndarray:
        return self._backend.counts()

    def spreads(self) -> np.ndarray:
        return self._backend.spreads()

    def membership(self) -> Membership:
        return self._clusters.membership(len(self._backend))

    def restarted(self, state: State, rules: Rules) -> "Engine":
        return Engine(self._new_backend, state, rules)

    def learn(self, samples: Samples, weights: np.ndarray | None, limit: int) -> Arrivals:
        self._clusters = self._clusters.with_room(len(self._backend), len(samples))
        labels = np.empty(len(samples), np.int64)
        micro, core, joins, distances = self._backend.commit(
            self._readable(samples), weights, limit
        )
        n_joins = label(self._clusters, micro, core, joins, labels)
        if weights is not None:  # `label` has counted each sample once
            self._clusters.counters[SEEN] += weights[: len(micro)].sum() - len(micro)
        return Arrivals(labels[: len(micro)], micro, distances, joins[:n_joins])

    def halve(self) -> np.ndarray:
        counts, halvings = self.counts(), self.halvings + 1
        membership = self._rebuilt(self.membership(), counts, self.rules, allowance=True)
        kept = np.flatnonzero(counts >= 2)
        membership = without_expired_merges(membership._replace(ids=membership.ids[kept]), halvings)
        self._rearrange(kept, counts[kept] // 2, membership, self.rules, halvings)
        return kept

    def rebuild(self, rules: Rules, allowance: bool) -> None:
        unsettled = self.membership()._replace(settled=0)
        self.regroup(self._rebuilt(unsettled, self.counts(), rules, allowance), rules)

    def regroup(self, membership: Membership, rules: Rules) -> None:
        everyone = np.arange(len(self._backend))
        self._rearrange(everyone, self.counts(), membership, rules, self.halvings)

    def _rebuilt(
        self, old: Membership, counts: np.ndarray, rules: Rules, allowance: bool
    ) -> Membership:
        """The clusters made anew from the present centres. Settled ones stay as they are."""
        settled = (old.ids >= 0) & (old.ids < old.settled)
        members = np.flatnonzero((counts >= rules.min_samples) & ~settled)
        together = old.ids[members] if allowance else np.full(len(members), -1)
        groups = np.full(len(counts), -1)
        groups[members] = members[self._backend.components(members, together, rules)]
        votes = old.ids[members], members, counts[members]
        new = with_ids_handed_on(old, groups, votes, self.halvings)
        return new._replace(ids=np.where(settled, old.ids, new.ids))

    def _rearrange(
        self, kept: np.ndarray, counts: np.ndarray, new: Membership, rules: Rules, halvings: int
    ) -> None:
        clusters = Clusters.of(new, self.seen, halvings)
        self._backend.rearrange(kept, counts, new, rules)
        self._clusters, self.rules = clusters, rules

    def nearest_core(self, samples: Samples, anywhere: bool) -> tuple[np.ndarray, np.ndarray]:
        micro, ratios = self._backend.nearest_core(self._readable(samples), anywhere)
        return self._clusters.look_up(micro), ratios

    def neighbours(
        self, queries: np.ndarray, points: np.ndarray, count: int, cutoff: float = np.inf
    ) -> Neighbours:
        return self._backend.neighbours(queries, points, count, cutoff)

    def single_samples(self, scaling: Scaling, most: int, limit: int) -> SingleSamples | None:
        self._clusters = self._clusters.with_room(len(self._backend), most)
        return self._backend.single_samples(self._clusters, scaling, most, limit)

    def _readable(self, samples: Samples) -> Samples:
        """The samples in memory that the backend can read."""
        return samples if self._backend.reads_device_memory else to_host(samples)

    def release(self) -> None:
        self._backend.release()
