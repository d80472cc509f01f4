"""The index for few dimensions, or few intrinsic ones: a tree of boxes, 16 to a node.

A row u of a frame becomes a float32 point p ≈ Pu. P is the identity for up to 16 features, and else
projects onto up to 16 directions, with ‖P‖ ≤ 1. The frame and the sum of d products err by at most
(d + 3)ε|u| in each of w coordinates, so |p − Pu| ≤ η|u| with η = 1.01(d + 3)ε·sqrt(w). A row within
δ of a query has |u'| ≤ |u| + δ, and hence |p − p'| ≤ δ + η(2|u| + δ). A search opens every box and
gives out every point within that distance.

The tree is implicit: leaf n holds slots 16n to 16n + 15, and so on upwards. Any order of the points
is correct, and a k-d order is fast. New points are appended, and boxes grow as points move. `sort`
orders the latest points in blocks that double, as a binary counter carries. A search must enter
each block, so now and then all are sorted as one.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64, uint64

from codas_gpu.backends.cpu.index.frame import EPSILON, LANES, Frame, centre, rounded_up, scaled
from codas_gpu.backends.cpu.index.kd_order import kd_order
from codas_gpu.backends.cpu.index.meter import SPENT, charge_candidate, has_time
from codas_gpu.backends.cpu.micro import Micro
from codas_gpu.runtime.arrays import aligned
from codas_gpu.runtime.jit import inline, kernel
from codas_gpu.runtime.simd import (
    append_bits,
    below,
    broadcast,
    least_lane,
    load,
    maximum,
    minimum,
    multiply_add,
    repeat,
    store,
    tree_sum,
)

MOST_WIDTH = LANES
MOST_UNSORTED = 256  # points
_SORT_NS = 150  # for each point
_BITS = 4  # of a slot's number, for each level
_MOST_LEVELS = 9  # for 2^32 points, and one above the root
_SUM_ROOM = 1 + 2.0**-18  # covers the rounding of a float32 sum of 16 squared differences

SIZE, SORTED = range(2)
# A cursor's state: the LEVEL that it is at, and the root's. While it is FINDING points, the search
# opens the nearest child next, so that the length shrinks. After that it opens many at a time, in
# a loop with no branch to mispredict, whose reads of memory overlap.
LEVEL, ROOT, FINDING = range(3)
_MOST_OPEN = 64  # nodes at a level
_SQUARE = LANES + 1  # the place in `point` of the squared distance of the point last given out


class Cursor(NamedTuple):
    """What one thread needs to search. Each level has a stack of open nodes; level 0 has leaves."""

    meter: np.ndarray
    state: np.ndarray
    floats: np.ndarray  # room for a row
    point: np.ndarray  # the query's, then the 2η|u| that it adds to a length, then a _SQUARE
    heights: np.ndarray  # of the stacks
    nodes: np.ndarray  # the stacks, one after another
    unvisited: np.ndarray  # a bit for each child of these nodes
    squares: np.ndarray  # the children's squared distances
    children: np.ndarray  # room for those that are about to be opened


class Tree(NamedTuple):
    frame: Frame
    basis: np.ndarray  # (features, LANES): P transposed; with no rows for the identity
    eta: float
    counters: np.ndarray  # the SIZE, and what it was when last SORTED
    leaves: np.ndarray  # (leaves, width, LANES); inf where a slot is empty
    boxes: np.ndarray  # (nodes, width, 2, LANES): the low and high corners of each child
    starts: np.ndarray  # where each level's nodes start in `boxes`, from level 1 up
    who: np.ndarray  # the point in each slot
    slots: np.ndarray  # each point's slot
    cursor: Cursor


def build(
    frame: Frame,
    directions: np.ndarray | None,
    points: np.ndarray,
    members: np.ndarray,
    room: int,
    cursor: Cursor,
) -> Tree:
    """A tree of `points[members]`, with room for `room` in all."""
    d = len(frame.origin)
    width, eta = d, 3 * EPSILON
    basis = aligned((0 if directions is None else rounded_up(d, LANES), LANES), np.float32)
    if directions is not None:
        width = directions.shape[1]
        basis[:d, :width], eta = directions, 1.01 * (d + 3) * EPSILON * width**0.5
    counts = [rounded_up(room, LANES) // LANES]
    while counts[-1] > 1:
        counts.append(rounded_up(counts[-1], LANES) // LANES)
    leaves = aligned((counts[0], width, LANES), np.float32)
    boxes = aligned((sum(counts[1:]), width, 2, LANES), np.float32)
    leaves[:], boxes[:, :, 0], boxes[:, :, 1] = np.inf, np.inf, -np.inf
    starts = np.array([sum(counts[1:level]) for level in range(1, len(counts))], np.int64)
    who, slots = np.empty(room, np.int32), np.empty(max(room, len(points)), np.int32)
    who[: len(members)] = members
    counters = np.array([len(members), 0])
    tree = Tree(frame, basis, eta, counters, leaves, boxes, starts, who, slots, cursor)
    if len(members):
        sort(tree, points, whole=True)
    return tree


def new_cursor(n_features: int, meter: np.ndarray) -> Cursor:
    return Cursor(
        meter,
        np.zeros(3, np.int64),
        aligned((rounded_up(n_features, LANES),), np.float32),
        aligned((LANES + 2,), np.float32),
        np.zeros(_MOST_LEVELS, np.int64),
        np.zeros(_MOST_LEVELS * _MOST_OPEN, np.int64),
        np.zeros(_MOST_LEVELS * _MOST_OPEN, np.int64),
        aligned((_MOST_LEVELS * _MOST_OPEN, LANES), np.float32),
        np.zeros(_MOST_OPEN, np.int32),
    )


def least_cost(n_features: int) -> float:
    """Of one query, in nominal nanoseconds, if it opens only a few nodes."""
    return 200 + (0.3 * n_features if n_features > MOST_WIDTH else 0)


def is_unsorted(tree: Tree) -> bool:
    return tree.counters[SIZE] - tree.counters[SORTED] >= MOST_UNSORTED


def sorting_cost(tree: Tree) -> float:
    """Of sorting all its points, in nominal nanoseconds."""
    return 2e4 + tree.counters[SIZE] * (_SORT_NS + 0.3 * len(tree.basis))


def sort(tree: Tree, points: np.ndarray, whole: bool) -> None:
    """Put in order all points, or the least aligned block that has those added since last time."""
    size, before = tree.counters.tolist()
    bits = (size ^ before).bit_length()
    start = 0 if whole else size >> bits << bits
    count = size - start
    scratch = np.empty((count, tree.leaves.shape[1]), np.float32), np.empty(count, np.float32)
    _sort(tree, points, start, tree.who[start:size].copy(), np.arange(count), *scratch)


@kernel
def _sort(
    tree: Tree,
    rows: np.ndarray,
    start: int,
    who: np.ndarray,
    order: np.ndarray,
    points: np.ndarray,
    keys: np.ndarray,
) -> None:
    for at in range(len(who)):
        _project(tree, rows[who[at]])
        for axis in range(points.shape[1]):
            points[at, axis] = tree.cursor.point[axis]
    kd_order(points, int64(LANES), order, keys)
    for at in range(len(who)):
        slot = start + at
        for level in range(len(tree.starts)):  # a box that starts at this slot is made anew
            child = slot >> _BITS * (level + 1)
            if child << _BITS * (level + 1) != slot:
                break
            box = tree.boxes[tree.starts[level] + (child >> _BITS)]
            for axis in range(len(box)):
                box[axis, 0, child % LANES], box[axis, 1, child % LANES] = np.inf, -np.inf
        tree.who[slot], tree.slots[who[order[at]]] = who[order[at]], slot
        _place(tree, slot, points[order[at]])
    tree.counters[SORTED] = tree.counters[SIZE]


@inline
def _project(tree: Tree, x: np.ndarray) -> None:
    """Write the row's point, and 2η|u|, to the cursor."""
    u, basis = tree.cursor.floats, tree.basis
    centre(tree.frame, x, u)
    a = load(u, 0, LANES)
    squares = a * a
    if len(basis):
        a = b = c = d = squares = repeat(np.float32(0), LANES)
        for at in range(0, len(u), LANES):
            squares = multiply_add(load(u, at, LANES), load(u, at, LANES), squares)
        for at in range(0, len(u), 4):  # four sums, to hide their latency
            a = multiply_add(broadcast(u, at, LANES), load(basis, at * LANES, LANES), a)
            b = multiply_add(broadcast(u, at + 1, LANES), load(basis, (at + 1) * LANES, LANES), b)
            c = multiply_add(broadcast(u, at + 2, LANES), load(basis, (at + 2) * LANES, LANES), c)
            d = multiply_add(broadcast(u, at + 3, LANES), load(basis, (at + 3) * LANES, LANES), d)
        a = (a + b) + (c + d)
    store(tree.cursor.point, 0, a)
    # The factor covers the rounding of |u|, and the last term its underflow.
    tree.cursor.point[LANES] = 2.02 * tree.eta * np.sqrt(tree_sum(squares)) + 1e-18


