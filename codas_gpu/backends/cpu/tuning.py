"""Chooses the screens' widths and margin from measured survivors, and says when to choose again.

Too narrow a projection leaves many exact distances, and too wide a one costs more than it saves.
Costs are rough nanoseconds; only their ratios matter, and only to speed.
"""

from math import log1p
from typing import NamedTuple

import numpy as np

from codas_gpu.backends.cpu import directions, shortlist
from codas_gpu.backends.cpu.directions import Frame, evenly, fit_frame, placed
from codas_gpu.backends.cpu.projection import PANEL, Projection, make_projection, rounded_up
from codas_gpu.runtime.threads import serial_blas

WIDTHS = (4, 8, 12, 16, 24, 32, 48, 64, 80, 96, 128, 192, 256, 384, 512)
DEPTHS = (16, 32, 64, 128, 256)
MARGINS = (1 / 4, 1 / 16, 1 / 64, 1 / 512)  # in radii
PROBES = 32
_CENTRES = 512

TILED = 0.025  # one multiply-add in a tile
SWEPT = 0.08  # one in a single row, which waits for memory
LISTED = 10.0  # one entry on a shortlist


class Shape(NamedTuple):
    """A projection reads `depth` leading features. At a `width` as great, it only centres them."""

    depth: int
    width: int

    @classmethod
    def of(cls, projection: Projection) -> "Shape":
        return cls(len(projection.origin), projection.width)

    def cost(self, size: int, rate: float = TILED) -> float:
        """Of one row's bounds to `size` centres."""
        projecting = self.depth * rounded_up(self.width, PANEL) if self.width < self.depth else 0
        return 0.2 * self.depth + rate * (projecting + rounded_up(size, PANEL) * (self.width + 2))


class Plan(NamedTuple):
    projection: Projection
    margin: float
    core_projection: Projection
    expected: float  # the cost of a sample's survivors


def exact_cost(d: int) -> float:
    return 20 + 0.25 * d


def planning_cost(d: int, size: int) -> float:
    width = directions.most_width(d, size)
    return 1e6 + 6 * d * directions.ROWS + 30 * d * width + 250 * width**2 + 2 * d * size


def first_plan(rows: np.ndarray, radius: float) -> Plan:
    """Full width, which needs no fitting and is cheap while the centres are few."""
    projection = make_projection(directions.middle(rows), 1 / radius, None)
    return Plan(projection, radius * MARGINS[2], projection, 0.0)


