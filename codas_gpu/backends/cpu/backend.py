"""The CPU backend: holds the micro-clusters, and gives the compiled loops the room they need."""

import threading
from collections import Counter
from functools import partial

import numpy as np

from codas_gpu.backends.contract import Commit, Nearest, Neighbours
from codas_gpu.backends.cpu.commit import Outcomes, commit
from codas_gpu.backends.cpu.components import are_few, components
from codas_gpu.backends.cpu.core_view import CoreView
from codas_gpu.backends.cpu.index import grid, tree
from codas_gpu.backends.cpu.index.shared import SharedIndex
from codas_gpu.backends.cpu.live_index import LiveIndex
from codas_gpu.backends.cpu.micro import ROOM, Micro
from codas_gpu.backends.cpu.neighbours import neighbours
from codas_gpu.backends.cpu.pipeline import Pipeline
from codas_gpu.backends.cpu.prediction import nearest_core
from codas_gpu.backends.cpu.single_sample import CpuSingleSamples
from codas_gpu.backends.cpu.watch import JOINS, OPEN, SCANS, SETTLED, Watch
from codas_gpu.core.clusters import Clusters
from codas_gpu.core.parameters import Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import Membership, State
from codas_gpu.runtime.arrays import enlarged
from codas_gpu.runtime.jit import frozen

# The watch's margin, in radii or in reaches if those are shorter. On a grid it is the widest for
# which a scan reads 2^d buckets. In a tree, the cost of a scan grows steeply with its length.
GRID_MARGIN, TREE_MARGIN, SCREEN_MARGIN = 1 / 2, 1 / 8, 1 / 4
VIEW_ROWS = 256  # queries, with no learning between them, that repay an index of the cores alone
LEAST_ROOM = 4096  # micro-clusters, once a model has outgrown its first: fresh pages are costly
_UNWEIGHTED = np.empty(0, np.int64)