@inline
def _place(tree: Tree, slot: int, point: np.ndarray) -> None:
    """Put a point in a slot, and grow the boxes around it."""
    leaf = tree.leaves[slot >> _BITS]
    for axis in range(len(leaf)):
        leaf[axis, slot % LANES] = point[axis]
    child = slot >> _BITS
    for start in tree.starts:
        box, lane, grown = tree.boxes[start + (child >> _BITS)], child % LANES, False
        for axis in range(len(box)):
            low, high = box[axis, 0, lane], box[axis, 1, lane]
            grown |= (point[axis] < low) | (point[axis] > high)
            box[axis, 0, lane], box[axis, 1, lane] = min(low, point[axis]), max(high, point[axis])
        if not grown:
            break
        child >>= _BITS


def has_room(index: Any) -> bool:
    unsorted = index.counters[SIZE] - index.counters[SORTED]
    return unsorted < MOST_UNSORTED and has_time(index.cursor.meter)


def track(index: Any, micro: Micro, i: int, step: float) -> None:
    if step == np.inf:
        index.slots[i], index.who[i] = i, i
        index.counters[SIZE] += 1
    _project(index, micro.centres[i])
    _place(index, int64(index.slots[i]), index.cursor.point)


@inline
def _leaf_squares(leaves: np.ndarray, leaf: int, point: np.ndarray) -> Any:
    width, squares = leaves.shape[1], repeat(np.float32(0), LANES)
    for axis in range(width):
        gap = broadcast(point, axis, LANES) - load(leaves, (leaf * width + axis) * LANES, LANES)
        squares = multiply_add(gap, gap, squares)
    return squares