@serial_blas()
def make_plan(
    centres: np.ndarray,
    samples: np.ndarray,
    nearest: np.ndarray,
    radius: float,
    cutoff: float,
    step: float,
    reach: float,
) -> Plan:
    """The cheapest plan for samples like these.

    `nearest` is the distance that the search ends with, for the first few samples, and `cutoff`
    the one that it starts with. A sample moves a centre by about `step`. Scans look out to `reach`.
    """
    size, d = centres.shape
    others = evenly(samples[len(nearest) :], directions.ROWS // 2)
    rows = np.concatenate([evenly(centres, directions.ROWS - len(others)), others])
    frame = fit_frame(rows, radius, directions.most_width(d, size))
    some = np.random.default_rng(size).permutation(size)[:_CENTRES]
    probes = np.concatenate([samples[: len(nearest)], centres[some[:PROBES]]])
    bounds = _bounds(frame, probes, centres[some])
    share = size / len(some)

    def expected(bound: np.ndarray, lengths: np.ndarray | float) -> float:
        """How many of all the centres a sample's bounds leave within `lengths`."""
        return share * np.count_nonzero(bound < _squared(frame, lengths)) / len(bound)

    options = []
    last = min(int(shortlist.LENGTH / 2 / share), len(some) - 1)  # that a list is sure to keep
    for shape, bound in bounds.items():
        bound = bound[: len(nearest)]
        floors = np.partition(bound, last)[:, last] if size > shortlist.LENGTH else np.inf
        for margin in MARGINS if step else (0.0,):
            margin *= radius
            exact = expected(bound, nearest[:, None] + margin / 2)
            unsure = np.count_nonzero(floors < _squared(frame, nearest + margin)) / len(nearest)
            survivors = exact * exact_cost(d) + unsure * shape.cost(size, SWEPT)
            listed = shortlist.LENGTH * log1p(expected(bound, cutoff + margin) / shortlist.LENGTH)
            anchoring = min(1, step / margin) * shape.cost(128, SWEPT) if step else 0
            cost = shape.cost(size) + LISTED * listed + survivors + 2 * anchoring
            options.append((cost, shape, margin, survivors))
    _, shape, margin, survivors = min(options)
    of_centres = {shape: bound[len(nearest) :] for shape, bound in bounds.items()}
    return Plan(
        _projection(frame, shape), margin, _for_scans(frame, of_centres, size, reach), survivors
    )


@serial_blas()
def scan_projection(centres: np.ndarray, radius: float, reach: float) -> Projection:
    """The cheapest projection in which each centre looks for all others within `reach`."""
    size, d = centres.shape
    if size * Shape(d, d).cost(size // 2, SWEPT) < 2 * planning_cost(d, size):
        return first_plan(centres, radius).projection
    frame = fit_frame(evenly(centres, directions.ROWS), radius, directions.most_width(d, size))
    some = centres[np.random.default_rng(size).permutation(size)[:_CENTRES]]
    return _for_scans(frame, _bounds(frame, some[:PROBES], some), size, reach)


def _for_scans(
    frame: Frame, bounds: dict[Shape, np.ndarray], size: int, reach: float
) -> Projection:
    d = len(frame.origin)

    def cost(shape: Shape) -> float:
        share = np.count_nonzero(bounds[shape] < _squared(frame, reach)) / bounds[shape].size
        return shape.cost(size, SWEPT) + size * share * exact_cost(d)

    return _projection(frame, min(bounds, key=cost))


def _bounds(frame: Frame, probes: np.ndarray, centres: np.ndarray) -> dict[Shape, np.ndarray]:
    """Roughly, the screen's squared bounds from probes to centres, in each shape."""
    d, most = frame.directions.shape
    u, v = placed(probes, frame.origin, frame.scale), placed(centres, frame.origin, frame.scale)
    directions = frame.directions.astype(np.float32)
    p, q = u @ directions, v @ directions

    def squared_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        squares = (-2 * a) @ b.T
        squares += np.einsum("ij,ij->i", a, a)[:, None]
        squares += np.einsum("ij,ij->i", b, b)
        return squares

    bounds = {Shape(d, w): squared_distances(p[:, :w], q[:, :w]) for w in WIDTHS if w <= most}
    depths = [*(depth for depth in DEPTHS if 2 * depth <= d), d]
    return bounds | {Shape(w, w): squared_distances(u[:, :w], v[:, :w]) for w in depths}


def _squared(frame: Frame, lengths: np.ndarray | float) -> np.ndarray:
    return np.square(np.minimum(lengths * frame.scale, 1e18), dtype=np.float32)


def _projection(frame: Frame, shape: Shape) -> Projection:
    directions = frame.directions[:, : shape.width] if shape.width < shape.depth else None
    return make_projection(frame.origin[: shape.depth], frame.scale, directions)


class Budget:
    """A plan is due once the work since the last dwarfs its cost, or waste has matched it.

    Some waste no plan can cure, so each plan that waste calls for doubles what is tolerated.
    """

    def __init__(self, patience: float, tolerance: float = 1) -> None:
        self._patience, self._tolerance, self._spent, self._wasted = patience, tolerance, 0.0, 0.0

    def charge(self, screening: float, survivors: float, expected: float) -> None:
        self._spent += screening + survivors
        self._wasted = max(0, self._wasted + survivors - 2 * expected - screening)

    def due(self, cost: float) -> bool:
        return self._spent > self._patience * cost or self._wasted > self._tolerance * cost

    def renewed(self) -> "Budget":
        wasteful = 2 * self._wasted > self._spent
        return Budget(min(5 * self._patience, 100), 2 * self._tolerance if wasteful else 1)
