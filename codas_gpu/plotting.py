"""Pictures of samples and micro-clusters, coloured by cluster, as in the paper's figures."""

import os
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure

from codas_gpu.atomic import replacing
from codas_gpu.model import Model
from codas_gpu.samples import as_rows, as_samples, to_host
from codas_gpu.state import State

if TYPE_CHECKING:
    from codas_gpu.estimator import CODAS

# More marks than this only hide each other.
MOST_SAMPLES = 30_000
_MOST_VALUES = 2**24
_MOST_MICRO_CLUSTERS = 20_000

_NOISE = to_rgba("#a8a8a8")
# Dark hues come first, and grey is left to the noise.
_PALETTE = colormaps["tab20"]([0, 2, 4, 6, 8, 18, 12, 16, 10, 1, 3, 5, 7, 9, 19, 13, 17, 11])


def plot(
    model: "Model | CODAS",
    X: Any = None,
    *,
    path: str | os.PathLike[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a model's micro-clusters, and any samples, in the colours of their clusters.

    Noise, and micro-clusters that are not core, are grey. Above two features, the picture is a
    projection onto the two principal directions of the centres.

    Parameters
    ----------
    model : CODAS
        A fitted model.
    X : array of shape (n_samples, n_features), optional
        Samples to label and draw. Of many, a fixed random 30,000 at most are drawn.
    path : str or path, optional
        Where to save the picture. Its suffix gives the format: .png, .svg, .pdf and so on.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default in a new figure, which opens no window.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(model, Model):
        model, X = model._fitted, None if X is None else model._rows(X)
    if ax is None:
        ax = Figure(figsize=(7, 7), layout="constrained").add_subplot()
    state = model.state()
    plane = _Plane(state)
    if X is not None:
        _draw_samples(ax, model, as_rows(X), plane)
    _draw_micro_clusters(ax, state, state.radii(model.rules), plane)
    _describe(ax, model)
    if path is not None:
        picture = BytesIO()
        figure = ax.get_figure(root=True)
        figure.savefig(picture, format=Path(path).suffix[1:] or "png", dpi=150)
        with replacing(path) as file:
            file.write(picture.getbuffer())
    return ax


class _Plane:
    def __init__(self, state: State) -> None:
        d = state.centres.shape[1]
        self.basis = np.eye(d, 2)
        self.whole = d <= 2
        if d > 2 and len(state.centres) > 1:
            centres = state.centres[:: 1 + len(state.centres) // 500]
            self.basis = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False)[2][:2].T

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return points @ self.basis


def _colours(ids: np.ndarray) -> np.ndarray:
    return np.where(ids[:, None] >= 0, _PALETTE[ids % len(_PALETTE)], _NOISE)


def _draw_samples(ax: Axes, model: Model, rows: Any, plane: _Plane) -> None:
    most = min(len(rows), MOST_SAMPLES, _MOST_VALUES // rows.shape[1])
    rows = to_host(rows, np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False)))
    labels = model.predict(rows)
    x, y = plane(model.scaling.apply(as_samples(rows))).T
    ax.scatter(x, y, s=3, c=_colours(labels), linewidths=0, rasterized=True)


def _draw_micro_clusters(ax: Axes, state: State, radii: np.ndarray, plane: _Plane) -> None:
    shown = np.argsort(state.counts, kind="stable")[-_MOST_MICRO_CLUSTERS:]
    points, colours = plane(state.centres[shown]), _colours(state.ids[shown])
    sizes = 2 * radii[shown]
    ax.add_collection(
        EllipseCollection(
            sizes, sizes, 0, units="xy", offsets=points, offset_transform=ax.transData,
            facecolors="none", edgecolors=colours, linewidths=0.6,
        )
    )  # fmt: skip
    ax.update_datalim(points)
    ax.autoscale_view()


def _describe(ax: Axes, model: Model) -> None:
    n_micro, n_clusters = model.sizes()
    ax.set_title(f"{n_clusters:,} clusters, {n_micro:,} micro-clusters")
    ax.set_aspect("equal", "datalim")
