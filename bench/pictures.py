"""Draws the pictures in docs/images.

    python bench/pictures.py

The picture of topics needs banking77.npz in the folder $CODAS_DATA.
"""

import os
import warnings
from pathlib import Path

import numpy as np
from harness import third_party
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from codas_gpu import CODAS, ParameterWarning, datasets, plot

FOLDER = Path(__file__).parents[1] / "docs" / "images"


def panel(ax: Axes, model: CODAS, X: np.ndarray, name: str) -> None:
    for tag in plot(model, X, ax=ax).texts:
        tag.set_visible(False)  # the ids say nothing here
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
    model, start = CODAS(0.7, 12, 1.9), 0
    for ax, stop in zip(axes, (len(X) // 8, len(X) // 4, len(X)), strict=True):
        panel(ax, model.partial_fit(X[start:stop]), X[:stop], f"After {stop:,} samples")
        start = stop
    return figure


def radius() -> Figure:
    figure, axes = row()
    X, _ = datasets.spiral()
    for ax, value in zip(axes, (0.25, 0.7, 1.6), strict=True):
        panel(ax, CODAS(value, 12, 1.9).fit(X), X, f"radius={value}")
    return figure


def half_life() -> Figure:
    """Two clouds that circle each other."""
    figure, axes = row()
    angle = np.linspace(0, 1.3 * np.pi, 30_000) + np.pi * (np.arange(30_000) % 2)
    X = 6 * np.column_stack([np.cos(angle), np.sin(angle)])
    X += np.random.default_rng(0).normal(0, 0.4, X.shape)
    for ax, value in zip(axes, (None, 3000, 600), strict=True):
        panel(ax, CODAS(0.5, 5, 2, half_life=value).fit(X), X, f"half_life={value}")
    return figure


def topics(X: np.ndarray, texts: np.ndarray) -> Figure:
    figure = Figure(figsize=(10, 6.4), layout="constrained")
    plot(CODAS().fit(X), X, texts=texts, ax=figure.add_subplot())
    return figure


if __name__ == "__main__":
    warnings.simplefilter("ignore", ParameterWarning)  # some values are poor on purpose
    for draw in clusters, stream, radius, half_life:
        draw().savefig(FOLDER / f"{draw.__name__}.png", dpi=90)
    for file in third_party(Path(os.environ.get("CODAS_DATA", "data"), "banking77.npz")):
        topics(file["X"].astype(np.float32), file["text"]).savefig(FOLDER / "topics.png", dpi=120)
