"""Exact nearest neighbours. A float32 product rules points out, and the exact D ranks the rest."""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.distance import distance
from codas_gpu.runtime.jit import frozen, kernel
from codas_gpu.runtime.threads import over_rows

_BLOCK_VALUES = 2**21


class Neighbours(NamedTuple):
    """For each query, nearest first, with ties to the earlier point."""

    who: np.ndarray  # -1 where there are too few
    squares: np.ndarray  # D


class Queries:
    """Rows whose neighbours are wanted, among one set of points or several in turn."""

    def __init__(self, rows: np.ndarray) -> None:
        self._rows = frozen(np.ascontiguousarray(rows, np.float64))
        some = self._rows[:: 1 + len(rows) // 64]
        self._origin = np.median(some, axis=0)
        self._unit = max(float(np.median(np.abs(some - self._origin).max(axis=1))), 1e-100)
        self._shifted, self._masses = self._rounded(self._rows)

    def nearest(self, points: np.ndarray, count: int, cutoff: float = np.inf) -> Neighbours:
        """The `count` nearest points with D below `cutoff`. They are best given in random order."""
        points = frozen(np.ascontiguousarray(points, np.float64))
        shifted, masses = self._rounded(points)
        shape = len(self._rows), count
        found = Neighbours(np.full(shape, -1), np.full(shape, cutoff))
        step = max(64, _BLOCK_VALUES // max(1, len(points)))
        for start in range(0, len(self._rows), step):
            block = slice(start, start + step)
            with np.errstate(all="ignore"):
                products = self._shifted[block] @ shifted.T
            arrays = products, self._rows[block], self._masses[block], *(a[block] for a in found)

            def rank(first: int, last: int, arrays: tuple[np.ndarray, ...] = arrays) -> None:
                _rank(points, masses, self._unit**-2, *(a[first:last] for a in arrays))

            over_rows(rank, len(products), 64)
        return found

    def _rounded(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows in float32, and masses such that D/unit² ≥ mass + mass − 2·product.

        Rounding the rows, their squares and their product errs by less than (d + 8)·2⁻²³ of the
        two squared lengths, in any order of summation. The last term covers underflow. A row
        that might overflow gets NaN, which rules nothing out.
        """
        with np.errstate(all="ignore"):
            shifted = ((rows - self._origin) / self._unit).astype(np.float32)
            squares = np.einsum("ij,ij->i", shifted, shifted)
            masses = squares * np.float32(1 - (rows.shape[1] + 16) * 2.0**-22) - np.float32(1e-30)
        return shifted, np.where(squares < 1e30, masses, np.nan)


@kernel
def _rank(
    points: np.ndarray,
    point_masses: np.ndarray,
    scale: float,
    products: np.ndarray,
    rows: np.ndarray,
    masses: np.ndarray,
    who: np.ndarray,
    squares: np.ndarray,
) -> None:
    last = who.shape[1] - 1
    for i in range(len(rows)):
        bar = squares[i, last] * scale - masses[i]
        for j in range(len(points)):
            if point_masses[j] - np.float32(2) * products[i, j] > bar:
                continue
            D = distance(rows[i], points[j])
            if squares[i, last] > D:
                at = last
                while at and squares[i, at - 1] > D:
                    who[i, at], squares[i, at] = who[i, at - 1], squares[i, at - 1]
                    at -= 1
                who[i, at], squares[i, at] = j, D
                bar = squares[i, last] * scale - masses[i]
