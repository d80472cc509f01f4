"""The few directions in which data varies most. A poor answer makes a tree slow, never wrong."""

import numpy as np

from codas_gpu.backends.cpu.index.frame import EPSILON, FARTHEST, LANES, Frame, evenly

ROWS = 64  # half of them give the directions, and the others judge them
LEAST_SHARE = 0.8  # of the variance, which the directions must hold for a tree to be worth a trial
_NEGLIGIBLE = 1e-4  # a share of the variance that is not worth a direction


def leading_directions(frame: Frame, rows: np.ndarray) -> np.ndarray | None:
    """Up to LANES directions as the columns of a matrix of norm ≤ 1, or None if more are needed."""
    A = ((evenly(rows, ROWS) - frame.origin) * frame.scale).clip(-FARTHEST, FARTHEST)
    lengths = np.sqrt(np.vecdot(A, A))
    A /= lengths.clip(max(np.median(lengths), 1e-30))[:, None]  # outliers count as typical
    A = (A - A.mean(axis=0)).astype(np.float32)
    fitted, unseen = A[::2], A[1::2]
    # `eigh` gives the same, but leaves OpenBLAS's threads spinning for 0.1 s, in the way of ours.
    vectors, values, _ = np.linalg.svd(_products(fitted, fitted).astype(np.float64))
    kept = np.flatnonzero(values > _NEGLIGIBLE * values.sum())[:LANES]
    weights = (vectors[:, kept] / np.sqrt(values[kept])).T
    directions = _products(weights, np.ascontiguousarray(fitted.T, np.float64))
    held = np.square(_products(unseen, directions.astype(np.float32))).sum()
    if not (len(kept) and held >= LEAST_SHARE * np.square(unseen).sum()):
        return None
    # ‖P‖² is at most the largest absolute row sum of PᵀP (Gershgorin). Rounding P to float32 then
    # adds at most ε·sqrt(LANES) to its norm.
    norm = np.abs(_products(directions, directions)).sum(axis=1).max() ** 0.5
    return (directions / (norm * (1 + 2 * EPSILON * LANES**0.5))).T.astype(np.float32)


def _products(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """a·bᵀ by single dot products. A matrix product would leave BLAS's threads spinning."""
    return np.vecdot(a[:, None], b)
