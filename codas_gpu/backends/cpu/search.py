"""What compiled code may ask of an index, be it a grid or a screen."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from numba.extending import overload

from codas_gpu.backends.cpu import core_screen, grid, screen
from codas_gpu.runtime.jit import OPTIONS


def _either(on_grid: Callable[..., Any], on_screen: Callable[..., Any]) -> Callable[..., Any]:
    """One name for two functions. The type of the first argument chooses, at compile time."""

    @wraps(on_grid)
    def choose(index: Any, *_: Any) -> Callable[..., Any]:
        return on_grid if index.instance_class is grid.Grid else on_screen

    overload(choose, jit_options={"forceinline": True, **OPTIONS}, strict=False)(choose)
    return choose


# nearest(index, lists, micro, samples, row, cutoff, core_only): step 1. The micro-cluster with the
# least D below `cutoff`, ties to the oldest, and that D; or -1. On a grid, cutoff ≤ r·r·ROOM.
nearest = _either(grid.nearest, screen.nearest)

# track(index, micro, i, step): centre `i` has moved by `step`, which is inf if it is new.
track = _either(grid.track, screen.track)

# has_room(index): whether the index can serve one more sample.
has_room = _either(grid.has_room, screen.has_room)

# neighbours(index, micro, i, reach, out): writes at least the core micro-clusters within
# `reach` of centre `i`, as they stand now or stood when they last asked. Returns their number.
neighbours = _either(grid.neighbours, core_screen.neighbours)

# improvise(index, lists, samples): readies `blank_shortlists` for samples that were not screened.
improvise = _either(grid.improvise, screen.improvise)