@inline
def _box_squares(boxes: np.ndarray, node: int, point: np.ndarray) -> Any:
    width, squares = boxes.shape[1], repeat(np.float32(0), LANES)
    for axis in range(width):
        at, x = (node * width + axis) * 2 * LANES, broadcast(point, axis, LANES)
        gap = x - minimum(maximum(x, load(boxes, at, LANES)), load(boxes, at + LANES, LANES))
        squares = multiply_add(gap, gap, squares)
    return squares


def look(index: Any, rows: np.ndarray, row: int, length: float) -> None:
    """The search starts a level above the root, at a node whose only child is the root."""
    cursor = index.cursor
    _project(index, rows[row])
    root = 0
    while LANES << _BITS * root < index.counters[SIZE]:
        root += 1
    cursor.state[LEVEL], cursor.state[ROOT], cursor.state[FINDING] = root + 1, root, 1
    top = (root + 1) * _MOST_OPEN
    cursor.heights[root + 1], cursor.nodes[top], cursor.unvisited[top] = 1, 0, 1
    store(cursor.squares, top * LANES, repeat(np.float32(0), LANES))
    cursor.meter[SPENT] += 120 + 0.3 * len(index.basis)


def advance(index: Any, x: np.ndarray, length: float) -> int:
    cursor = index.cursor
    state, heights, unvisited = cursor.state, cursor.heights, cursor.unvisited
    reach = (scaled(index.frame, length) * (1 + index.eta) + cursor.point[LANES]) * _SUM_ROOM
    bar = repeat(np.float32(reach * reach), LANES)
    level, found = state[LEVEL], -1
    while level <= state[ROOT] + 1:
        if not heights[uint64(level)]:
            level += 1
            continue
        top = uint64(level * _MOST_OPEN + heights[uint64(level)] - 1)
        squares = load(cursor.squares, int64(top) * LANES, LANES)
        near = unvisited[top] & below(squares, bar)
        if not near:
            heights[uint64(level)] -= 1
        elif level and not state[FINDING]:
            level = _open_many(index, level, bar)
        else:
            lane = least_lane(squares, near)
            unvisited[top], child = near & ~(1 << lane), cursor.nodes[top] * LANES + lane
            if level == 0:
                found = int64(index.who[uint64(child)])
                cursor.point[_SQUARE] = cursor.squares[top, uint64(lane)]
                charge_candidate(cursor.meter, len(x))
                break
            level -= 1
            heights[uint64(level)] = _open(index, level, child, int64(0), bar)
            state[FINDING] = level or heights[0]
            cursor.meter[SPENT] += _opening_cost(index, level) * 2
    state[LEVEL] = level
    return found


