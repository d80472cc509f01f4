"""Indexes of the core centres alone, for a model that answers many queries without learning."""

import numpy as np

from codas_gpu.backends.cpu.index import plans
from codas_gpu.backends.cpu.index.plans import Plan
from codas_gpu.backends.cpu.index.shared import SharedIndex
from codas_gpu.backends.cpu.micro import Micro
from codas_gpu.backends.cpu.prediction import plan_for

# The index is planned when its searches have cost this many times the planning. The factor then
# grows, so a plan that suited only the first queries is replaced, at ever less cost.
FIRST_PATIENCE, PATIENCE_GROWTH = 5, 10


class CoreView:
    """Valid until the micro-clusters change. At least one must be core."""

    def __init__(self, micro: Micro, plan: Plan | None) -> None:
        """`plan` is the one that learning uses, if any."""
        self._micro, self._core = micro, micro.core()
        self.plan = plan or plans.first_plan(micro.present(), micro.r_squared**0.5)
        self._allowance = FIRST_PATIENCE * plans.planning_cost(
            micro.centres.shape[1], len(self._core)
        )
        self._near: SharedIndex | None = None
        self._far: SharedIndex | None = None

    def near(self, samples: np.ndarray) -> SharedIndex:
        """The index in which to look for centres within a radius of `samples`."""
        micro, core = self._micro, self._core
        cost = len(samples) * self.plan.least_cost(len(core))
        cost += self._near.spent if self._near else 0
        if cost > self._allowance:
            self.plan, self._near = plan_for(micro, core, samples), None
            self._allowance = PATIENCE_GROWTH * cost
        self._near = self._near or SharedIndex.built(self.plan, micro.centres, core)
        return self._near

    def far(self) -> SharedIndex:
        """The index in which to look at any distance. It reads all the features."""
        if self._far is None:
            plan = plans.first_plan(self._micro.present(), np.inf)
            self._far = SharedIndex.built(plan, self._micro.centres, self._core)
        return self._far
