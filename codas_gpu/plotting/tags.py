"""Name tags for the largest clusters, placed so that they do not cover each other."""

import textwrap
from typing import NamedTuple

import numpy as np

_LINE_LETTERS, _MOST_LINES = 24, 2
_LETTER_WIDTH, _LINE_HEIGHT, _PADDING = 0.58, 1.25, 0.7  # in units of the font's size
_GAPS, _N_DIRECTIONS = (0.7, 1.5, 2.5, 4, 6, 8), 16  # where a tag may stand around its point
_SHARE_PER_GAP = 0.002  # a tag moves one unit further out to hide this share of the marks fewer
_MOST_MARKS = 3000


class Tag(NamedTuple):
    cluster: int
    lines: list[str]
    point: np.ndarray  # on the map
    offset: np.ndarray  # from there to the tag's middle, in units of the font's size


def placed(
    names: dict[int, str],
    points: np.ndarray,
    marks: np.ndarray,
    bounds: np.ndarray,
    size: np.ndarray,
) -> list[Tag]:
    """A tag at each cluster's point, if there is room. The earlier clusters choose first.

    Tags stay near their points, and hide few of the `marks`. `bounds` are the map's lowest and
    highest corner, and `size` is its width and height in units of the font's size.
    """
    spots, marks = ((each - bounds[0]) / (bounds[1] - bounds[0]) * size for each in (points, marks))
    marks = marks[:: 1 + len(marks) // _MOST_MARKS]
    angles = np.pi / 2 + np.arange(_N_DIRECTIONS) * 2 * np.pi / _N_DIRECTIONS
    directions, gaps = np.c_[np.cos(angles), np.sin(angles)], np.repeat(_GAPS, _N_DIRECTIONS)
    taken_middles, taken_halves = spots, np.full(spots.shape, 0.3)  # no tag covers a named point
    tags = []
    for (cluster, name), point, spot in zip(names.items(), points, spots, strict=True):
        lines = textwrap.wrap(name, _LINE_LETTERS, max_lines=_MOST_LINES, placeholder="…")
        letters = max(map(len, lines), default=0)
        half = (np.array([letters * _LETTER_WIDTH, len(lines) * _LINE_HEIGHT]) + _PADDING) / 2
        to_edge = 1 / np.abs(directions / half).max(axis=1, keepdims=True)
        middles = spot + np.concatenate([directions * (to_edge + gap) for gap in _GAPS])
        is_clear = (np.abs(middles[:, None] - taken_middles) >= half + taken_halves).any(axis=2)
        fits = is_clear.all(axis=1) & ((middles >= half) & (middles <= size - half)).all(axis=1)
        hidden = (np.abs(middles[:, None] - marks) < half).all(axis=2).sum(axis=1) / len(marks)
        best = middles[np.argmin(np.where(fits, hidden + gaps * _SHARE_PER_GAP, np.inf))]
        if lines and fits.any():
            tags.append(Tag(cluster, lines, point, best - spot))
            taken_middles, taken_halves = (
                np.vstack([taken_middles, best]),
                np.vstack([taken_halves, half]),
            )
    return tags
