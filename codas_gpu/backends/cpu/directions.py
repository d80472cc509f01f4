"""Where the data lies, and its leading principal directions.

All of this is rough and left to BLAS. A poor answer makes the screen slow, never wrong.
"""

from typing import NamedTuple

import numpy as np

ROWS = 512


class Frame(NamedTuple):
    origin: np.ndarray
    scale: float
    directions: np.ndarray  # (d, width), leading first; about orthonormal, or zero


def most_width(d: int, size: int) -> int:
    """Beyond this, projecting costs more than it can save on `size` centres."""
    return min(d * 3 // 16 * 4, max(96, d // 128 * 16), ROWS, size // 32 * 16)


def evenly(rows: np.ndarray, most: int) -> np.ndarray:
    """At most `most` of the rows, evenly spaced."""
    return rows if len(rows) <= most else rows[np.arange(most) * len(rows) // most]


def middle(rows: np.ndarray) -> np.ndarray:
    """A point amid the rows, whatever outliers they hold."""
    some = evenly(rows, 31)
    return np.sort(some, axis=0)[len(some) // 2].astype(np.float64)


def placed(rows: np.ndarray, origin: np.ndarray, scale: float) -> np.ndarray:
    """(rows − origin)·scale in float32, held back from overflow."""
    out = np.empty(rows.shape, np.float32)
    for start in range(0, len(rows), 32):  # few enough that the temporaries stay in cache
        block = (rows[start : start + 32] - origin) * scale
        np.clip(block, -1e15, 1e15, out=out[start : start + 32], casting="same_kind")
    return out


def fit_frame(rows: np.ndarray, radius: float, width: int) -> Frame:
    origin = middle(rows)
    lengths = np.sort(np.linalg.norm(evenly(rows, 32) - origin, axis=1))
    typical = max(float(lengths[len(lengths) * 3 // 4]), radius)
    # The radius is 1, unless that would put typical rows near float32's overflow.
    scale = 1 / max(radius, typical * 1e-9)
    directions = np.zeros((rows.shape[1], width))
    if width:
        A = placed(rows, origin, 1 / typical)
        A /= np.sqrt(np.einsum("ij,ij->i", A, A).clip(1))[:, None]  # outliers count as typical
        A -= A.mean(axis=0)
        found = evenly(A, width).T
        for _ in range(2):  # subspace iteration
            found = _orthonormal(A.T @ (A @ found.astype(np.float32)))
        directions[:, : found.shape[1]] = found
    return Frame(origin, scale, directions)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """The left singular vectors that stand above rounding, leading first."""
    columns = columns.astype(np.float64)
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = np.flatnonzero(values > 1e-13 * values.max(initial=0))[::-1]
    return columns @ (vectors[:, kept] / np.sqrt(values[kept]))
