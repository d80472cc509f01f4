"""Rows in float32: moved to an origin amid the data, scaled to about 1, and clamped.

Write u for (x − origin)·scale, clamped to ±FARTHEST in each feature. Clamping, and leaving out the
later features, can only shorten a distance, so |u − u'| ≤ scale·|x − x'|. `centre` computes u to
within 2ε|u|, where ε = 2^-24, and no sum of its squares can overflow.

The scale is a power of two. Where it and the origin are of moderate size, and the origin is a
float32, a float32 row needs no float64: only the subtraction rounds, and that cannot overflow.
"""

from math import frexp
from typing import Any, NamedTuple

import numpy as np

from codas_gpu.backends.cpu.micro import ROOM
from codas_gpu.runtime.arrays import aligned
from codas_gpu.runtime.jit import inline
from codas_gpu.runtime.simd import load, load_rest, maximum, minimum, narrow, repeat, store, widen

LANES = 16
EPSILON = 2.0**-24
FARTHEST = 1e15
LONGEST = 1e18  # exceeds any distance between clamped rows, and has a finite square in float32
_MODERATE = 2.0**60
_NEGLIGIBLE_SHIFT = 2.0**-8  # of the origin, in the frame's units


class Frame(NamedTuple):
    origin: np.ndarray  # if shorter than a row, it is a multiple of LANES long
    scale: float
    narrow_origin: np.ndarray  # the same in float32, or empty if rows must go through float64

    @classmethod
    def around(cls, rows: np.ndarray, length: float) -> "Frame":
        """A frame for data like `rows`, in which distances of about `length` (or inf) matter."""
        some = evenly(rows, 15)
        origin = middle(some)
        extents = np.sort(np.abs(some - origin).max(axis=1))
        typical = extents[len(extents) // 2] or extents[-1]
        unit = max(typical, length if length < np.inf else 0.0) or 1.0
        scale = 2.0 ** -frexp(max(unit, 1e-100))[1]
        rounded = aligned(origin.shape, np.float32)
        rounded[:] = origin.clip(-_MODERATE, _MODERATE)
        shift = np.abs(origin - rounded).max() * scale
        if shift < _NEGLIGIBLE_SHIFT and 1 / _MODERATE < scale < _MODERATE:
            return cls(rounded.astype(np.float64), scale, rounded)
        return cls(origin, scale, rounded[:0])

    def leading(self, depth: int) -> "Frame":
        """The same frame, reading only the first `depth` features."""
        return Frame(self.origin[:depth], self.scale, self.narrow_origin[:depth])


def rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the rows, evenly spaced."""
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def middle(rows: np.ndarray) -> np.ndarray:
    """A point amid the rows, whatever outliers they hold."""
    some = evenly(rows, 15)
    return np.sort(some, axis=0)[len(some) // 2].astype(np.float64)


@inline
def scaled(frame: Frame, length: float) -> float:
    """A length in the frame's units, with room for the rounding of D."""
    return min(length * frame.scale * ROOM, LONGEST)


@inline
def centre(frame: Frame, x: np.ndarray, u: np.ndarray) -> None:
    """Write u, filled up with zeros to a multiple of LANES."""
    origin, scale = frame.origin, repeat(frame.scale, LANES)
    whole = len(origin) & -LANES
    if x.itemsize == 4 and len(frame.narrow_origin):
        for at in range(0, whole, LANES):
            moved = narrow(load(x, at, LANES)) - load(frame.narrow_origin, at, LANES)
            store(u, at, _clamped(moved * narrow(scale)))
    else:
        for at in range(0, whole, LANES):
            wide = widen(load(x, at, LANES)) - load(origin, at, LANES)
            store(u, at, _clamped(narrow(wide * scale)))
    if whole < len(origin):
        wide = widen(load_rest(x, whole, LANES)) - load_rest(origin, whole, LANES)
        store(u, whole, _clamped(narrow(wide * scale)))


@inline
def _clamped(values: Any) -> Any:
    low, high = repeat(np.float32(-FARTHEST), LANES), repeat(np.float32(FARTHEST), LANES)
    return minimum(maximum(values, low), high)
