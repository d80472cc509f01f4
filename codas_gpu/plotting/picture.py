"""Pictures of samples and micro-clusters, coloured by cluster, as in the paper's figures."""

import os
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure

from codas_gpu.model.model import Model
from codas_gpu.plotting.scene import Scene
from codas_gpu.runtime.atomic import replacing

if TYPE_CHECKING:
    from codas_gpu.estimator import CODAS

# More marks than these only hide each other.
MOST_SAMPLES = 30_000
_MOST_MICRO_CLUSTERS = 20_000

_TAG_POINTS, _POINTS_PER_INCH = 7.5, 72
_PLAIN_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def plot(
    model: "Model | CODAS",
    X: Any = None,
    *,
    texts: Any = None,
    names: Mapping[int, str] | None = None,
    coordinates: Any = None,
    path: str | os.PathLike[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a model's micro-clusters, and any samples, in the colours of their clusters.

    Noise, and micro-clusters that are not core, are grey. With two features a micro-cluster is a
    circle of its radius. With one, it is a dot at the height of its count. With more it is a dot,
    sized by its count. Centres that lie near a plane are projected onto it. Others are laid out by
    t-SNE, each with its samples scattered around it. The largest clusters are named.

    Parameters
    ----------
    model : CODAS
        A fitted model.
    X : array of shape (n_samples, n_features), optional
        Samples to label and draw. Of many, a fixed random 30,000 at most are drawn.
    texts : sequence or mapping, optional
        The text of each row of the stream, or just of the exemplars, which then name the clusters.
    names : mapping, optional
        Your own names, by cluster id. A cluster without a name or a text shows its id.
    coordinates : array of shape (n_samples, 2), optional
        Your own places for the rows of `X`, such as UMAP's. Only the samples are then drawn.
    path : str or path, optional
        Where to save the picture. Its suffix gives the format: .png, .svg, .pdf and so on.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default in a new figure, which belongs to pyplot unless `path` is given.

    Returns
    -------
    matplotlib.axes.Axes
    """
    scene = Scene(model, X, texts, names, coordinates, MOST_SAMPLES)
    ax = ax or _new_axes(shown=path is None)
    _draw_samples(ax, scene)
    _draw_micro_clusters(ax, scene)
    _describe(ax, scene)
    _draw_tags(ax, scene)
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


def _draw_samples(ax: Axes, scene: Scene) -> None:
    points, labels = scene.layout.samples, scene.labels
    size, shown = np.clip(30_000 / max(len(points), 1), 1.5, 12), ~np.isnan(points[:, 0])
    for chosen, alpha in (shown & (labels < 0), 0.45), (shown & (labels >= 0), 0.8):
        colours, (x, y) = scene.colours(labels[chosen]), points[chosen].T
        ax.scatter(x, y, s=size, c=colours, linewidths=0, alpha=alpha, rasterized=True)


def _draw_micro_clusters(ax: Axes, scene: Scene) -> None:
    state, points = scene.state, scene.layout.centres
    shown = np.flatnonzero(~np.isnan(points[:, 0]))
    shown = shown[np.argsort(state.counts[shown], kind="stable")[-_MOST_MICRO_CLUSTERS:]]
    points, counts, core = points[shown], state.counts[shown], state.ids[shown] >= 0
    edges = to_rgba_array(scene.colours(state.ids[shown]))
    faces = edges.copy()
    edges[:, 3] = np.where(core, 0.7, 0.25)
    if scene.layout.has_circles:
        faces[:, 3] = np.where(core, 0.13, 0)
        radii = state.radii(scene.model.rules)[shown]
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
        faces[:, 3], edges[core] = np.where(core, 0.9, 0), 1
        sizes = 4 + (25 if len(scene.labels) else 90) * scene.prominence(counts)
        x, y = points.T
        ax.scatter(x, y, s=sizes, c=faces, edgecolors=edges.tolist(), linewidths=0.5)


def _describe(ax: Axes, scene: Scene) -> None:
    ax.set_title(scene.summary + " (far outliers not drawn)" * scene.layout.cropped)
    if (names := scene.layout.axis_names) is None:
        ax.set_axis_off()
        return
    ax.set_xlabel(names[0], **_PLAIN_TEXT)
    ax.set_ylabel(names[1], **_PLAIN_TEXT)
    if scene.model.n_features > 1:
        ax.set_aspect("equal", "datalim")
    ax.spines[["top", "right"]].set_visible(False)


def _draw_tags(ax: Axes, scene: Scene) -> None:
    size = np.array(ax.bbox.size) / ax.figure.dpi * _POINTS_PER_INCH / _TAG_POINTS
    for tag in scene.tags(np.transpose([ax.get_xlim(), ax.get_ylim()]), size):
        colour = scene.colours(np.array([tag.cluster]))[0]
        ax.annotate(
            "\n".join(tag.lines),
            tuple(tag.point),
            tuple(tag.offset * _TAG_POINTS),
            textcoords="offset points",
            ha="center",
            va="center",
            fontsize=_TAG_POINTS,
            bbox={"boxstyle": "round,pad=0.25", "fc": (1, 1, 1, 0.88), "ec": colour, "lw": 0.8},
            arrowprops={"arrowstyle": "-", "color": colour, "lw": 0.8, "shrinkA": 0, "shrinkB": 0},
            in_layout=False,
            **_PLAIN_TEXT,
        )
