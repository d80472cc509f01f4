"""What compiled code may ask of an index, whichever kind it is.

A search is `look` and then `advance` until that gives -1. It gives out every point that may be
within the length, in no fixed order and perhaps more than once. The length may shrink meanwhile.
"""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from numba import int64
from numba.extending import overload

from codas_gpu.backends.cpu.index import core_screen, grid, screen, tree
from codas_gpu.backends.cpu.micro import Micro, fetch
from codas_gpu.core.distance import wide_distance
from codas_gpu.runtime.jit import LINKED, inline

_KINDS = {
    grid.Grid: grid,
    tree.Tree: tree,
    screen.Screen: screen,
    core_screen.CoreScreen: core_screen,
}


def _by_kind(default: Callable[..., Any]) -> Callable[..., Any]:
    """Compile to the function of the same name in the index's own module, if it has one."""

    @wraps(default)
    def choose(index: Any, *_: Any) -> Callable[..., Any]:
        return getattr(_KINDS[index.instance_class], default.__name__, default)

    overload(choose, jit_options={"forceinline": True, **LINKED}, strict=False)(choose)
    return choose


@_by_kind
def look(index: Any, rows: np.ndarray, row: int, length: float) -> None:
    """Start a search around `rows[row]`. A screen needs the rows in order, at one length."""
    raise NotImplementedError


@_by_kind
def advance(index: Any, x: np.ndarray, length: float) -> int:
    """The next point that may be within `length` of the query `x`, or -1."""
    raise NotImplementedError


@_by_kind
def at_most(index: Any) -> float:
    """A length that the point last given out is sure to be within, or inf."""
    return np.inf


@_by_kind
def track(index: Any, micro: Micro, i: int, step: float) -> None:
    """Centre `i` has moved by `step`, which is inf if it is new."""
    raise NotImplementedError


@_by_kind
def has_room(index: Any) -> bool:
    """Whether the index can serve one more sample before it needs maintenance."""
    raise NotImplementedError


@_by_kind
def scanned(index: Any, micro: Micro, i: int, slack: float) -> None:
    """Core centre `i` has scanned for joins, and may now travel `slack`."""


@_by_kind
def founded_by(index: Any, samples: np.ndarray, sample: int, length: float) -> None:
    """After `look`: the query equals `samples[sample]`. A batch's `length` must not change."""


@_by_kind
def unknown_slack(index: Any, margin: float) -> float:
    """What a scan must add to its length for the other centres' slack of at most `margin`."""
    return margin


@_by_kind
def nearest(
    index: Any, micro: Micro, samples: np.ndarray, row: int, cutoff: float, core_only: bool
) -> tuple[int, float]:
    """Step 1: the micro-cluster with the least D below `cutoff`, and that D; or -1."""
    x, best, least, length = samples[row], int64(-1), cutoff, np.sqrt(cutoff)
    look(index, samples, row, length)
    waiting = int64(-1)  # a centre that is on its way from memory, while the search goes on
    while True:
        j = advance(index, x, length)
        if waiting >= 0:
            best, least = _nearer(micro, x, waiting, best, least)
            waiting = -1
        if j < 0:
            return best, least
        if j != best and (not core_only or micro.parents[j] >= 0):
            bound = at_most(index)
            if bound < np.inf:
                fetch(micro, j)
                waiting, length = j, min(length, bound)
            else:
                best, least = _nearer(micro, x, j, best, least)
                length = min(length, np.sqrt(least))


@inline
def _nearer(micro: Micro, x: np.ndarray, j: int, best: int, least: float) -> tuple[int, float]:
    D = wide_distance(x, micro.centres[j])
    if least > D or (least == D and j < best):  # ties go to the oldest
        return j, D
    return best, least
