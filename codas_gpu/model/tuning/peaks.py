"""Groups the sample by its density peaks, as a target for the trials to reproduce.

A point's *level* is its mean distance to its k nearest neighbours, so the density is about
level^−dimension. Points join along their neighbour edges from the lowest level up, and two sets
stay apart if the valley between them is too deep to be chance. No one k and no one bar suit all
data, so several groupings are made, and each has a vote.
"""

from decimal import Context, Decimal
from math import e, isqrt, sqrt
from typing import NamedTuple

import numpy as np

from codas_gpu.backends.cpu.neighbours import Queries
from codas_gpu.core.disjoint_set import root, unite
from codas_gpu.model.tuning.sampling import hashes
from codas_gpu.runtime.jit import kernel

_NEIGHBOURS = 32
_FEW = 8
# For each k there is a lenient and a strict vote. The first number scales the bar for a valley.
# The second says how many times sparser than the middle of its group a point of noise is.
_VOTES = ((0.87, 32), (1.13, 12))
_DECIMAL = Context(prec=20)


class Landscape(NamedTuple):
    groupings: np.ndarray  # (votes, rows): each row's group, or -1 for noise
    dimension: float  # the intrinsic one
    near: float  # the usual distance to the nearest different row,
    middle: float  # to the eighth,
    far: float  # and to the last of the widest neighbourhood


