"""What a picture or a report shows of a model, apart from how it is drawn."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import hsv_to_rgb, to_rgb

from codas_gpu.backends.memory import to_host
from codas_gpu.model.frames import features_of, is_frame
from codas_gpu.model.input import as_rows, as_samples
from codas_gpu.model.model import Model
from codas_gpu.plotting.layout import Layout, laid_out
from codas_gpu.plotting.tags import Tag, placed

if TYPE_CHECKING:
    from codas_gpu.estimator import CODAS

_MOST_VALUES = 2**24  # in the samples that are drawn
_MOST_TAGS = 16
_FULL_DOTS = 200  # all dots together have at most the area of this many of the largest size

_NOISE = to_rgb("#9a9a9a")
# The largest clusters get strong hues, and grey is left to the noise.
_STRONG = np.vstack(
    [
        colormaps["tab10"]([0, 1, 2, 3, 4, 9, 6, 8, 5]),
        colormaps["tab20b"]([0, 5, 13, 16, 9]),
        colormaps["Dark2"]([0, 3]),
    ]
)[:, :3]
_GOLDEN_TURN = 0.381966  # hues this far apart never repeat, and successive ones differ most


class Scene:
    """The arguments are those of `plot`."""

    def __init__(
        self,
        model: "Model | CODAS",
        X: Any,
        texts: Any,
        names: Mapping[int, str] | None,
        coordinates: Any,
        most_samples: int,
    ) -> None:
        if not isinstance(model, Model):
            if is_frame(X):
                model.predict(X[:1])  # refuses other columns than those of the fit
            model = Model(model.snapshot(), "cpu")
        self.model, self.state = model, model.state()
        self.clusters = model.clusters().drop_columns("center")
        self.ids = self.clusters["cluster"].to_numpy()  # largest first
        self.exemplars: list[list[int]] = self.clusters["exemplars"].to_pylist()
        self._texts, self._names = texts, names or {}

        rows = np.empty((0, model.n_features)) if X is None else _rows(X)
        most = min(rows.shape[0], most_samples, _MOST_VALUES // rows.shape[1])
        chosen = np.sort(np.random.default_rng(0).choice(rows.shape[0], most, replace=False))
        samples = as_samples(to_host(rows, chosen))
        self.labels: np.ndarray = model.predict(samples)
        if coordinates is None:
            self.layout = laid_out(model, self.state, model.scaling.apply(samples), self.labels)
        else:
            points = _checked_coordinates(coordinates, None if X is None else rows.shape[0])
            self.layout = Layout(np.full((len(self.state.ids), 2), np.nan), points[chosen], None)

    @property
    def summary(self) -> str:
        n_micro, n_clusters = self.model.sizes()
        return f"{counted(n_clusters, 'cluster')}, {counted(n_micro, 'micro-cluster')}"

    def text(self, row: int) -> str | None:
        """The user's text for a row of the stream, if there is one."""
        texts = self._texts
        if isinstance(texts, Mapping):
            text = texts.get(row)
        elif texts is None or row >= len(texts):
            text = None
        else:
            text = getattr(texts, "iloc", texts)[row]  # pandas would look the row up in its index
        return None if text is None else str(text)

    def name(self, rank: int) -> str | None:
        """The user's name for a cluster, or else its shortest exemplar's text."""
        if (given := self._names.get(int(self.ids[rank]))) is not None:
            return str(given)
        return min(filter(None, map(self.text, self.exemplars[rank])), key=len, default=None)

    def ranks(self, ids: np.ndarray) -> np.ndarray:
        """The place of each of the present `ids` among the clusters, largest first; -1 stays."""
        order = np.argsort(self.ids)
        return np.append(-1, order)[np.searchsorted(self.ids[order], ids, "right")]

    def colours(self, ids: np.ndarray) -> np.ndarray:
        """RGB colours, of which no two clusters share one. The smaller clusters are pale."""
        return np.vstack([palette(len(self.ids)), _NOISE])[self.ranks(ids)]

    @staticmethod
    def prominence(counts: np.ndarray) -> np.ndarray:
        """The areas of micro-clusters' dots, from 0 to 1. They shrink where there are many."""
        areas = np.sqrt(counts / counts.max(initial=1))
        return areas * min(1, _FULL_DOTS / max(areas.sum(), 1))

    def tags(self, bounds: np.ndarray, size: np.ndarray) -> list[Tag]:
        """Tags for the largest clusters, given the map's corners and its size in font sizes."""
        names, points = {}, []
        for rank, id_ in enumerate(self.ids[:_MOST_TAGS].tolist()):
            if (point := self._middle(id_)) is not None:
                names[id_] = self.name(rank) or str(id_)
                points.append(point)
        marks = np.concatenate(self.layout[:2])
        return placed(
            names, np.reshape(points, (-1, 2)), marks[~np.isnan(marks[:, 0])], bounds, size
        )

    def _middle(self, id_: int) -> np.ndarray | None:
        """The cluster's point nearest to its median, which even for a ring is on the cluster."""
        centres, samples = self.layout[:2]
        members = (self.state.ids == id_) & ~np.isnan(centres[:, 0])
        if members.any():
            points, weights = centres[members], self.state.counts[members].astype(np.float64)
        else:
            points = samples[(self.labels == id_) & ~np.isnan(samples[:, 0])]
            weights = np.ones(len(points))
        if not len(points):
            return None
        median = np.quantile(points, 0.5, axis=0, weights=weights, method="inverted_cdf")
        return points[np.argmin(np.abs(points - median).sum(axis=1))]


def palette(count: int) -> np.ndarray:
    steps = np.arange(max(count - len(_STRONG), 0))
    pale = np.c_[steps * _GOLDEN_TURN % 1, 0.3 + steps % 3 * 0.06, 0.9 - steps % 2 * 0.1]
    return np.vstack([_STRONG[:count], hsv_to_rgb(pale)])


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _rows(X: Any) -> Any:
    X = features_of(X)
    return as_rows(np.asarray(X).astype(np.float64, copy=False) if is_frame(X) else X)


def _checked_coordinates(coordinates: Any, n_rows: int | None) -> np.ndarray:
    if n_rows is None:
        raise ValueError("coordinates are the places of the rows of X, so X must be given too")
    points = np.array(to_host(_rows(coordinates)), np.float64)
    if points.shape != (n_rows, 2):
        raise ValueError(f"coordinates must have the shape ({n_rows}, 2), not {points.shape}")
    points[~np.isfinite(points).all(axis=1)] = np.nan
    return points
