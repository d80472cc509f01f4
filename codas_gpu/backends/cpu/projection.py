"""Float32 lower bounds on distances, in a projection onto a few directions.

A row x becomes u = (x − origin)·scale, and then its *point* p ≈ Pu, where ‖P‖ ≤ 1, with a *mass*
m ≈ |p|² − κ|u|². For two rows at distance δ, with ε = 2^-24, d features and width w,

    m + m' − 2p·p', as computed, is below `limit(δ)` = (1 + θ)·(scale·δ)²·ROOM + TINY.

1. Converting u and summing d products err by at most (d + 2)ε|u| in each of w coordinates, so
   |p − Pu| ≤ η|u| with η = 1.01(d + 2)ε·sqrt(w). Without a projection η = 2ε.
2. So |p − p'| ≤ scale·δ + η(|u| + |u'|), and since 2ab ≤ θa² + b²/θ,
   |p − p'|² ≤ (1 + θ)(scale·δ)² + 2(1 + 1/θ)η²(|u|² + |u'|²).
3. Summing |p|², the product and the masses, in any order, and rounding the value that they are
   compared with, err by less than 5(w + 4)ε(|u|² + |u'|²).

κ is the sum of those two factors, plus 2% for the error in |u|² itself. TINY covers underflow. A
row that could overflow has mass −inf, so that nothing about it is ever ruled out.

Points are stored in *panels* of 16, a coordinate to a vector, after one vector of their masses.
"""

from math import prod
from typing import Any, NamedTuple

import numpy as np
from numba import int64

from codas_gpu.backends.cpu.micro import ROOM
from codas_gpu.runtime.jit import inline, kernel, routine
from codas_gpu.runtime.simd import (
    broadcast,
    load,
    load_rest,
    multiply_add,
    narrow,
    repeat,
    store,
    tree_sum,
    widen,
)

PANEL = 16
TILE = 6  # rows against a panel at once: 12 of AVX2's 16 registers hold the sums
TINY = 1e-20
_WILD = 1e30
_EPSILON = 2.0**-24


class Projection(NamedTuple):
    origin: np.ndarray
    scale: float
    basis: np.ndarray  # the directions, as panels with masses of 0; none at full width
    width: int  # a multiple of 4
    stride: int  # the length of a stored point, a multiple of PANEL
    kappa: float
    gain: float  # (1 + θ)·scale²·ROOM


def rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def aligned(*shape: int) -> np.ndarray:
    """Unset float32 memory whose vectors do not straddle cache lines."""
    raw = np.empty(prod(shape) + PANEL, np.float32)
    start = -raw.ctypes.data % 64 // 4
    return raw[start : start + len(raw) - PANEL].reshape(shape)


