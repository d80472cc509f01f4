"""The index for few dimensions, or few intrinsic ones: a tree of boxes, 16 to a node.

A row u of a frame becomes a float32 point p ≈ Pu. P is the identity for up to 16 features, and else
projects onto up to 16 directions, with ‖P‖ ≤ 1. The frame and the sum of d products err by at most
(d + 3)ε|u| in each of w coordinates, so |p − Pu| ≤ η|u| with η = 1.01(d + 3)ε·sqrt(w). A row within
δ of a query has |u'| ≤ |u| + δ, and hence |p − p'| ≤ δ + η(2|u| + δ). A search opens every box and
gives out every point within that distance.

The tree is implicit: leaf n holds slots 16n to 16n + 15, and so on upwards. Any order of the points
is correct, and a k-d order is fast. New points are appended, and boxes grow as points move. `sort`
orders the latest points in blocks that double, as a binary counter carries.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import int64

from codas_gpu.backends.cpu.index.frame import EPSILON, LANES, Frame, centre, rounded_up, scaled
from codas_gpu.backends.cpu.index.kd_order import kd_order
from codas_gpu.backends.cpu.index.meter import SPENT, charge_candidate, has_time
from codas_gpu.backends.cpu.micro import Micro
from codas_gpu.runtime.jit import inline, kernel
from codas_gpu.runtime.simd import (
    aligned,
    below,
    broadcast,
    least_lane,
    load,
    lowest_bit,
    maximum,
    minimum,
    multiply_add,
    repeat,
    store,
    tree_sum,
)

MOST_WIDTH = LANES
MOST_UNSORTED = 256  # points
_BITS = 4  # of a slot's number, for each level
_MOST_LEVELS = 9  # for 2^32 points, and one above the root
_SUM_ROOM = 1 + 2.0**-18  # covers the rounding of a float32 sum of 16 squared differences

SIZE, SORTED = range(2)
# A cursor's state: the LEVEL of its present node, and the root's. While it is FINDING points, the
# search takes the nearest child next. Otherwise any order does as well, and is quicker.
LEVEL, ROOT, FINDING = range(3)


class Cursor(NamedTuple):
    """What one thread needs to search."""

    meter: np.ndarray
    state: np.ndarray
    floats: np.ndarray  # room for a row
    point: np.ndarray  # the query's, followed by the 2η|u| that it adds to a length
    nodes: np.ndarray  # the open node at each level; level 0 is a leaf
    unvisited: np.ndarray  # a bit for each of its children
    squares: np.ndarray  # their squared distances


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
        sort(tree, points)
    return tree


def new_cursor(n_features: int, meter: np.ndarray) -> Cursor:
    return Cursor(
        meter,
        np.zeros(3, np.int64),
        aligned((rounded_up(n_features, LANES),), np.float32),
        aligned((LANES + 1,), np.float32),
        np.zeros(_MOST_LEVELS, np.int64),
        np.zeros(_MOST_LEVELS, np.int64),
        aligned((_MOST_LEVELS, LANES), np.float32),
    )


def least_cost(n_features: int) -> float:
    """Of one query, in nominal nanoseconds, if it opens only a few nodes."""
    return 200 + (0.3 * n_features if n_features > MOST_WIDTH else 0)


def is_unsorted(tree: Tree) -> bool:
    return tree.counters[SIZE] - tree.counters[SORTED] >= MOST_UNSORTED


def sort(tree: Tree, points: np.ndarray) -> None:
    """Put in order the smallest aligned block that holds all points added since the last sort."""
    size, before = tree.counters.tolist()
    bits = (size ^ before).bit_length()
    start = size >> bits << bits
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
    cursor.nodes[root + 1], cursor.unvisited[root + 1] = 0, 1
    store(cursor.squares, (root + 1) * LANES, repeat(np.float32(0), LANES))
    cursor.meter[SPENT] += 120 + 0.3 * len(index.basis)


def advance(index: Any, x: np.ndarray, length: float) -> int:
    cursor = index.cursor
    state, nodes, unvisited, point = cursor.state, cursor.nodes, cursor.unvisited, cursor.point
    reach = (scaled(index.frame, length) * (1 + index.eta) + point[LANES]) * _SUM_ROOM
    bar = repeat(np.float32(reach * reach), LANES)
    level, finding, opened, found = state[LEVEL], state[FINDING], 0, -1
    while level <= state[ROOT] + 1:
        squares = load(cursor.squares, level * LANES, LANES)
        near = unvisited[level] & below(squares, bar)
        if not near:
            level += 1
            continue
        lane = least_lane(squares, near) if finding or level != 1 else lowest_bit(near)
        unvisited[level] = near & ~(1 << lane)
        child = nodes[level] * LANES + lane
        if level == 0:
            found, finding = int64(index.who[child]), 1
            charge_candidate(cursor.meter, len(x))
            break
        if level == 1:
            squares = _leaf_squares(index.leaves, child, point)
            opened += 1
            if not below(squares, bar):
                finding = 0
                continue
        else:
            squares = _box_squares(index.boxes, index.starts[level - 2] + child, point)
            opened += 3
        level -= 1
        store(cursor.squares, level * LANES, squares)
        nodes[level], unvisited[level] = child, -1
    state[LEVEL], state[FINDING] = level, finding
    cursor.meter[SPENT] += opened * (4 + 0.5 * index.leaves.shape[1])
    return found
