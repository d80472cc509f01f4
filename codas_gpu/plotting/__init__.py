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

from codas_gpu.backends.memory import to_host
from codas_gpu.core.state import State
from codas_gpu.model.input import as_rows, as_samples
from codas_gpu.model.model import Model
from codas_gpu.runtime.atomic import replacing

if TYPE_CHECKING:
    from codas_gpu.estimator import CODAS

# More marks than these only hide each other.
MOST_SAMPLES = 30_000
_MOST_MICRO_CLUSTERS = 20_000
_MOST_VALUES = 2**24

_NOISE = to_rgba("#9a9a9a")
# Strong hues come first, and grey is left to the noise.
_PALETTE = colormaps["tab20"]([0, 2, 4, 6, 8, 18, 12, 16, 10, 1, 3, 5, 7, 9, 19, 13, 17, 11])
_UNITS = {None: "", "standard": ", standardised", "unit": ", of rows at length 1"}


def plot(
    model: "Model | CODAS",
    X: Any = None,
    *,
    path: str | os.PathLike[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a model's micro-clusters, and any samples, in the colours of their clusters.

    Noise, and micro-clusters that are not core, are grey. With two features a micro-cluster is a
    circle of its radius. With more it is a dot, sized by its count, in a projection onto the
    principal directions of the centres. With one, it is a dot at the height of its count.

    Parameters
    ----------
    model : CODAS
        A fitted model.
    X : array of shape (n_samples, n_features), optional
        Samples to label and draw. Of many, a fixed random 30,000 at most are drawn.
    path : str or path, optional
        Where to save the picture. Its suffix gives the format: .png, .svg, .pdf and so on.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default in a new figure, which belongs to pyplot unless `path` is given.

    Returns
    -------
    matplotlib.axes.Axes
    """
    if not isinstance(model, Model):
        return plot(Model(model.snapshot(), "cpu"), X, path=path, ax=ax)
    samples, labels = _chosen(model, np.empty((0, model.n_features)) if X is None else as_rows(X))
    ax = ax or _new_axes(shown=path is None)
    state = model.state()
    basis = _basis(state, samples)
    near, shown = (
        _in_view(points, state, basis, model.rules.radius) for points in (samples, state.centres)
    )
    _draw_samples(ax, samples[near] @ basis, labels[near], state)
    _draw_micro_clusters(ax, state, state.radii(model.rules), basis, np.flatnonzero(shown))
    _describe(ax, model, cropped=not (near.all() and shown.all()))
    if path is not None:
        picture, figure = BytesIO(), ax.figure.figure  # the second leaves any subfigure
        figure.savefig(picture, format=Path(path).suffix[1:] or "png", dpi=150)
        with replacing(path) as file:
            file.write(picture.getbuffer())
    return ax


def _new_axes(shown: bool) -> Axes:
    options: dict[str, Any] = {"figsize": (7, 6.5), "layout": "constrained"}
    if not shown:
        return Figure(**options).add_subplot()
    from matplotlib import pyplot  # it looks for a screen, and keeps its figures alive

    return pyplot.figure(**options).add_subplot()


def _chosen(model: Model, rows: Any) -> tuple[np.ndarray, np.ndarray]:
    """The samples to draw, in the space of the centres, and their labels."""
    most = min(len(rows), MOST_SAMPLES, _MOST_VALUES // rows.shape[1])
    rows = to_host(rows, np.sort(np.random.default_rng(0).choice(len(rows), most, replace=False)))
    labels = model.predict(rows)
    return model.scaling.apply(as_samples(rows)), labels


def _basis(state: State, samples: np.ndarray) -> np.ndarray:
    """The principal directions of the core centres or, if those are few, of all points."""
    n_features, points = samples.shape[1], state.centres[state.ids >= 0]
    if len(points) < 3:
        points = np.concatenate([state.centres, samples])
    if n_features <= 2 or len(points) < 2:
        return np.eye(n_features, 2)
    points = points[:: 1 + len(points) // 1000]
    basis = np.linalg.svd(points - points.mean(axis=0), full_matrices=False).Vh[:2].T
    return basis * np.sign(basis[np.abs(basis).argmax(axis=0), [0, 1]])  # the signs are arbitrary


def _in_view(points: np.ndarray, state: State, basis: np.ndarray, radius: float) -> np.ndarray:
    """False for outliers so far off that drawing them would shrink the clusters to a dot."""
    core = state.centres[state.ids >= 0] @ basis
    if not len(core):
        return np.ones(len(points), bool)
    extent = np.ptp(core, axis=0).max() + 2 * radius
    return np.abs(points @ basis - core.mean(axis=0)).max(axis=1) < 10 * extent


def _colours(ids: np.ndarray, state: State) -> np.ndarray:
    """The largest clusters get the strongest hues."""
    core = state.ids >= 0
    present, cluster = np.unique(state.ids[core], return_inverse=True)
    by_size = np.argsort(-np.bincount(cluster, state.counts[core]), kind="stable")
    colours = np.vstack([_NOISE, _PALETTE[np.argsort(by_size) % len(_PALETTE)]])
    return colours[np.searchsorted(present, ids, "right")]


def _draw_samples(ax: Axes, points: np.ndarray, labels: np.ndarray, state: State) -> None:
    size = np.clip(30_000 / max(len(points), 1), 1.5, 12)
    for chosen in labels < 0, labels >= 0:
        colours = _colours(labels[chosen], state)
        x, y = points[chosen].T
        ax.scatter(x, y, s=size, c=colours, linewidths=0, alpha=0.8, rasterized=True)


def _draw_micro_clusters(
    ax: Axes, state: State, radii: np.ndarray, basis: np.ndarray, shown: np.ndarray
) -> None:
    shown = shown[np.argsort(state.counts[shown], kind="stable")[-_MOST_MICRO_CLUSTERS:]]
    points, counts, ids = state.centres[shown] @ basis, state.counts[shown], state.ids[shown]
    core, edges = ids >= 0, _colours(ids, state)
    faces = edges.copy()
    edges[:, 3] = np.where(core, 0.7, 0.25)
    if len(basis) == 2:
        faces[:, 3] = np.where(core, 0.13, 0)
        radii = radii[shown]
        circles = EllipseCollection(
            2 * radii,
            2 * radii,
            0,
            units="xy",
            offsets=points,
            offset_transform=ax.transData,
            facecolors=faces,
            edgecolors=edges,
            linewidths=0.5,
            zorder=0.9,  # under the samples
        )
        ax.add_collection(circles, autolim=False)
        ax.update_datalim(np.concatenate([points - radii[:, None], points + radii[:, None]]))
        ax.autoscale_view()
    else:
        x, y = points[:, 0], counts if len(basis) == 1 else points[:, 1]
        faces[:, 3], edges[core] = np.where(core, 0.9, 0), to_rgba("white")
        sizes = 6 + 70 * np.sqrt(counts / counts.max(initial=1))
        ax.scatter(x, y, s=sizes, c=faces, edgecolors=edges.tolist(), linewidths=0.5)


def _describe(ax: Axes, model: Model, cropped: bool) -> None:
    n_micro, n_clusters = model.sizes()
    title = f"{_counted(n_clusters, 'cluster')}, {_counted(n_micro, 'micro-cluster')}"
    ax.set_title(f"{title} (far outliers not drawn)" if cropped else title)
    if model.n_features > 2:
        names = [f"{nth} principal direction" for nth in ("first", "second")]
    else:
        features = model.feature_names or [f"feature {j}" for j in range(model.n_features)]
        names = [*(name + _UNITS[model.scaling.kind] for name in features), "count"]
    ax.set_xlabel(names[0], parse_math=False, usetex=False)  # a column's name is plain text
    ax.set_ylabel(names[1], parse_math=False, usetex=False)
    if model.n_features > 1:
        ax.set_aspect("equal", "datalim")
    ax.spines[["top", "right"]].set_visible(False)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
