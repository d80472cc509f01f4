"""The CPU backend: holds the micro-clusters, and gives the compiled loops the room they need."""

from collections import Counter
from typing import Any

import numpy as np

from codas_gpu.backends.base import Commit
from codas_gpu.backends.cpu import grid, watch
from codas_gpu.backends.cpu.commit import commit
from codas_gpu.backends.cpu.indexes import GridIndex, ScreenIndex
from codas_gpu.backends.cpu.micro import ROOM, Micro, enlarged
from codas_gpu.jit import frozen
from codas_gpu.parameters import Rules
from codas_gpu.state import State

_UNWEIGHTED = np.empty(0, np.int64)


class CpuBackend:
    name = "cpu"
    batch_rows = 2**16

    def __init__(self) -> None:
        self.work: Counter[str] = Counter()
        self._index: GridIndex | ScreenIndex | None = None
        self._takers = np.empty(self.batch_rows, np.int32)
        self._core = np.empty(self.batch_rows, np.bool_)

    def __len__(self) -> int:
        return self._size

    def load(self, state: State, rules: Rules) -> None:
        self._rules, self._size = rules, len(state.counts)
        capacity = self._size * 3 // 2 + 256
        arrays = state.centres, state.counts, state.spreads, state.oldest_members()
        self._micro = Micro.of(rules, *(enlarged(array, capacity) for array in arrays))
        self._watch = watch.build(rules, capacity)
        self._core_views: dict[float, tuple[np.ndarray, Micro, ScreenIndex]] = {}
        if state.centres.shape[1] <= grid.MOST_FEATURES:
            self._index = GridIndex(self.work)
        elif isinstance(self._index, ScreenIndex):  # a model's radius is fixed, so the plan holds
            self._index.reach = watch.scan_reach(rules)
            self._index.outdate()
        else:
            self._index = ScreenIndex(
                self.work, rules.squared_radius * ROOM, watch.scan_reach(rules)
            )

    def export(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        micro, size = self._micro, self._size
        return micro.centres[:size].copy(), micro.counts[:size].copy(), micro.spreads[:size].copy()

    def _grow(self) -> None:
        assert self._index
        capacity = 2 * self._size
        micro = Micro.of(self._rules, *(enlarged(array, capacity) for array in self._micro[:4]))
        self._index.outdate()
        self._micro, self._watch = micro, watch.build(self._rules, capacity, self._watch)

    def commit(self, samples: np.ndarray, weights: np.ndarray | None, limit: int) -> Commit:
        assert self._index
        if len(self._micro.counts) == self._size < limit:
            self._grow()
        self._core_views.clear()
        micro, lookout, samples = self._micro, self._watch, frozen(samples)
        most = min(limit, len(micro.counts))
        lookout.tally[:] = 0
        done = 0

        def commit_piece(index: Any, lists: Any, core_index: Any, start: int, stop: int) -> int:
            nonlocal done
            count, self._size = commit(
                micro,
                self._size,
                most,
                index,
                lists,
                core_index,
                lookout,
                samples[start:stop],
                _UNWEIGHTED if weights is None else weights,
                start,
                self._takers,
                self._core,
            )
            done += count
            return count

        try:
            self._index.learn(micro, self._size, samples, commit_piece)
        except MemoryError:
            if not done:
                raise  # otherwise report what was committed; the next call meets the lack again
        joins, scans, exact = lookout.tally.tolist()
        self._index.charge_scans(scans, exact)
        self.work["scans"] += scans
        self.work["link tests"] += exact
        return Commit(self._takers[:done], self._core[:done], lookout.joins[:joins])

    def predict(self, samples: np.ndarray) -> np.ndarray:
        return self._within_radius(frozen(samples))[0]

    def score(self, samples: np.ndarray) -> np.ndarray:
        ratios = self._within_radius(frozen(samples))[1]
        far = np.flatnonzero(ratios == np.inf)
        if len(far):
            ratios[far] = self._among_core(frozen(samples[far]), np.inf)[1]
        return -np.sqrt(ratios)

    def _within_radius(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self._index
        # Many samples repay a screen of the core centres alone, with no margin.
        if isinstance(self._index, ScreenIndex) and len(samples) >= 1024:
            return self._among_core(samples, self._rules.squared_radius * ROOM)
        return self._index.predict(self._micro, self._size, samples)

    def _among_core(self, samples: np.ndarray, cutoff: float) -> tuple[np.ndarray, np.ndarray]:
        if cutoff not in self._core_views:
            core = np.flatnonzero(self._micro.parents[: self._size] >= 0)
            micro = Micro.of(self._rules, *(array[core] for array in self._micro[:4]))
            plan = self._index.plan if isinstance(self._index, ScreenIndex) else None
            index = ScreenIndex(self.work, cutoff, plan=plan if cutoff < np.inf else None)
            self._core_views[cutoff] = np.append(core, -1).astype(np.int32), micro, index
        names, micro, index = self._core_views[cutoff]
        holders, ratios = index.predict(micro, len(micro.counts), samples)
        return names[holders], ratios