def at_most(index: Any) -> float:
    """Without a projection or clamping, the bound on |p − p'| also holds the other way round."""
    point = index.cursor.point
    length = (np.sqrt(np.float64(point[_SQUARE])) * _SUM_ROOM + point[LANES]) * (1 + 2 * index.eta)
    # A clamped row is some FARTHEST from the origin, which would make one of the terms huge.
    return length / index.frame.scale if not len(index.basis) and length < 1e6 else np.inf


@inline
def _open(tree: Tree, level: int, node: int, height: int, bar: Any) -> int:
    """Write a node above the `height` of its stack. Returns 1 if it has a child in reach, or 0."""
    cursor, at = tree.cursor, uint64(level * _MOST_OPEN + height)
    if level:
        squares = _box_squares(tree.boxes, tree.starts[uint64(level - 1)] + node, cursor.point)
    else:
        squares = _leaf_squares(tree.leaves, node, cursor.point)
        if not below(squares, bar):  # as for most leaves
            return 0
    store(cursor.squares, int64(at) * LANES, squares)
    cursor.nodes[at], cursor.unvisited[at] = node, below(squares, bar)
    return int64(below(squares, bar) != 0)


@inline
def _open_many(tree: Tree, level: int, bar: Any) -> int:
    """Open as many children of a level's nodes as their own stack holds. Returns their level."""
    cursor, first = tree.cursor, level * _MOST_OPEN
    height, children = cursor.heights[uint64(level)], cursor.children
    count = lower_height = int64(0)
    while height and count + LANES <= _MOST_OPEN:
        height -= 1
        at = first + height
        near = cursor.unvisited[uint64(at)] & below(load(cursor.squares, at * LANES, LANES), bar)
        count = append_bits(children, count, near, cursor.nodes[uint64(at)] * LANES)
    for at in range(count):
        lower_height += _open(tree, level - 1, int64(children[at]), lower_height, bar)
    cursor.heights[uint64(level)], cursor.heights[uint64(level - 1)] = height, lower_height
    cursor.meter[SPENT] += count * _opening_cost(tree, level - 1)
    return level - 1


@inline
def _opening_cost(tree: Tree, level: int) -> float:
    """Of one node among many, in nominal nanoseconds."""
    return (2 + 0.4 * tree.leaves.shape[1]) * (2 if level else 1)
