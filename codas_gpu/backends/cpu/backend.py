"""The CPU backend: holds the micro-clusters, and gives the compiled loops the room they need."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from codas_gpu.backends.contract import Commit, Nearest, Neighbours
from codas_gpu.backends.cpu import grid, watch
from codas_gpu.backends.cpu.commit import commit
from codas_gpu.backends.cpu.components import components
from codas_gpu.backends.cpu.indexes import GridIndex, ScreenIndex
from codas_gpu.backends.cpu.micro import ROOM, Micro, enlarged
from codas_gpu.backends.cpu.neighbours import Queries
from codas_gpu.backends.cpu.single_sample import CpuSingleSamples
from codas_gpu.core.parameters import Rules
from codas_gpu.core.state import Membership, State
from codas_gpu.runtime.jit import frozen

_UNWEIGHTED = np.empty(0, np.int64)


class Loan(NamedTuple):
    """What `commit` and `predict` need, for a caller that calls them itself."""

    micro: Micro
    most: int
    finder: Any
    lists: Any
    core_finder: Any
    watch: watch.Watch


class CpuBackend:
    name = "cpu"
    batch_rows = 2**16
    reads_device_memory = False

    def __init__(self) -> None:
        self.work: Counter[str] = Counter()
        self._index: GridIndex | ScreenIndex | None = None
        self._takers = np.empty(self.batch_rows, np.int32)
        self._core = np.empty(self.batch_rows, np.bool_)
        self._distances = np.empty(self.batch_rows)

    def __len__(self) -> int:
        return int(self._micro.size[0])

    def load(self, state: State, rules: Rules) -> None:
        size, d = state.centres.shape
        arrays = state.centres, state.counts, state.spreads, state.membership.oldest_members()
        self._rules = rules
        self._micro = Micro.of(rules, size, *(enlarged(a, size * 3 // 2 + 256) for a in arrays))
        self._core_views: dict[float, tuple[np.ndarray, Micro, ScreenIndex]] = {}
        kind = GridIndex if d <= grid.MOST_FEATURES else ScreenIndex
        margin = kind.margin * min(1, rules.link) * rules.radius
        self._watch = watch.build(
            self._micro, margin, np.where(state.ids < state.membership.settled, state.ids, -1)
        )
        reach = rules.link * rules.radius + 2 * margin
        if kind is GridIndex:
            self._index = GridIndex(self.work)
        elif isinstance(self._index, ScreenIndex):  # a model's radius is fixed, so the plan holds
            self._index.reach = reach
            self._index.outdate()
        else:
            self._index = ScreenIndex(self.work, d, rules.squared_radius * ROOM, reach)

    def centres(self) -> np.ndarray:
        return self._micro.centres[: len(self)].copy()

    def counts(self) -> np.ndarray:
        return self._micro.counts[: len(self)].copy()

    def spreads(self) -> np.ndarray:
        return self._micro.spreads[: len(self)].copy()

    def rearrange(
        self, kept: np.ndarray, counts: np.ndarray, membership: Membership, rules: Rules
    ) -> None:
        self.load(State(self.centres()[kept], counts, self.spreads()[kept], membership, 0), rules)

    def components(self, members: np.ndarray, together: np.ndarray, rules: Rules) -> np.ndarray:
        return components(self.centres()[members], together, rules)

    def neighbours(
        self, queries: np.ndarray, points: np.ndarray, count: int, cutoff: float
    ) -> Neighbours:
        return Neighbours(*Queries(queries).nearest(points, count, cutoff))

    def single_samples(
        self, clusters: Any, scaling: Any, most: int, limit: int
    ) -> CpuSingleSamples:
        return CpuSingleSamples(self.lend(most, limit), clusters, scaling, most)

    def release(self) -> None:
        pass

    def _make_room(self, limit: int) -> int:
        """Ready the arrays for learning. Returns the most micro-clusters that there may be."""
        assert self._index
        self._core_views.clear()
        size = len(self)
        if len(self._micro.counts) == size < limit:
            micro = Micro.of(self._rules, size, *(enlarged(a, 2 * size) for a in self._micro[:4]))
            self._index.outdate()
            self._micro, self._watch = (
                micro,
                watch.build(micro, self._watch.margin, self._watch.settled, self._watch),
            )
        return min(limit, len(self._micro.counts))

    def lend(self, rows: int, limit: int) -> Loan:
        """For about `rows` single samples. It holds until the next call of any other method."""
        assert self._index
        most = self._make_room(limit)
        return Loan(self._micro, most, *self._index.lend(self._micro, rows), self._watch)

    def commit(self, samples: np.ndarray, weights: np.ndarray | None, limit: int) -> Commit:
        assert self._index
        most = self._make_room(limit)
        micro, lookout, samples = self._micro, self._watch, frozen(samples)
        lookout.tally[: watch.OPEN] = 0
        done = 0

        def commit_piece(index: Any, lists: Any, core_index: Any, start: int, stop: int) -> int:
            nonlocal done
            count = commit(
                micro,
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
                self._distances,
            )
            done += count
            return count

        try:
            self._index.learn(micro, samples, commit_piece)
        except MemoryError:
            if not done:
                raise  # otherwise report what was committed; the next call meets the lack again
        joins, scans, exact, *_ = lookout.tally.tolist()
        self._index.charge_scans(scans, exact)
        self.work["scans"] += scans
        self.work["link tests"] += exact
        return Commit(
            self._takers[:done], self._core[:done], lookout.joins[:joins], self._distances[:done]
        )

    def nearest_core(self, samples: np.ndarray, anywhere: bool) -> Nearest:
        micro, ratios = self._within_radius(frozen(samples))
        far = np.flatnonzero(ratios == np.inf) if anywhere else ()
        if len(far):
            micro[far], ratios[far] = self._among_core(frozen(samples[far]), np.inf)
        return Nearest(micro, ratios)

    def _within_radius(self, samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self._index
        # Many samples repay a screen of the core centres alone, with no margin.
        if isinstance(self._index, ScreenIndex) and len(samples) >= 1024:
            return self._among_core(samples, self._rules.squared_radius * ROOM)
        return self._index.predict(self._micro, samples)

    def _among_core(self, samples: np.ndarray, cutoff: float) -> tuple[np.ndarray, np.ndarray]:
        if cutoff not in self._core_views:
            core = self._micro.core()
            micro = Micro.of(self._rules, len(core), *(array[core] for array in self._micro[:4]))
            plan = self._index.plan if isinstance(self._index, ScreenIndex) else None
            d = samples.shape[1]
            index = ScreenIndex(self.work, d, cutoff, plan=plan if cutoff < np.inf else None)
            self._core_views[cutoff] = np.append(core, -1).astype(np.int32), micro, index
        names, micro, index = self._core_views[cutoff]
        holders, ratios = index.predict(micro, samples)
        return names[holders], ratios
