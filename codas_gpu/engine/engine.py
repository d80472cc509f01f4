"""Runs a backend over a stream: cuts it into batches, and owns the cluster ids and the ageing."""

from collections import Counter
from typing import Protocol

import numpy as np

from codas_gpu.backends.contract import Backend, Samples
from codas_gpu.backends.cpu.backend import CpuBackend
from codas_gpu.backends.cpu.single_sample import Stepper
from codas_gpu.core.clusters import COUNT, MERGES, NEXT_ID, SEEN, Clusters, label
from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import State
from codas_gpu.engine.rebuild import halved, rebuilt
from codas_gpu.errors import CapacityError
from codas_gpu.model.scaling import Scaling
from codas_gpu.runtime.signals import Uninterrupted


class Learner(Protocol):
    """All of the rules: an `Engine`, or the reference."""

    name: str
    batch_rows: int  # the most samples that one call may be given
    work: Counter[str]
    rules: Rules

    @property
    def seen(self) -> int: ...

    def sizes(self) -> tuple[int, int]:
        """The numbers of micro-clusters and of clusters."""

    def state(self) -> State:
        """A copy of all that has been learned."""

    def load(self, state: State, rules: Rules) -> None: ...

    def learn(self, samples: Samples, labels: np.ndarray, limit: int) -> None:
        """Learn the samples with at most `limit` micro-clusters, and write the arrival labels."""

    def take(self, samples: Samples, weights: np.ndarray, limit: int) -> np.ndarray:
        """Apply steps 1 to 3 to weighted samples, and return each one's micro-cluster."""

    def rebuild(self, rules: Rules, allowance: bool) -> None:
        """Rebuild the clusters under new rules, and go on under them."""

    def predict(self, samples: Samples) -> np.ndarray: ...

    def score(self, samples: Samples) -> np.ndarray: ...

    def stepper(self, most: int, limit: int, scaling: Scaling) -> Stepper | None:
        """A short cut for up to `most` single samples, if there is one. Any other call ends it."""


class Engine:
    """A `Learner` on a backend.

    Work that can fail, a halving or a load, is first recorded as owed and then done by `_settle`,
    which every method calls. If it is interrupted or runs out of memory it is still owed, so the
    engine never shows anything but the model of its first `seen` samples.
    """

    def __init__(self, backend: Backend, state: State, rules: Rules) -> None:
        self._backend = backend
        self.name, self.batch_rows, self.work = backend.name, backend.batch_rows, backend.work
        self._clusters: Clusters
        self._owed_state: State | None
        self.load(state, rules)

    def load(self, state: State, rules: Rules) -> None:
        self._owed_state, self._owes_halving, self.rules = state, False, rules

    @property
    def seen(self) -> int:
        return (
            int(self._clusters.tally[SEEN]) if self._owed_state is None else self._owed_state.seen
        )

    def _settle(self) -> None:
        if self._owes_halving:
            self.load(halved(rebuilt(self._export(), self.rules, allowance=True)), self.rules)
        if self._owed_state is not None:
            self._backend.load(self._owed_state, self.rules)
            self._clusters = Clusters.of(self._owed_state)
            self._owed_state = None

    def _export(self) -> State:
        tally = self._clusters.tally.tolist()
        ids = self._clusters.look_up(np.arange(len(self._backend), dtype=np.int32))
        merges = self._clusters.merges[: tally[MERGES]].copy()
        return State(*self._backend.export(), ids, merges, tally[NEXT_ID], tally[SEEN])

    def sizes(self) -> tuple[int, int]:
        self._settle()
        return len(self._backend), int(self._clusters.tally[COUNT])

    def state(self) -> State:
        self._settle()
        return self._export()

    def learn(self, samples: Samples, labels: np.ndarray, limit: int) -> None:
        half_life = self.rules.half_life
        done = 0
        while done < len(samples):
            stop = len(samples)
            if half_life:
                stop = min(stop, done + half_life - self.seen % half_life)
            done += len(self._commit(samples[done:stop], None, labels[done:stop], limit))

    def take(self, samples: Samples, weights: np.ndarray, limit: int) -> np.ndarray:
        micro, labels = np.empty((2, len(samples)), np.int64)
        done = 0
        while done < len(samples):
            taken = self._commit(samples[done:], weights[done:], labels[done:], limit)
            micro[done : done + len(taken)] = taken
            done += len(taken)
        return micro

    def _commit(
        self, samples: Samples, weights: np.ndarray | None, labels: np.ndarray, limit: int
    ) -> np.ndarray:
        self._settle()
        self._clusters = self._clusters.with_room(len(self._backend), len(samples))
        with Uninterrupted():
            commit = self._backend.commit(samples, weights, limit)
            done = len(commit.micro)
            if not done:
                raise CapacityError.at(self.seen, limit)
            label(self._clusters, *commit, labels)
            if weights is not None:
                self._clusters.tally[SEEN] += weights[:done].sum() - done
            elif self.rules.half_life:
                self._owes_halving = self.seen % self.rules.half_life == 0
        return commit.micro

    def rebuild(self, rules: Rules, allowance: bool) -> None:
        self.load(rebuilt(self.state(), rules, allowance), rules)

    def predict(self, samples: Samples) -> np.ndarray:
        self._settle()
        return self._clusters.look_up(self._backend.predict(samples))

    def score(self, samples: Samples) -> np.ndarray:
        self._settle()
        return self._backend.score(samples)

    def stepper(self, most: int, limit: int, scaling: Scaling) -> Stepper | None:
        self._settle()
        if not isinstance(self._backend, CpuBackend) or not len(self._backend):
            return None
        if half_life := self.rules.half_life:  # the sample before a halving goes the long way
            most = min(most, half_life - self.seen % half_life - 1)
        self._clusters = self._clusters.with_room(len(self._backend), most)
        return Stepper(self._backend.lend(most, limit), self._clusters, self.seen + most, scaling)