def make_projection(origin: np.ndarray, scale: float, directions: np.ndarray | None) -> Projection:
    """A projection onto the columns of `directions`, or at full width with `None`.

    With a short `origin`, a multiple of PANEL long, only that many leading features are read. The
    distance among those is no greater than the whole.
    """
    d = len(origin)
    if directions is None:
        width, eta, theta, basis = (
            rounded_up(d, 4),
            2 * _EPSILON,
            2.0**-16,
            aligned(0, d + 1, PANEL),
        )
    else:
        width = directions.shape[1]
        eta, theta = 1.01 * (d + 2) * _EPSILON * width**0.5, 2.0**-6
        # ‖P‖² is at most the largest absolute row sum of PᵀP (Gershgorin). Rounding P to float32
        # then adds at most ε·sqrt(w) to its norm.
        norm = np.abs(directions.T @ directions).sum(axis=1).max() ** 0.5
        padded = np.zeros((d + 1, rounded_up(width, PANEL)), np.float32)
        padded[1:, :width] = directions / (max(norm, 1) * (1 + 2 * _EPSILON * width**0.5))
        basis = aligned(padded.shape[1] // PANEL, d + 1, PANEL)
        basis[:] = padded.reshape(d + 1, -1, PANEL).swapaxes(0, 1)
    kappa = 1.02 * (2 * (1 + 1 / theta) * eta**2 + 5 * (width + 4) * _EPSILON)
    gain = (1 + theta) * scale**2 * ROOM
    return Projection(origin, scale, basis, width, rounded_up(width, PANEL), kappa, gain)


def empty_panels(projection: Projection, capacity: int) -> np.ndarray:
    return aligned(rounded_up(capacity, PANEL) // PANEL, projection.width + 1, PANEL)


def panels_of(projection: Projection, centres: np.ndarray, capacity: int) -> np.ndarray:
    panels = empty_panels(projection, capacity)
    if len(centres):
        _anchor_all(projection, centres, workspace(projection), panels)
    return panels


def workspace(projection: Projection) -> np.ndarray:
    """Room for a tile of rows on their way to points, and for one point."""
    return np.zeros((TILE + 1, rounded_up(len(projection.origin), PANEL)), np.float32)


@inline
def limit(projection: Projection, length: float) -> float:
    """Rows whose bound is not below this are farther apart than `length`."""
    return projection.gain * (length * length) + TINY


@inline
def tile_products(rows: np.ndarray, row: int, panels: np.ndarray, panel: int) -> tuple[Any, ...]:
    """A panel's masses plus its products with each of TILE rows."""
    depth, stride = panels.shape[1] - 1, rows.shape[1]
    at, first = panel * (depth + 1) * PANEL, row * stride
    a = b = c = d = e = f = load(panels, at, PANEL)
    for j in range(first, first + depth):
        at += PANEL
        column = load(panels, at, PANEL)
        a = multiply_add(broadcast(rows, j, PANEL), column, a)
        b = multiply_add(broadcast(rows, j + stride, PANEL), column, b)
        c = multiply_add(broadcast(rows, j + 2 * stride, PANEL), column, c)
        d = multiply_add(broadcast(rows, j + 3 * stride, PANEL), column, d)
        e = multiply_add(broadcast(rows, j + 4 * stride, PANEL), column, e)
        f = multiply_add(broadcast(rows, j + 5 * stride, PANEL), column, f)
    return a, b, c, d, e, f


@inline
def store_tile(out: np.ndarray, at: int, stride: int, tile: tuple[Any, ...]) -> None:
    store(out, at, tile[0])
    store(out, at + stride, tile[1])
    store(out, at + 2 * stride, tile[2])
    store(out, at + 3 * stride, tile[3])
    store(out, at + 4 * stride, tile[4])
    store(out, at + 5 * stride, tile[5])


@inline
def row_products(row: np.ndarray, panels: np.ndarray, panel: int) -> Any:
    """A panel's masses plus its products with one row, in four sums to hide their latency."""
    depth = panels.shape[1] - 1
    at = panel * (depth + 1) * PANEL
    a = load(panels, at, PANEL)
    b = c = d = repeat(np.float32(0), PANEL)
    for j in range(0, depth & -4, 4):
        a = multiply_add(broadcast(row, j, PANEL), load(panels, at + PANEL, PANEL), a)
        b = multiply_add(broadcast(row, j + 1, PANEL), load(panels, at + 2 * PANEL, PANEL), b)
        c = multiply_add(broadcast(row, j + 2, PANEL), load(panels, at + 3 * PANEL, PANEL), c)
        d = multiply_add(broadcast(row, j + 3, PANEL), load(panels, at + 4 * PANEL, PANEL), d)
        at += 4 * PANEL
    for j in range(depth & -4, depth):
        at += PANEL
        a = multiply_add(broadcast(row, j, PANEL), load(panels, at, PANEL), a)
    return (a + b) + (c + d)


@inline
def _squared_length(row: np.ndarray) -> float:
    squares = repeat(np.float32(0), PANEL)
    for at in range(0, len(row), PANEL):
        squares = multiply_add(load(row, at, PANEL), load(row, at, PANEL), squares)
    return np.float64(tree_sum(squares))


@routine
def _mass(kappa: float, u: np.ndarray, point: np.ndarray) -> float:
    unprojected = _squared_length(u)
    if unprojected < _WILD:
        return _squared_length(point) - kappa * unprojected
    for at in range(len(point)):
        point[at] = 0
    return -np.inf


@inline
def _centred(projection: Projection, x: np.ndarray, u: np.ndarray) -> None:
    origin, scale = projection.origin, repeat(projection.scale, PANEL)
    whole = len(origin) & -PANEL
    for at in range(0, whole, PANEL):
        store(u, at, narrow((widen(load(x, at, PANEL)) - load(origin, at, PANEL)) * scale))
    if whole < len(origin):  # `u` has room for whole vectors, and the rest of its last one is 0
        rest = widen(load_rest(x, whole, PANEL)) - load_rest(origin, whole, PANEL)
        store(u, whole, narrow(rest * scale))


@routine
def project(
    projection: Projection, rows: np.ndarray, work: np.ndarray, out: np.ndarray, masses: np.ndarray
) -> None:
    """Write the points and masses of the rows. `out` has room for whole tiles."""
    projected = len(projection.basis) > 0
    for first in range(0, len(rows), TILE):
        count = min(TILE, len(rows) - first)
        for row in range(count):
            _centred(projection, rows[first + row], work[row] if projected else out[first + row])
        for panel in range(len(projection.basis)):
            tile = tile_products(work, int64(0), projection.basis, panel)
            store_tile(out, first * projection.stride + panel * PANEL, projection.stride, tile)
        for row in range(count):
            point = out[first + row]
            masses[first + row] = _mass(projection.kappa, work[row] if projected else point, point)


@routine
def anchor(
    projection: Projection, centre: np.ndarray, work: np.ndarray, panels: np.ndarray, slot: int
) -> float:
    """Put a centre's point in a slot of the panels, and in `work[TILE]`. Returns its mass."""
    point = work[TILE, : projection.stride]
    u = work[0] if len(projection.basis) else point
    _centred(projection, centre, u)
    for panel in range(len(projection.basis)):
        store(point, panel * PANEL, row_products(u, projection.basis, panel))
    mass = _mass(projection.kappa, u, point)
    panel = panels[slot // PANEL]
    panel[0, slot % PANEL] = mass
    for at in range(projection.width):
        panel[1 + at, slot % PANEL] = np.float32(-2) * point[at]
    return mass


@routine
def open_slot(panels: np.ndarray, slot: int) -> None:
    """Before the first use of the next slot: a new panel starts with no point in reach."""
    if slot % PANEL == 0:
        panel = panels[slot // PANEL]
        store(panel, 0, repeat(np.float32(np.inf), PANEL))
        for at in range(PANEL, panel.size, PANEL):
            store(panel, at, repeat(np.float32(0), PANEL))


@kernel
def _anchor_all(
    projection: Projection, centres: np.ndarray, work: np.ndarray, panels: np.ndarray
) -> None:
    for i in range(len(centres)):
        open_slot(panels, i)
        anchor(projection, centres[i], work, panels, i)
