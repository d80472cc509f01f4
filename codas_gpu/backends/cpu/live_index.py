"""The indexes that follow the centres while a model learns, and their maintenance."""

from collections import Counter
from typing import Any

import numpy as np

from codas_gpu.backends.cpu.index import core_screen, grid, plans, tree
from codas_gpu.backends.cpu.index.frame import middle
from codas_gpu.backends.cpu.index.meter import ALLOWED, CANDIDATES, SPENT, new_meter
from codas_gpu.backends.cpu.index.plans import Plan
from codas_gpu.backends.cpu.index.shared import SharedIndex
from codas_gpu.backends.cpu.micro import Micro
from codas_gpu.backends.cpu.prediction import plan_for, range_trial
from codas_gpu.backends.cpu.watch import Watch

# A plan is made again once the work since the last is this many times the cost of planning. The
# factor grows with each plan, so a steady stream spends about 1% of its time on them.
FIRST_PATIENCE, PATIENCE_GROWTH, MOST_PATIENCE = 3, 5, 100
SORTING_PATIENCE = 10  # the same factor for sorting a tree anew
_GRID_ROW_NS = 25


class _Schedule:
    """A meter that runs out when a new plan is due."""

    def __init__(self) -> None:
        self.meter, self._patience = new_meter(allowed=0.0), FIRST_PATIENCE

    def is_due(self, micro: Micro) -> bool:
        """A model that has grown is allowed more, unless that would soon run out as well."""
        if self.meter[SPENT] < self.meter[ALLOWED]:
            return False
        allowed = self._allowance(micro)
        if allowed < 1.25 * self.meter[SPENT]:
            return True
        self.meter[ALLOWED] = allowed
        return False

    def restart(self, micro: Micro) -> None:
        self._patience = min(PATIENCE_GROWTH * self._patience, MOST_PATIENCE)
        self.meter[SPENT], self.meter[ALLOWED] = 0, self._allowance(micro)

    def _allowance(self, micro: Micro) -> float:
        return self._patience * plans.planning_cost(micro.centres.shape[1], int(micro.size[0]))


class LiveIndex:
    """An index of all centres for step 1, and one that serves step 3, which is often the same.

    Both are built when they are first needed, from the micro-clusters as they then are.
    """

    def __init__(self, work: Counter[str]) -> None:
        self.plan: Plan | None = None  # there is none for a grid
        self._core_plan: Plan | None = None
        self._work = work
        self._schedule, self._core_schedule = _Schedule(), _Schedule()
        self._index: Any = None
        self._sorted_at = 0.0  # the meter's reading when a tree was last sorted as a whole
        self._core_screen: core_screen.CoreScreen | None = None
        self._shared: SharedIndex | None = None

    @property
    def name(self) -> str:
        return self.plan.name if self.plan else "grid"

    @property
    def is_built(self) -> bool:
        return self._index is not None

    @property
    def candidates(self) -> int:
        """How many centres a screen or a tree has failed to rule out while learning."""
        return int(
            self._schedule.meter.item(CANDIDATES) + self._core_schedule.meter.item(CANDIDATES)
        )

    def discard(self, only_cores: bool = False) -> None:
        """The micro-clusters are in other places or, if `only_cores`, others of them are core."""
        self._core_screen = None
        if not only_cores:
            self._index = self._shared = None

    def for_learning(self, micro: Micro, watch: Watch, samples: np.ndarray) -> tuple[Any, Any]:
        """The two indexes, with room for at least one sample like `samples`."""
        if samples.shape[1] <= grid.MOST_FEATURES:
            index = self._grid(micro, samples)
            return index, index
        radius, size = micro.r_squared**0.5, int(micro.size[0])
        if self.plan is None:
            self.plan = plans.first_plan(micro.present() if size else samples, radius)
        if self._schedule.is_due(micro):
            if size:
                self._replan(micro, samples)
            self._schedule.restart(micro)
        if self._index is None:
            cursor = self.plan.cursor(self._schedule.meter)
            self._index = self.plan.build(micro.centres, np.arange(size), len(micro.counts), cursor)
            self._sorted_at = self._schedule.meter[SPENT]
        if not self.plan.is_tree:
            return self._index, self._cores(micro, watch, self.plan, samples.dtype)
        spent = self._schedule.meter[SPENT]
        if abs(spent - self._sorted_at) > SORTING_PATIENCE * tree.sorting_cost(self._index):
            tree.sort(self._index, micro.centres, whole=True)
            self._sorted_at = spent
        elif tree.is_unsorted(self._index):
            tree.sort(self._index, micro.centres, whole=False)
        return self._index, self._index

    def for_reading(self, micro: Micro) -> SharedIndex:
        """The index of all centres. Unless it is a grid, it must be built."""
        if self.plan:
            self._shared = self._shared or SharedIndex.of(
                self.plan, self._index, int(micro.size[0])
            )
            return self._shared
        index = self._grid(micro, micro.present())
        self._shared = self._shared or SharedIndex(index, lambda: grid.new_cursor(0), _GRID_ROW_NS)
        return self._shared

    def _grid(self, micro: Micro, samples: np.ndarray) -> grid.Grid:
        if self._index is None or not grid.has_room(self._index):
            self.discard()
            self._index = grid.build(micro, middle(micro.present() if micro.size[0] else samples))
        return self._index

    def _replan(self, micro: Micro, samples: np.ndarray) -> None:
        old, index = self.plan, self._index
        present = (old, index) if old and index and not old.is_tree else None
        plan = plan_for(micro, np.arange(micro.size[0]), samples, present)
        if plan is not old:
            self.discard()
            self.plan = plan
        self._work["plans"] += 1

    def _cores(
        self, micro: Micro, watch: Watch, plan: Plan, dtype: np.dtype
    ) -> core_screen.CoreScreen:
        """Scans look to another distance than samples do, so their screen has its own plan."""
        length, radius = micro.squared_reach**0.5 + 2 * watch.margin, micro.r_squared**0.5
        if self._core_schedule.is_due(micro):
            core = micro.core()
            if len(core):
                trial = range_trial(micro, core, length, dtype)
                best = plans.best_plan(micro.centres, core, length, trial, may_be_tree=False)
                self._core_screen, self._core_plan = None, best
            self._core_schedule.restart(micro)
        if self._core_screen is None:
            frame = self._core_plan.frame if self._core_plan else plan.for_shorter(length / radius)
            meter = self._core_schedule.meter
            self._core_screen = core_screen.build(frame, micro, watch.slack, meter)
        core_screen.forget_samples(self._core_screen)
        return self._core_screen
