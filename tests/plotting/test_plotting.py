import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy.spatial.distance import pdist

from codas_gpu import CODAS, datasets, plot, plotting

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")

X = datasets.gaussian(600)[0]


def drawn(model, rows=None):
    """The axes, and their noise, their samples in clusters, and their micro-clusters."""
    ax = plot(model, rows, ax=Figure().add_subplot())
    return ax, *ax.collections


def test_samples_and_circles_have_their_clusters_colours():
    model = CODAS(0.9, alpha=0.8).fit(X)
    _, noise, members, circles = drawn(model, X)
    assert np.array_equal(noise.get_offsets(), X[model.labels_ < 0])
    assert np.array_equal(members.get_offsets(), X[model.labels_ >= 0])
    order = np.argsort(model.micro_counts_, kind="stable")
    assert np.array_equal(circles.get_offsets(), model.micro_centers_[order])
    assert np.array_equal(circles.get_widths(), 2 * model.micro_radii_[order])
    ids = [*model.labels_[model.labels_ >= 0], *model.micro_labels_[order]]
    colours = [tuple(c[:3]) for c in (*members.get_facecolors(), *circles.get_edgecolors())]
    assert len(set(zip(ids, colours, strict=True))) == len(set(colours)) == model.n_clusters_ + 1


def test_a_plane_in_many_dimensions_is_drawn_undistorted():
    rows = X @ np.linalg.qr(np.random.default_rng(0).normal(size=(30, 2)))[0].T + 7
    model = CODAS(0.9).fit(rows)
    members = drawn(model, rows)[2].get_offsets()
    assert pdist(members) == pytest.approx(pdist(X[model.labels_ >= 0]))


def test_scaled_samples_lie_in_their_circles():
    model = CODAS(0.2, scale="standard").fit(X * [1, 1000])
    *_, members, circles = drawn(model, X * [1, 1000])
    gaps = np.linalg.norm(members.get_offsets()[:, None] - circles.get_offsets(), axis=2)
    assert gaps.min(axis=1).max() < 0.2


def test_a_huge_outlier_does_not_hide_the_clusters():
    rows = np.vstack([X, [1e100, 0]])
    ax, *_ = drawn(CODAS(0.9).fit(rows), rows)
    assert ax.get_xlim()[1] < 20 and "outliers not drawn" in ax.get_title()


def test_of_many_samples_a_bounded_number_is_drawn(monkeypatch):
    monkeypatch.setattr(plotting, "MOST_SAMPLES", 100)
    _, noise, members, _ = drawn(CODAS(0.9).fit(X), X)
    assert len(noise.get_offsets()) + len(members.get_offsets()) == 100


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning:matplotlib")
@pytest.mark.parametrize("n_features", [1, 2, 5])
@pytest.mark.parametrize(
    "parameters, rows",
    [({"min_samples": 1}, 1), ({"min_samples": 99}, 20), ({"half_life": 1}, 20)],
    ids=["one sample", "no cluster", "all forgotten"],
)
def test_a_model_with_almost_nothing_is_drawn(parameters, rows, n_features):
    rows = datasets.blobs(rows, n_features, 3)[0]
    model = CODAS(0.5, **parameters).fit(rows)
    ax, noise, members, micro = drawn(model, rows)
    ax.figure.draw_without_rendering()
    assert len(noise.get_offsets()) + len(members.get_offsets()) == len(rows)
    assert len(micro.get_offsets()) == len(model.micro_counts_)


def test_a_file_gets_its_suffixs_format_and_names_stay_text(tmp_path):
    frame = pd.DataFrame(X, columns=[r"$\broken$", "y"])
    model = CODAS(0.9).fit(frame)
    assert plot(model, frame, path=tmp_path / "a.PNG").get_xlabel() == r"$\broken$"
    assert np.ptp(imread(tmp_path / "a.PNG")[..., :3], axis=2).max() > 0.5  # it has colour
    plot(model, path=tmp_path / "a.svg")
    assert b"<svg" in (tmp_path / "a.svg").read_bytes()
    with pytest.raises(ValueError, match="'txt' is not supported"):
        plot(model, path=tmp_path / "a.txt")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.PNG", "a.svg"]


def test_without_a_path_pyplot_can_show_the_figure():
    matplotlib.use("agg")
    from matplotlib import pyplot

    assert plot(CODAS(0.9).fit(X)).figure is pyplot.gcf()
    pyplot.close()


def test_device_samples_are_drawn(cupy):
    model = CODAS(0.9, backend="cpu").fit(X)
    members = drawn(model, cupy.asarray(X))[2]
    assert np.array_equal(members.get_offsets(), X[model.labels_ >= 0])