def survey(sample: np.ndarray, whole: bool) -> Landscape:
    """The landscape of a sample with at least two different rows.

    The head of a stream is read with smaller neighbourhoods: its faint valleys will grow clear.
    """
    points, copies, inverse = _distinct(sample)
    n = len(points)
    most = min(_NEIGHBOURS, n - 1, max(2, isqrt(n) if whole else isqrt(n) // 2))
    who, lengths = _neighbours(points, points, most)
    near, middle, far = np.median(lengths[:, [0, min(_FEW, most) - 1, -1]], axis=0).tolist()
    if n < _NEIGHBOURS and len(sample) >= 4 * n:  # a few values, over and over: each is a group
        return Landscape(inverse[None], 1.0, float(lengths.min()), middle, far)

    varying = int(np.count_nonzero(points.min(axis=0) < points.max(axis=0)))
    dimension = _dimension(lengths, [1, 2, 3, 4, 6, 8, 12, 16], varying)
    wide = _neighbours(points[:256], points, min(n - 1, 4 * most))[1]
    # In standard errors. Along a thread every chance dip is a cut, so the bar is about 3. Each
    # further dimension of the shapes offers ways round a dip, and lowers it.
    bar = 1.2 + 1.85 * power(3, 1 - _dimension(wide, [most, 2 * most], varying))

    groupings = []
    for k in sorted({max(min(4, most), most // part) for part in (1, 2, 4)}):
        levels, edges, heights = _terrain(who[:, :k], lengths[:, :k], copies, dimension)
        for strictness, contrast in _VOTES:
            depth = power(e, strictness * bar / sqrt(k) / dimension)  # log density errs by 1/√k
            groups = _flooded(edges, heights, levels * depth)
            # In many dimensions densities span orders of magnitude, so ask for a real gap too.
            groupings.append(_with_noise(groups, levels, max(2, power(contrast, 1 / dimension))))

    islands = _islands(who[:, :_FEW], lengths[:, :_FEW])
    if islands is not None:  # they get a third of the votes, and refute "all is one group"
        groupings = [groups for groups in groupings if groups.max() > 0]
        groupings += [islands] * max(1, len(groupings) // 2)
    return Landscape(np.array(groupings)[:, inverse], dimension, near, middle, far)


def _distinct(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The different rows in random order, how often each occurs, and which each row is."""
    order = np.argsort(hashes(np.arange(len(sample)) + 2**62))
    seen: dict[bytes, int] = {}
    inverse = np.empty(len(sample), np.int64)
    rows = sample[order] + 0.0  # makes −0 and 0 the same bytes
    inverse[order] = [seen.setdefault(row.tobytes(), len(seen)) for row in rows]
    _, first, copies = np.unique(inverse, return_index=True, return_counts=True)
    return sample[first], copies, inverse


def _neighbours(some: np.ndarray, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For some of the points, the `k` nearest others and their distances."""
    who, squares = Queries(some).nearest(points, k + 1)
    return who[:, 1:], np.sqrt(squares[:, 1:]).clip(1e-150)


def _dimension(lengths: np.ndarray, ranks: list[int], most: int) -> float:
    """Twice as many neighbours lie 2^(1/dimension) times as far out. Medians ignore the gaps."""
    ranks = [j for j in ranks if 2 * j <= lengths.shape[1]]
    if not ranks:
        return 1.0
    growth = np.median([np.median(lengths[:, 2 * j - 1] / lengths[:, j - 1]) for j in ranks])
    return max(1.0, 1 / max(_ln(growth) / _ln(2), 1 / most))


def _terrain(
    who: np.ndarray, lengths: np.ndarray, copies: np.ndarray, dimension: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The points' levels, and the edges with their heights, lowest first."""
    k = who.shape[1]
    # Repeated rows make a place denser, which is as if its lengths were shorter.
    crowds, crowd = np.unique(copies + copies[who].sum(axis=1), return_inverse=True)
    shrink = np.array([power(count / (k + 1), -1 / dimension) for count in crowds.tolist()])
    lengths = lengths * shrink[crowd, None]
    levels = np.cumsum(lengths, axis=1)[:, -1] / k  # in order, which `sum` may not be
    # An edge is as high as its ends, or as the level at which it would be the longest of k.
    heights = np.maximum(levels[:, None], levels[who])
    heights = np.maximum(heights, lengths * (dimension / (dimension + 1))).ravel()
    rising = np.argsort(heights, kind="stable")  # a point's shorter edges come first
    return levels, np.column_stack([rising // k, who.ravel()[rising]]), heights[rising]


def _flooded(edges: np.ndarray, heights: np.ndarray, bars: np.ndarray) -> np.ndarray:
    """Join along the edges in order, but never two sets whose mean bars are both below the edge."""
    parents = np.arange(len(bars))
    _flood(edges, heights, parents, bars.copy(), np.ones(len(bars)))
    return parents


@kernel
def _flood(
    edges: np.ndarray, heights: np.ndarray, parents: np.ndarray, sums: np.ndarray, sizes: np.ndarray
) -> None:
    for at in range(len(edges)):
        i, j = root(parents, edges[at, 0]), root(parents, edges[at, 1])
        if i == j:
            continue
        if heights[at] > max(sums[i] / sizes[i], sums[j] / sizes[j]):
            sums[i] = sums[j] = -np.inf  # they have stood apart once, and so always will
        else:
            unite(parents, i, j)
            sums[min(i, j)], sizes[min(i, j)] = sums[i] + sums[j], sizes[i] + sizes[j]
    for i in range(len(parents)):
        parents[i] = parents[parents[i]]  # a parent comes before its child


def _with_noise(groups: np.ndarray, levels: np.ndarray, ratio: float) -> np.ndarray:
    """The groups from 0, less the points whose level is `ratio` times their group's median."""
    _, groups, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    medians = levels[np.lexsort((levels, groups))[np.cumsum(sizes) - (sizes + 1) // 2]]
    return np.where(levels > ratio * medians[groups], -1, groups)


def _islands(who: np.ndarray, lengths: np.ndarray) -> np.ndarray | None:
    """Groups too small to have a density, where a wide gap among the edges' lengths shows them."""
    n = len(who)
    rising = np.sort(lengths, axis=None)[n // 4 : lengths.size * 9 // 10]
    gaps = np.flatnonzero(rising[1:] > 2.5 * rising[:-1])
    if not len(gaps):
        return None
    point, rank = np.nonzero(lengths <= rising[gaps[-1]])
    groups = _flooded(np.column_stack([point, who[point, rank]]), np.zeros(len(point)), np.ones(n))
    return np.where(np.bincount(groups)[groups] > 1, groups, -1)


def power(x: float, y: float) -> float:
    """x to the y, in decimal arithmetic. The last bit of a float power differs between machines."""
    return float(_DECIMAL.exp(Decimal(_ln(x) * y)))


def _ln(x: float) -> float:
    return float(_DECIMAL.ln(Decimal(x)))
