"""Chooses between a tree and a screen, and how many leading features a screen reads.

Each likely plan is built and tried on a few probes, with a meter that stops the trial once it has
cost more than the best so far. The choice affects only speed.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from codas_gpu.backends.cpu.index import grid, screen, tree
from codas_gpu.backends.cpu.index.directions import ROWS, leading_directions
from codas_gpu.backends.cpu.index.frame import LANES, Frame, evenly, rounded_up
from codas_gpu.backends.cpu.index.meter import SPENT, new_meter
from codas_gpu.backends.cpu.index.rounding import MOST_DEPTH

PROBES = 64
# A tree must be this many times as fast as a screen, which can learn on several threads.
TREE_HANDICAP = 1.3
# Where half the features are too few, this share may do, as it does for sentence embeddings.
_NEARLY_ALL, _FEWEST_TO_TRIM = 5 / 6, 96
_FEWEST_TO_PROJECT = 2048  # points; among fewer, a screen that reads few features is quicker
_FEW_SURVIVORS = 1.5  # a screen has few if it costs less than this many times its least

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

    def for_shorter(self, share: float) -> Frame:
        """A screen's frame for a `share` of its length. Squared distances grow with the depth."""
        return self.frame.leading(rounded_up(int(self.depth * min(share, 1) ** 2) + 1, LANES))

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
    if rows.shape[1] <= grid.MOST_FEATURES:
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
    present: tuple[Plan, Any] | None = None,
    close_trial: Trial | None = None,
) -> Plan:
    """The cheapest plan for `trial` among `points[members]`.

    Searches of unlimited `length` read all the features: a few cannot rule much out for an outlier.
    The `present` screen's plan and index, if given, spare a build if it has few survivors. A
    `close_trial` makes real searches. It can judge a small saving, but would miss rare costly ones.
    """
    size, d = len(members), points.shape[1]
    rows = points[evenly(members, ROWS)]
    frame = Frame.around(rows, length)
    best, best_cost, best_index = Plan(False, frame), np.inf, None

    def improves(plan: Plan, index: Any = None, trial: Trial = trial) -> bool:
        nonlocal best, best_cost, best_index
        handicap = TREE_HANDICAP if plan.is_tree else 1
        if handicap * plan.least_cost(size) >= best_cost:
            return False
        meter = new_meter(allowed=best_cost * PROBES / handicap)
        cursor = plan.cursor(meter, wanted)
        index = (
            index._replace(cursor=cursor) if index else plan.build(points, members, size, cursor)
        )
        trial(index)
        if (cost := handicap * meter[SPENT] / PROBES) >= best_cost:
            return False
        best, best_cost, best_index = plan, cost, index
        return True

    if present and improves(*present) and best_cost < _FEW_SURVIVORS * best.least_cost(size):
        depth = best.depth
    else:
        best_cost, depth = np.inf, min(d, MOST_DEPTH)
        improves(Plan(False, frame.leading(depth)))
    while depth > LANES and length < np.inf:
        depth = rounded_up(depth // 2, LANES)
        if not improves(Plan(False, frame.leading(depth))):
            break
    tree_cost = TREE_HANDICAP * tree.least_cost(d)
    if may_be_tree and d <= tree.MOST_WIDTH:
        improves(Plan(True, frame))
    elif may_be_tree and size >= _FEWEST_TO_PROJECT and tree_cost < best_cost:
        directions = leading_directions(frame, rows)
        if directions is not None:
            improves(Plan(True, frame, directions))
    if close_trial and not best.is_tree and best.depth == d > _FEWEST_TO_TRIM:
        best_cost, depth = np.inf, rounded_up(int(d * _NEARLY_ALL), LANES)
        improves(best, best_index, close_trial)
        improves(Plan(False, frame.leading(depth)), None, close_trial)
    return best
