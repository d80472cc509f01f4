"""Draws the pictures in docs/images, with default parameters.

python bench/pictures.py
"""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from codas_gpu import CODAS, datasets, plot

FOLDER = Path(__file__).parents[1] / "docs" / "images"


def panel(ax: Axes, model: CODAS, X: np.ndarray, name: str) -> None:
    plot(model, X, ax=ax)
    ax.set_title(f"{name}\n{ax.get_title()}", fontsize=11)
    ax.set_axis_off()


def row() -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(12, 4.3), layout="constrained")
    return figure, figure.subplots(1, 3)


def clusters() -> Figure:
    figure, axes = row()
    for ax, name in zip(axes, ("spiral", "mixed", "gaussian"), strict=True):
        X, _ = getattr(datasets, name)()
        panel(ax, CODAS().fit(X), X, name.capitalize())
    return figure


def stream() -> Figure:
    figure, axes = row()
    X, _ = datasets.spiral()
    whole = CODAS().fit(X)
    model, start = CODAS(whole.radius_, whole.min_samples_, whole.link_), 0
    for ax, stop in zip(axes, (len(X) // 8, len(X) // 4, len(X)), strict=True):
        panel(ax, model.partial_fit(X[start:stop]), X[:stop], f"After {stop:,} samples")
        start = stop
    return figure


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for draw in clusters, stream:
        draw().savefig(FOLDER / f"{draw.__name__}.png", dpi=120)
