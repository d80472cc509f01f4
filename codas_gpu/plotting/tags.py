"""Name tags for the largest clusters, placed so that they do not cover each other."""

import textwrap
from typing import NamedTuple

import numpy as np

_LINE_LETTERS, _MOST_LINES = 24, 2
_LETTER_WIDTH, _LINE_HEIGHT, _PADDING = 0.58, 1.25, 0.7  # in units of the font's size
_DISTANCES, _N_DIRECTIONS = (0.7, 2, 4, 6.5), 12  # where a tag may stand around its point


class Tag(NamedTuple):
    cluster: int
    lines: list[str]
    point: np.ndarray  # on the map
    offset: np.ndarray  # from there to the tag's middle, in units of the font's size


def placed(
    clusters: list[int], names: list[str], points: np.ndarray, bounds: np.ndarray, size: np.ndarray
) -> list[Tag]:
    """A tag for each cluster that has room for one. The earlier ones choose first.

    `bounds` are the map's lowest and highest corner, and `size` is its width and height in units
    of the font's size.
    """
    spots = (points - bounds[0]) / (bounds[1] - bounds[0]) * size
    angles = np.pi / 2 + np.arange(_N_DIRECTIONS) * 2 * np.pi / _N_DIRECTIONS
    directions = np.c_[np.cos(angles), np.sin(angles)]
    taken_middles, taken_halves = spots, np.full(spots.shape, 0.3)  # no tag covers a named point
    tags = []
    for cluster, name, point, spot in zip(clusters, names, points, spots, strict=True):
        lines = textwrap.wrap(name, _LINE_LETTERS, max_lines=_MOST_LINES, placeholder="…")
        letters = max(map(len, lines), default=0)
        half = (np.array([letters * _LETTER_WIDTH, len(lines) * _LINE_HEIGHT]) + _PADDING) / 2
        to_edge = 1 / np.abs(directions / half).max(axis=1, keepdims=True)
        outwards = directions[order := np.argsort(directions @ (size / 2 - spot), kind="stable")]
        offsets = np.concatenate([outwards * (to_edge[order] + gap) for gap in _DISTANCES])
        middles = spot + offsets
        is_clear = (np.abs(middles[:, None] - taken_middles) >= half + taken_halves).any(axis=2)
        fits = is_clear.all(axis=1) & ((middles >= half) & (middles <= size - half)).all(axis=1)
        if lines and fits.any():
            tags.append(Tag(cluster, lines, point, offsets[np.argmax(fits)]))
            taken_middles = np.vstack([taken_middles, middles[np.argmax(fits)]])
            taken_halves = np.vstack([taken_halves, half])
    return tags
