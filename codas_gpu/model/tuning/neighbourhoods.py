"""The different rows of a sample, each with its nearest neighbours: all that a survey reads."""

from collections.abc import Callable
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from codas_gpu.backends.contract import Neighbours
from codas_gpu.core.distance import distance
from codas_gpu.model.tuning.sampling import GOLDEN, hashes, mixed
from codas_gpu.runtime.jit import frozen, kernel

Search = Callable[[np.ndarray, np.ndarray, int, float], Neighbours]

NOISE = -1  # the group of a point that belongs to none
NEIGHBOURS = 12  # of each point, in a sample of 144 points or more
_SHORTEST = 1e-150  # a length whose square underflows counts as this
# A point with _CLOSE_BY neighbours or more stands apart if the next is _JUMP times as far. Its
# edges from there on have no weight.
_CLOSE_BY, _JUMP = 3, 4
_PROBE_PAIRS = 1024
_THINNING = 10  # the greatest step


class Neighbourhoods(NamedTuple):
    """A *point* is a row with all its copies. An *edge* leads from a point to a neighbour."""

    points: np.ndarray  # (n, d)
    copies: np.ndarray  # (n,)
    who: np.ndarray  # (n, k): the neighbours, nearest first
    lengths: np.ndarray  # (n, k)
    weights: np.ndarray  # (n, k): 1 for the nearest, falling with the length to 0 at the (k + 1)th

    @classmethod
    def of(cls, points: np.ndarray, copies: np.ndarray, search: Search) -> "Neighbourhoods":
        """Needs at least three points."""
        k = min(NEIGHBOURS, max(3, isqrt(len(points))), len(points) - 2)
        who, lengths = nearest_others(points, k + 1, search)
        horizons = lengths[:, k:] * (1 + 2.0**-20)  # so that equal lengths have equal weights
        weights = (horizons - lengths[:, :k]) / (horizons - lengths[:, :1])
        jumps = lengths[:, _CLOSE_BY:k] > _JUMP * lengths[:, _CLOSE_BY - 1 : k - 1]
        weights[:, _CLOSE_BY:][np.logical_or.accumulate(jumps, axis=1)] = 0
        return cls(points, copies, who[:, :k].astype(np.int64, order="C"), lengths[:, :k], weights)

    def thinned(self, fewest: int, search: Search) -> tuple["Neighbourhoods", int]:
        """The wider neighbourhoods among every `step`th point, `fewest` or more; and the step."""
        step = min(len(self.points) // fewest, _THINNING)
        if step < 2:
            return self, 1
        points = frozen(np.ascontiguousarray(self.points[::step]))
        return Neighbourhoods.of(points, self.copies[::step], search), step

    def dimension(self, ranks: int = NEIGHBOURS) -> float:
        """The intrinsic dimension, from how the lengths grow over the first `ranks` neighbours.

        For ranks i < k, (lengthᵢ / lengthₖ)^dimension is distributed as Beta(i, k − i), whose
        median is about (i − ⅓) / (k − ⅔).
        """
        k, n_features = min(ranks, self.who.shape[1]), self.points.shape[1]
        i = max(1, k // 4)
        growth = ln(float(np.median(self.lengths[:, k - 1] / self.lengths[:, i - 1])))
        if growth <= 0:
            return float(n_features)
        return float(np.clip(ln((k - 2 / 3) / (i - 1 / 3)) / growth, 1, n_features))

    def without_loners(self, groups: np.ndarray) -> np.ndarray:
        """The groups, with NOISE for those of a single row."""
        return np.where(np.bincount(groups, self.copies)[groups] > 1, groups, NOISE)

    def masses(self) -> np.ndarray:
        """The copies relative to the usual number, so that repeating every row changes nothing."""
        return self.copies / np.median(self.copies)


def distinct(rows: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The different rows, shuffled by the hashes of their positions, and the copies of each."""
    _, first, which = np.unique(row_hashes(rows), return_index=True, return_inverse=True)
    copies = np.bincount(which, weights).astype(np.int64)
    order = np.argsort(hashes(first + 2**62))  # the offset sets these apart from the sampling's
    return frozen(rows[first[order]]), copies[order]


def row_hashes(rows: np.ndarray) -> np.ndarray:
    """64 bits for each float64 row, which equal rows share."""
    keys = np.empty(len(rows), np.uint64)
    _hash_rows(frozen(np.ascontiguousarray(rows).view(np.uint64)), keys)
    return keys


@kernel
def _hash_rows(bits: np.ndarray, keys: np.ndarray) -> None:
    """Each value is hashed with its column, and the results are added, so that it vectorises."""
    for row in range(len(bits)):
        key = np.uint64(0)
        for column in range(bits.shape[1]):
            value = bits[row, column]
            value = value if value << np.uint64(1) else np.uint64(0)  # −0 is 0
            key += mixed(value + np.uint64(column) * GOLDEN)
        keys[row] = key


def nearest_others(points: np.ndarray, k: int, search: Search) -> tuple[np.ndarray, np.ndarray]:
    """Each point's `k` nearest other points, and their distances."""
    who, squares = search(points, points, k + 1, np.inf)
    return who[:, 1:], np.sqrt(squares[:, 1:]).clip(_SHORTEST)


def unrelated_distance(points: np.ndarray, groups: np.ndarray) -> float:
    """The median distance between points that share no group; inf if too few pairs do not."""
    pairs = (hashes(np.arange(2 * _PROBE_PAIRS)) % np.uint64(len(points))).astype(np.int64)
    a, b = pairs.reshape(2, -1)
    unrelated = (a != b) & ((groups[a] != groups[b]) | (groups[a] == NOISE))
    if np.count_nonzero(unrelated) < _PROBE_PAIRS // 32:
        return np.inf
    squares = np.empty(np.count_nonzero(unrelated))
    _pair_squares(points, a[unrelated], b[unrelated], squares)
    return float(np.sqrt(np.median(squares)))


@kernel
def _pair_squares(points: np.ndarray, a: np.ndarray, b: np.ndarray, squares: np.ndarray) -> None:
    for at in range(len(squares)):
        squares[at] = distance(points[a[at]], points[b[at]])


def quantile(values: np.ndarray, share: float) -> float:
    """The value that about this share of them lie below. It is one of them, so nothing rounds."""
    at = int(share * (len(values) - 1))
    return float(np.partition(values, at)[at])


def ln(x: Any) -> Any:
    """The natural logarithm, to 4 digits, by operations that round alike on every machine.

    With s the 256th root of x, s − 1/s is 2·sinh(ln x / 256), or nearly ln x / 128.
    """
    for _ in range(8):
        x = np.sqrt(x)
    return (x - 1 / x) * 128
