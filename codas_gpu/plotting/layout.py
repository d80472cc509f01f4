"""Where on a map a model's micro-clusters and samples go."""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.state import State
from codas_gpu.model.model import Model

_UNITS = {None: "", "standard": ", standardised", "unit": ", of rows at length 1"}

# A projection is used if it keeps this share of the core centres' variance.
_FLAT_ENOUGH = 0.8
_FEWEST_EMBEDDED, _MOST_EMBEDDED = 12, 1500  # centres; t-SNE takes seconds for the most
_EMBEDDED_DIRECTIONS = 50
_DISC_SHARE = 0.25  # of an embedding's area is given to the samples around the centres


class Layout(NamedTuple):
    """Points are (x, y), and NaN for what has no place on the map."""

    centres: np.ndarray
    samples: np.ndarray
    axis_names: tuple[str, str] | None  # None where the axes mean nothing
    has_circles: bool = False  # whether the map is the space of the centres itself
    cropped: bool = False  # whether far outliers were left out


def laid_out(model: Model, state: State, samples: np.ndarray, labels: np.ndarray) -> Layout:
    """The features if there are at most two, a projection if it is faithful, or else t-SNE."""
    if model.n_features <= 2:
        features = model.feature_names or [f"feature {j}" for j in range(model.n_features)]
        names = [*(name + _UNITS[model.scaling.kind] for name in features), "count"]
        basis = np.eye(model.n_features, 2)
    else:
        core = state.centres[state.ids >= 0]
        points = core if len(core) >= 3 else np.concatenate([state.centres, samples])
        basis, variances = _principal_directions(points)
        if len(core) >= _FEWEST_EMBEDDED and variances[:2].sum() < _FLAT_ENOUGH * variances.sum():
            return _embedded(model, state, samples, labels, basis)
        names = [f"{nth} principal direction" for nth in ("first", "second")]
    centres, points = state.centres @ basis[:, :2], samples @ basis[:, :2]
    cropped = _crop([centres, points], centres[state.ids >= 0], model.rules.radius)
    if model.n_features == 1:
        centres[:, 1] = state.counts
    return Layout(centres, points, (names[0], names[1]), model.n_features == 2, cropped)


def _principal_directions(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leading directions as columns, and the variances along all directions."""
    if len(points) < 2:
        return np.eye(points.shape[1], 2), np.zeros(2)
    points = points[:: 1 + len(points) // 1000]
    _, lengths, rows = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    basis = rows[:_EMBEDDED_DIRECTIONS].T
    signs = np.sign(basis[np.abs(basis).argmax(axis=0), np.arange(basis.shape[1])])
    return basis * signs, lengths**2  # the library's signs are arbitrary


def _crop(groups: list[np.ndarray], core: np.ndarray, radius: float) -> bool:
    """Blank the points so far off that drawing them would shrink the clusters to a dot."""
    if not len(core):
        return False
    extent = np.ptp(core, axis=0).max() + 2 * radius
    for points in groups:
        points[np.abs(points - core.mean(axis=0)).max(axis=1) >= 10 * extent] = np.nan
    return any(np.isnan(points).any() for points in groups)


def _embedded(
    model: Model, state: State, samples: np.ndarray, labels: np.ndarray, basis: np.ndarray
) -> Layout:
    """t-SNE of the heaviest centres, core ones first. All else is put around the nearest of them.

    A sample in a cluster goes with its nearest core centre, from which it has its label.
    """
    from sklearn.manifold import TSNE  # it is slow to import

    core = state.ids >= 0
    anchors = np.lexsort((-state.counts, ~core))[:_MOST_EMBEDDED]
    anchors = anchors[core[anchors] | (state.counts[anchors] > 1)]
    reduced = (state.centres[anchors] - state.centres[anchors[0]]) @ basis / model.rules.radius
    perplexity = np.clip(len(anchors) / 8, 2, 20)
    places = TSNE(perplexity=perplexity, max_iter=500, random_state=0).fit_transform(reduced)
    places = places.astype(np.float64)
    area = np.prod(np.ptp(places, axis=0)) * _DISC_SHARE / np.pi
    weights = state.counts**0.75  # below 1, so that one giant leaves room for the rest
    discs = np.sqrt(area * weights / weights[core].sum())

    centres = np.full((len(core), 2), np.nan)
    centres[anchors] = places
    others = np.setdiff1d(np.flatnonzero(core), anchors)

    def around(points: np.ndarray, hosts: np.ndarray) -> np.ndarray:
        """Each point somewhere in a disc around its nearest host."""
        if not len(points):
            return np.empty((0, 2))
        nearest = hosts[model.learner.neighbours(points, state.centres[hosts], 1).who[:, 0]]
        # Real directions from a centre are all but orthogonal to the map, so these are arbitrary.
        turns, areas = np.random.default_rng(0).random((2, len(points)))
        angles, lengths = 2 * np.pi * turns, discs[nearest] * np.sqrt(areas)
        return centres[nearest] + lengths[:, None] * np.c_[np.cos(angles), np.sin(angles)]

    centres[others] = around(state.centres[others], anchors)
    points = np.empty((len(samples), 2))
    points[labels >= 0] = around(samples[labels >= 0], np.flatnonzero(core))
    points[labels < 0] = around(samples[labels < 0], anchors)
    return Layout(centres, points, None)
