"""Name tags for the largest clusters, placed so that they do not cover each other."""

import textwrap
from typing import NamedTuple

import numpy as np

_LINE_LETTERS, _MOST_LINES = 24, 2
_LETTER_WIDTH, _LINE_HEIGHT, _PADDING = 0.58, 1.25, 0.7  # in units of the font's size
_GAPS, _N_DIRECTIONS = (1.3, 2, 3, 4.5, 6, 8), 16  # where a tag may stand around its point
_SHARE_PER_GAP = 0.002  # a tag moves one unit further out to hide this share of the marks fewer
_MOST_MARKS = 3000
_POINT_CLEARANCE, _SPECK, _SPECKS_PER_LINE = 1.2, 0.4, 20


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
    # Boxes, as a middle and half a size: those of the tags, and specks on their points and lines.
    boxes, specks = np.empty((0, 4)), np.c_[spots, np.full(spots.shape, _POINT_CLEARANCE)]
    tags = []
    for (cluster, name), point, spot in zip(names.items(), points, spots, strict=True):
        lines = textwrap.wrap(name, _LINE_LETTERS, max_lines=_MOST_LINES, placeholder="…")
        letters = max(map(len, lines), default=0)
        half = (np.array([letters * _LETTER_WIDTH, len(lines) * _LINE_HEIGHT]) + _PADDING) / 2
        to_edge = 1 / np.abs(directions / half).max(axis=1, keepdims=True)
        middles = spot + np.concatenate([directions * (to_edge + gap) for gap in _GAPS])
        leaders = np.linspace(spot, middles, _SPECKS_PER_LINE, axis=1)
        fits = (
            ((middles >= half) & (middles <= size - half)).all(axis=1)
            & ~_touches(middles, half, np.vstack([boxes, specks]))
            & ~_touches(leaders, 0, boxes).any(axis=1)
        )
        if lines and fits.any():
            hidden = (np.abs(middles[:, None] - marks) < half).all(axis=2).mean(axis=1)
            best = np.argmin(np.where(fits, hidden + gaps * _SHARE_PER_GAP, np.inf))
            tags.append(Tag(cluster, lines, point, middles[best] - spot))
            boxes = np.vstack([boxes, [*middles[best], *half]])
            specks = np.vstack([specks, np.c_[leaders[best], np.full(leaders[best].shape, _SPECK)]])
    return tags


def _touches(middles: np.ndarray, half: np.ndarray | float, boxes: np.ndarray) -> np.ndarray:
    gaps = np.abs(middles[..., None, :] - boxes[:, :2]) - boxes[:, 2:] - half
    return (gaps < 0).all(axis=-1).any(axis=-1)
