"""Chooses between a tree and a screen, and how many leading features a screen reads.

Each likely plan is built and tried on a few probes, with a meter that stops the trial once it has
cost more than the best so far. The choice affects only speed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from codas_gpu.backends.cpu.index import screen, tree
from codas_gpu.backends.cpu.index.directions import leading_directions
from codas_gpu.backends.cpu.index.frame import LANES, Frame, evenly, rounded_up
from codas_gpu.backends.cpu.index.meter import SPENT, new_meter
from codas_gpu.backends.cpu.index.rounding import MOST_DEPTH

PROBES = 64
# The kind of index that the number of features does not suggest must be this many times as fast,
# since it has yet to be compiled, and the meter is rough.
HANDICAP = 1.5

Trial = Callable[[Any], None]  # searches an index for PROBES queries, while its meter has time


class Plan(NamedTuple):
    is_tree: bool
    frame: Frame
    directions: np.ndarray | None = None  # of a tree's projection

    @property
    def depth(self) -> int:
        """How many leading features it reads."""
        return len(self.frame.origin)

    @property
    def name(self) -> str:
        return "tree" if self.is_tree else "screen"

    def least_cost(self, size: int) -> float:
        """Of one query among `size` points, in nominal nanoseconds."""
        return tree.least_cost(self.depth) if self.is_tree else screen.least_cost(self.depth, size)

    def cursor(self, meter: np.ndarray, wanted: int = 1) -> Any:
        """For searches that each want the `wanted` nearest points."""
        if self.is_tree:
            return tree.new_cursor(self.depth, meter)
        return screen.new_cursor(self.depth, meter, wanted)

    def build(self, points: np.ndarray, members: np.ndarray, room: int, cursor: Any) -> Any:
        """An index of `points[members]`, with room for `room` in all."""
        if self.is_tree:
            return tree.build(self.frame, self.directions, points, members, room, cursor)
        return screen.build(self.frame, points, members, room, cursor)


def first_plan(rows: np.ndarray, length: float) -> Plan:
    """A plan for data like `rows` that needs no trial, for searches of about `length` or inf."""
    frame = Frame.around(rows, length)
    if rows.shape[1] <= tree.MOST_WIDTH:
        return Plan(True, frame)
    return Plan(False, frame.leading(MOST_DEPTH))


def planning_cost(n_features: int, size: int) -> float:
    """In nominal nanoseconds."""
    return 4e5 + size * (200 + n_features)


def best_plan(
    points: np.ndarray,
    members: np.ndarray,
    length: float,
    trial: Trial,
    wanted: int = 1,
    may_be_tree: bool = True,
) -> Plan:
    """The cheapest plan for `trial` among `points[members]`.

    Searches of unlimited `length` read all the features: a few cannot rule much out for an outlier.
    """
    size, d = len(members), points.shape[1]
    rows = points[evenly(members, 128)]
    frame = Frame.around(rows, length)
    best, best_cost = Plan(False, frame), np.inf

    def improves(plan: Plan) -> bool:
        nonlocal best, best_cost
        handicap = 1 if plan.is_tree == (d <= tree.MOST_WIDTH) else HANDICAP
        if handicap * plan.least_cost(size) >= best_cost:
            return False
        meter = new_meter(allowed=best_cost * PROBES / handicap)
        trial(plan.build(points, members, size, plan.cursor(meter, wanted)))
        if (cost := handicap * meter[SPENT] / PROBES) >= best_cost:
            return False
        best, best_cost = plan, cost
        return True

    if may_be_tree and d <= tree.MOST_WIDTH:
        improves(Plan(True, frame))
    depth = min(d, MOST_DEPTH)
    while improves(Plan(False, frame.leading(depth))) and depth > LANES and length < np.inf:
        depth = rounded_up(depth // 2, LANES)
    if may_be_tree and d > tree.MOST_WIDTH and HANDICAP * tree.least_cost(d) < best_cost:
        directions = leading_directions(frame, rows)
        if directions is not None:
            improves(Plan(True, frame, directions))
    return best