class CpuBackend:
    name = "cpu"
    batch_rows = 2**16
    reads_device_memory = False

    def __init__(self) -> None:
        self.work: Counter[str] = Counter()
        self._live = LiveIndex(self.work)
        self._outcomes, self._pipeline = Outcomes.empty(0), Pipeline()
        self._lock = threading.Lock()  # held by a reading thread while it finds or builds an index
        self._view: CoreView | None = None
        self._rows_read = 0  # since the micro-clusters last changed

    def __len__(self) -> int:
        return self._micro.size.item()

    def load(self, state: State, rules: Rules) -> None:
        centres, spreads = (enlarged(a, _room(len(a))) for a in (state.centres, state.spreads))
        size = np.array([len(state.counts)])
        self._install(centres, state.counts, spreads, size, state.membership, rules)

    def rearrange(
        self, kept: np.ndarray, counts: np.ndarray, membership: Membership, rules: Rules
    ) -> None:
        centres, _, spreads, _, size = self._micro[:5]
        all_stay = len(kept) == len(self)
        if not all_stay:
            centres, spreads = (enlarged(a, _room(len(kept)), kept) for a in (centres, spreads))
            size = np.array([len(kept)])
        self._install(centres, counts, spreads, size, membership, rules)
        self._live.discard(only_cores=all_stay)

    def _install(
        self,
        centres: np.ndarray,
        counts: np.ndarray,
        spreads: np.ndarray,
        size: np.ndarray,
        membership: Membership,
        rules: Rules,
    ) -> None:
        """Go on with these arrays. `counts` is copied, and the others already have their room."""
        counts, parents = (enlarged(a, len(centres)) for a in (counts, membership.oldest_members()))
        constants = rules.squared_radius, rules.alpha, rules.min_samples, rules.squared_reach
        micro = Micro(centres, counts, spreads, parents, size, *constants)
        watch = Watch.of(micro, membership, _margin(centres.shape[1], rules))
        self._micro, self._watch, self._view, self._rows_read = micro, watch, None, 0

    def centres(self) -> np.ndarray:
        return self._micro.present().copy()

    def chosen_centres(self, chosen: np.ndarray) -> np.ndarray:
        return self._micro.present()[chosen]

    def counts(self) -> np.ndarray:
        return self._micro.counts[: len(self)].copy()

    def spreads(self) -> np.ndarray:
        return self._micro.spreads[: len(self)].copy()

    def release(self) -> None:
        self._live.discard()
        self._outcomes, self._pipeline, self._view = Outcomes.empty(0), Pipeline(), None

    def _make_room(self, limit: int) -> int:
        """Ready the arrays for learning. Returns the most micro-clusters that there may be."""
        self._view, self._rows_read = None, 0
        micro, size = self._micro, len(self)
        if len(micro.counts) == size < limit:
            is_grid = micro.centres.shape[1] <= grid.MOST_FEATURES  # its table grows with the room
            room = 2 * size if is_grid else max(2 * size, LEAST_ROOM)
            micro = Micro._make([*(enlarged(a, room) for a in micro[:4]), *micro[4:]])
            self._micro, self._watch = micro, self._watch.enlarged(room)
            self._live.discard()
        return min(limit, len(micro.counts))

    def commit(self, samples: np.ndarray, weights: np.ndarray | None, limit: int) -> Commit:
        most, samples = self._make_room(limit), frozen(samples)
        if len(self._outcomes.micro) < len(samples):
            self._outcomes = Outcomes.empty(max(len(samples), LEAST_ROOM))
        micro, watch, outcomes = self._micro, self._watch, self._outcomes
        index, core_index = self._live.for_learning(micro, watch, samples)
        weights = _UNWEIGHTED if weights is None else weights
        commit_with = partial(commit, micro, most, watch, core_index, weights, outcomes, samples)
        watch.tally[JOINS] = watch.tally[SCANS] = 0
        done = self._pipeline.run(commit_with, index, samples, (micro.r_squared * ROOM) ** 0.5)
        work, tally = self.work, watch.tally.tolist()
        work[self._live.name] += done
        work["candidates"] = self._live.candidates
        work["scans"] += tally[SCANS]
        joins = watch.joins[: tally[JOINS]]
        return Commit(outcomes.micro[:done], outcomes.core[:done], joins, outcomes.distances[:done])

    def single_samples(
        self, clusters: Clusters, scaling: Scaling, most: int, limit: int
    ) -> CpuSingleSamples | None:
        room = self._make_room(limit)
        micro, watch = self._micro, self._watch
        if not len(self):  # an index takes its origin from the data
            return None
        index, core_index = self._live.for_learning(micro, watch, micro.present())
        return CpuSingleSamples((micro, room, watch, core_index, index), clusters, scaling, most)

    def nearest_core(self, samples: np.ndarray, anywhere: bool) -> Nearest:
        micro, samples = self._micro, frozen(samples)
        if not (self._watch.tally[OPEN] or self._watch.tally[SETTLED]):
            return Nearest(np.full(len(samples), -1, np.int32), np.full(len(samples), np.inf))
        with self._lock:
            index, sees_far = self._index_for(samples, anywhere)
        if anywhere and sees_far:
            return nearest_core(index, micro, samples, np.inf)
        found = nearest_core(index, micro, samples, micro.r_squared * ROOM)
        if anywhere and len(far := np.flatnonzero(found.micro < 0)):
            with self._lock:
                index = self._core_view().far()
            found.micro[far], found.ratios[far] = nearest_core(
                index, micro, frozen(samples[far]), np.inf
            )
        return found

    def _index_for(self, samples: np.ndarray, anywhere: bool) -> tuple[SharedIndex, bool]:
        """The index for these queries, and whether it will also do beyond a radius."""
        self._rows_read += len(samples)
        is_brief, d = self._rows_read < VIEW_ROWS, samples.shape[1]
        if d <= grid.MOST_FEATURES:
            return self._live.for_reading(self._micro), is_brief
        if is_brief and self._live.is_built:
            return self._live.for_reading(self._micro), is_brief
        view = self._core_view()
        if anywhere and d / 2 < view.plan.depth < d:  # too little is saved to repay two searches
            return view.far(), True
        return view.near(samples), view.plan.depth == d

    def _core_view(self) -> CoreView:
        self._view = self._view or CoreView(self._micro, self._live.plan)
        return self._view

    def components(self, members: np.ndarray, together: np.ndarray, rules: Rules) -> np.ndarray:
        if are_few(len(members), self._micro.centres.shape[1]):
            return components(self._micro, members, together, rules.squared_reach)
        oldest, linkable = np.arange(len(members)), self._linkable(members, together, rules)
        arguments = members[linkable], together[linkable], rules.squared_reach
        oldest[linkable] = linkable[components(self._micro, *arguments)]
        return oldest

    def _linkable(self, members: np.ndarray, together: np.ndarray, rules: Rules) -> np.ndarray:
        """The positions of the members that may be in a component with another.

        Learning has already joined all core centres in reach, unless both are settled. So under
        the same reach, one that is alone in an open cluster stays alone.
        """
        micro, size = self._micro, len(self)
        parents = micro.parents[:size]
        if rules.squared_reach > micro.squared_reach or (parents[members] < 0).any():
            return np.arange(len(members))
        is_alone = np.bincount(parents[parents >= 0], minlength=size)[members] == 1
        is_alone &= (parents[members] == members) & (self._watch.settled[members] < 0)
        _, groups, sizes = np.unique(together, return_inverse=True, return_counts=True)
        return np.flatnonzero(~is_alone | ((sizes[groups] > 1) & (together >= 0)))

    def neighbours(
        self, queries: np.ndarray, points: np.ndarray, count: int, cutoff: float
    ) -> Neighbours:
        return neighbours(queries, points, count, cutoff)


def _margin(n_features: int, rules: Rules) -> float:
    unit = min(1, rules.link) * rules.radius
    if n_features <= grid.MOST_FEATURES:
        return GRID_MARGIN * unit
    return (TREE_MARGIN if n_features <= tree.MOST_WIDTH else SCREEN_MARGIN) * unit


def _room(size: int) -> int:
    """How many micro-clusters to make room for."""
    return size * 3 // 2 + 256
