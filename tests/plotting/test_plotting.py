from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, pdist

from codas_gpu import CODAS, datasets, plot
from codas_gpu.plotting import picture

pytestmark = pytest.mark.filterwarnings("ignore::codas_gpu.ParameterWarning")

X = datasets.gaussian(600)[0]


def drawn(model, rows=None):
    """The axes, and their noise, their samples in clusters, and their micro-clusters."""
    ax = plot(model, rows, ax=Figure().add_subplot())
    return ax, *ax.collections


def test_samples_and_circles_have_their_clusters_colours():
    model = CODAS(0.9, 5, 1.5, alpha=0.8).fit(X)
    _, noise, members, circles = drawn(model, X)
    assert np.array_equal(noise.get_offsets(), X[model.labels_ < 0])
    assert np.array_equal(members.get_offsets(), X[model.labels_ >= 0])
    order = np.argsort(model.micro_counts_, kind="stable")
    assert np.array_equal(circles.get_offsets(), model.micro_centers_[order])
    ids = [*model.labels_[model.labels_ >= 0], *model.micro_labels_[order]]
    colours = [tuple(c[:3]) for c in (*members.get_facecolors(), *circles.get_edgecolors())]
    assert len(set(zip(ids, colours, strict=True))) == len(set(colours)) == model.n_clusters_ + 1


def test_circles_have_their_micro_clusters_radii():
    pytest.importorskip("matplotlib", "3.9")  # which can tell an ellipse's width
    model = CODAS(0.9, 5, 1.5, alpha=0.8).fit(X)
    order = np.argsort(model.micro_counts_, kind="stable")
    assert np.array_equal(drawn(model)[3].get_widths(), 2 * model.micro_radii_[order])


def test_a_plane_in_many_dimensions_is_drawn_undistorted():
    rows = X @ np.linalg.qr(np.random.default_rng(0).normal(size=(30, 2)))[0].T + 7
    model = CODAS(0.9, 5, 1.5).fit(rows)
    members = drawn(model, rows)[2].get_offsets()
    assert pdist(members) == pytest.approx(pdist(X[model.labels_ >= 0]))


def test_scaled_samples_lie_in_their_circles():
    model = CODAS(0.2, scale="standard").fit(X * [1, 1000])
    *_, members, circles = drawn(model, X * [1, 1000])
    gaps = np.linalg.norm(members.get_offsets()[:, None] - circles.get_offsets(), axis=2)
    assert gaps.min(axis=1).max() < 0.2


def test_a_huge_outlier_does_not_hide_the_clusters():
    rows = np.vstack([X, [1e100, 0]])
    ax, *_ = drawn(CODAS(0.9, 5, 1.5).fit(rows), rows)
    assert ax.get_xlim()[1] < 20 and "outliers not drawn" in ax.get_title()


def test_of_many_samples_a_bounded_number_is_drawn(monkeypatch):
    monkeypatch.setattr(picture, "MOST_SAMPLES", 100)
    _, noise, members, _ = drawn(CODAS(0.9, 5, 1.5).fit(X), X)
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
    model = CODAS(0.9, 5, 1.5).fit(frame)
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

    assert plot(CODAS(0.9, 5, 1.5).fit(X)).figure is pyplot.gcf()
    pyplot.close()


def test_device_samples_are_drawn(cupy):
    model = CODAS(0.9, 5, 1.5, backend="cpu").fit(X)
    members = drawn(model, cupy.asarray(X))[2]
    assert np.array_equal(members.get_offsets(), X[model.labels_ >= 0])


def topics():
    """Embeddings of 40 topics in 8 families, and a model with a cluster for each topic."""
    rng = np.random.default_rng(0)
    centres = np.repeat(rng.normal(0, 3, (8, 64)), 5, axis=0) + rng.normal(0, 1, (40, 64))
    y = rng.integers(0, 40, 2000)
    rows = centres[y] + rng.normal(0, 0.1, (2000, 64))
    return rows, y, CODAS(2.0, 5, 1.5).fit(rows)


def test_embeddings_keep_their_neighbours_and_no_colour_repeats():
    rows, y, model = topics()
    _, _, members, centres = drawn(model, rows)
    gaps = cdist(members.get_offsets(), members.get_offsets()) + 1e9 * np.eye(len(rows))
    assert np.mean(y[gaps.argmin(axis=1)] // 5 == y // 5) > 0.99
    assert len({tuple(colour) for colour in centres.get_facecolors()}) == model.n_clusters_ == 40


def test_the_largest_clusters_are_named_and_their_tags_do_not_overlap():
    _, y, model = topics()
    first, second = model.clusters().select(["cluster", "exemplars"]).to_pylist()[:2]
    texts = pd.Series([f"$topic {topic}^$" for topic in y], index=np.arange(len(y))[::-1])
    ax = plot(model, texts=texts, names={first["cluster"]: "mine"}, ax=Figure().add_subplot())
    ax.figure.draw_without_rendering()
    assert [tag.get_text() for tag in ax.texts[:2]] == [
        "mine",
        f"$topic {y[second['exemplars'][0]]}^$",
    ]
    boxes = [tag.get_bbox_patch().get_window_extent() for tag in ax.texts]
    assert len(boxes) >= 10 and not any(a.overlaps(b) for a, b in combinations(boxes, 2))


def test_samples_go_to_the_users_own_coordinates():
    rows, _, model = topics()
    places = rows[:, 7:9]
    ax = plot(model, rows, coordinates=places, ax=Figure().add_subplot())
    assert np.array_equal(ax.collections[1].get_offsets(), places[model.labels_ >= 0])
    assert all(
        tag.xy in map(tuple, places[model.labels_ == int(tag.get_text())]) for tag in ax.texts
    )
    with pytest.raises(ValueError, match=r"shape \(2000, 2\), not \(5, 2\)"):
        plot(model, rows, coordinates=places[:5])
    with pytest.raises(ValueError, match="X must be given"):
        plot(model, coordinates=places)


def test_a_frames_columns_are_checked_as_for_predict():
    frame = pd.DataFrame(X, columns=["x", "y"])
    with pytest.raises(ValueError, match="feature names"):
        plot(CODAS(0.9, 5, 1.5).fit(frame), frame[["y", "x"]])


def test_sparse_samples_are_drawn():
    model = CODAS(0.9, 5, 1.5).fit(X)
    assert np.array_equal(drawn(model, csr_array(X))[2].get_offsets(), X[model.labels_ >= 0])


def test_frames_of_vectors_or_nullable_numbers_are_drawn():
    for frame in pd.DataFrame({"vector": list(X)}), pd.DataFrame(X).astype("Float64"):
        model = CODAS(0.9, 5, 1.5).fit(frame)
        assert np.array_equal(drawn(model, frame)[2].get_offsets(), X[model.labels_ >= 0])
