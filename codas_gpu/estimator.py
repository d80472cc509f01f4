"""The scikit-learn front."""

import os
from collections.abc import Callable
from dataclasses import asdict
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_array, validate_data

from codas_gpu.backends.memory import device_arrays, in_memory_of, on_device, to_host
from codas_gpu.core.parameters import Parameters, values_held
from codas_gpu.errors import CapacityError
from codas_gpu.model import model_file
from codas_gpu.model.frames import (
    column_names,
    features_of,
    has_same_names,
    is_frame,
    refuse_ids_and_times,
)
from codas_gpu.model.input import Batch, checked
from codas_gpu.model.model import Model
from codas_gpu.model.snapshot import Snapshot
from codas_gpu.runtime.locks import ReadWriteLock
from codas_gpu.runtime.writer_lock import only_writer

if TYPE_CHECKING:
    import pyarrow as pa

Learn = Callable[[Model, Batch], Any]


class CODAS(ClusterMixin, BaseEstimator):
    """Clusters a stream online into arbitrary shapes (Hyde and Angelov, 2015).

    Each sample is absorbed by the nearest micro-cluster, or founds one. A micro-cluster with
    enough samples is core, and core micro-clusters that come within reach join into clusters.
    Whatever is not given is tuned, and on a stream tuned again as it grows. A stream's result
    depends on the parameters and on the samples in order, and on nothing else.

    Threads may share an estimator: calls that only read run side by side, and the others in turn.

    Parameters
    ----------
    radius : float, optional
        A micro-cluster's radius.
    min_samples : int, optional
        The count at which a micro-cluster is core.
    link : float, optional
        Core centres closer than this many radii join.
    alpha : float, default=1.0
        In (0, 1]. Below 1, each micro-cluster's radius adapts to its samples.
    half_life : int, timedelta or str, optional
        The samples, or the time (such as "7d"), between halvings of the counts. A time needs
        `timestamps`. By default nothing is forgotten.
    scale : {"unit", "standard", "none"}, optional
        Scale rows to length 1 (cosine geometry), standardise the columns, or leave them alone.
        By default, without a `radius`, columns in wildly different units are standardised.
    backend : {"auto", "cpu", "cuda", "reference"}, default="auto"
        Where the work runs. All give the same result, to the bit.
    compute_labels : bool, default=True
        Whether `fit` and `partial_fit` make a second pass over their rows to set `labels_`.
    max_micro_clusters : int, default=1_000_000
        The sample that would exceed it raises `CapacityError`.

    Attributes
    ----------
    labels_ : array of shape (n_samples,)
        The labels of the last call's rows; -1 is noise.
    micro_centers_, micro_counts_, micro_radii_, micro_labels_ : ndarray
        Copies of the micro-clusters, oldest first. Centres are in the scaled space.
    n_clusters_, n_samples_seen_ : int
    radius_, min_samples_, link_, scale_, backend_
        The values in force.

    Examples
    --------
    >>> from codas_gpu import CODAS
    >>> X = [[0.0], [0.1], [5.0], [5.1], [9.0]]
    >>> CODAS(radius=0.5, min_samples=2).fit_predict(X).tolist()
    [0, 0, 1, 1, -1]
    """

    _model: Model
    _backend: str  # the value of `backend` that `_model` was opened with

    def __init__(
        self,
        radius: float | None = None,
        min_samples: int | None = None,
        link: float | None = None,
        *,
        alpha: float = 1.0,
        half_life: int | timedelta | str | None = None,
        scale: str | None = None,
        backend: str = "auto",
        compute_labels: bool = True,
        max_micro_clusters: int = 1_000_000,
    ) -> None:
        self.radius = radius
        self.min_samples = min_samples
        self.link = link
        self.alpha = alpha
        self.half_life = half_life
        self.scale = scale
        self.backend = backend
        self.compute_labels = compute_labels
        self.max_micro_clusters = max_micro_clusters
        self._lock = ReadWriteLock()

    def fit(
        self, X: Any, y: None = None, sample_weight: Any = None, *, timestamps: Any = None
    ) -> Self:
        """Start afresh, learn the rows in order, and number the clusters from 0.

        `sample_weight` holds whole numbers: how many samples each row stands for. `timestamps` are
        dates and times, or seconds since 1970: one for each row, or one for all.
        """
        self._lock.write(lambda: self._label(self._fit(X, sample_weight, timestamps)))
        return self

    def fit_predict(
        self, X: Any, y: None = None, sample_weight: Any = None, *, timestamps: Any = None
    ) -> Any:
        """`fit`, and return the rows' final labels."""

        def work() -> Any:
            batch = self._fit(X, sample_weight, timestamps)
            self._label(batch)
            return self.labels_ if self.compute_labels else self._model.predict(batch)

        return self._lock.write(work)

    def partial_fit(
        self, X: Any, y: None = None, sample_weight: Any = None, *, timestamps: Any = None
    ) -> Self:
        """Learn the rows in order, after all that came before. The arguments are those of `fit`.

        Only `backend`, `compute_labels` and `max_micro_clusters` may change between calls.
        """
        self._lock.write(lambda: self._label(self._go_on(X, sample_weight, timestamps)[0]))
        return self

    def partial_fit_predict(
        self,
        X: Any,
        y: None = None,
        sample_weight: Any = None,
        *,
        timestamps: Any = None,
        return_scores: bool = False,
    ) -> Any:
        """Learn the rows, and return each one's cluster at its arrival, in one pass.

        Early in a stream these name fragments that merge later; `resolve` brings them up to date.
        With `return_scores`, the result is the labels and each row's score at its arrival: minus
        its distance, in radii, to what was well established by then. Lower is odder.
        """

        def work() -> Any:
            learn = Model.learn_and_score if return_scores else Model.learn
            _, result = self._go_on(X, sample_weight, timestamps, learn)
            self.labels_ = result.labels if return_scores else result
            return tuple(result) if return_scores else result

        return self._lock.write(work)

    def predict(self, X: Any, assign_all: bool = False) -> Any:
        """The cluster of each row's nearest core micro-cluster, or -1 outside its radius.

        With `assign_all`, every row gets that cluster, however far away it is.
        """
        return self._read(lambda model: model.predict(self._rows(X), assign_all))

    def score_samples(self, X: Any) -> Any:
        """Minus each row's distance to its nearest core micro-cluster, in that one's radii."""
        return self._read(lambda model: model.score(self._rows(X)))

    def clusters(self) -> "pa.Table":
        """An Arrow table of the clusters, largest first.

        Its columns are `cluster`, `size` (after forgetting), `micro_clusters`, `first_seen` and
        `last_seen` (rows, or times if there were timestamps), `exemplars` (the rows in the stream
        of up to three typical members) and `center` (in the input's units).
        """
        return self._read(Model.clusters)

    def events(self) -> "pa.Table":
        """An Arrow table of the last 10,000 events at most, oldest first.

        Its columns are `row`, `time`, `event`, `cluster` and `other`. A cluster is "born", is
        "merged" into `other`, is "split" from `other`, or has "died".
        """
        return self._read(Model.events)

    def resolve(self, labels: Any) -> Any:
        """Map ids handed out earlier to today's; -1 for one that is gone or unknown."""
        if on_device(labels):
            labels = device_arrays().adopt(labels)
        return in_memory_of(labels, self._read(lambda model: model.resolve(to_host(labels))))

    def recluster(self, link: float | None = None, min_samples: int | None = None) -> Self:
        """Make the clusters anew with these values, without the data. Tuning leaves them alone.

        This removes `labels_`, which only the data can renew: use `predict`.
        """

        def work() -> None:
            self._fitted().recluster(link, min_samples)
            self.__dict__.pop("labels_", None)

        self._lock.write(work)
        return self

    def freeze(self) -> Self:
        """End tuning, and discard the rows kept for it. Learning goes on as it is set now."""
        self._lock.write(lambda: self._fitted().freeze())
        return self

    def release_memory(self) -> Self:
        """Give back the working memory, on a GPU too. The next call takes what it needs again."""
        self._lock.write(lambda: self._fitted().release())
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state to a file, atomically. It opens on any backend.

        Raises `BlockingIOError` if a running `codas-gpu` command holds the file.
        """
        with only_writer(path):
            model_file.save(self.snapshot(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], backend: str = "auto") -> Self:
        """The estimator that `save` or the command line wrote, ready to predict or to go on."""
        snapshot = model_file.load(path)
        estimator = cls(**asdict(snapshot.parameters), backend=backend)
        estimator._adopt(Model(snapshot, backend))
        return estimator

    def snapshot(self) -> Snapshot:
        """A copy of the whole state, on no backend, for `restore`. Its fields may change."""
        return self._read(Model.snapshot)

    def restore(self, snapshot: Snapshot) -> Self:
        """Go back to a `snapshot` of an estimator with the same parameters. Removes `labels_`."""
        snapshot.parameters.continued(Parameters.of(self))
        self._lock.write(lambda: self._adopt(Model.anywhere(snapshot, self.backend)))
        return self

    def __getstate__(self) -> dict[str, Any]:
        def state() -> dict[str, Any]:
            values = dict(super(CODAS, self).__getstate__())
            if "_model" in values:
                values["_model"] = self._model.snapshot()
            if "labels_" in values:  # so that it unpickles without a GPU
                values["labels_"] = to_host(values["labels_"])
            return values | {"_lock": ReadWriteLock()}

        return self._lock.write(state)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_model" in state:
            state = state | {"_model": Model.anywhere(state["_model"], state["_backend"])}
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _read[T](self, question: Callable[[Model], T]) -> T:
        return self._lock.read(lambda: question(self._model), lambda: self._fitted().settle())

    def _fitted(self) -> Model:
        """The model, on the backend that is now asked for."""
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("this CODAS is not fitted yet; call fit or partial_fit first")
        if self.backend != self._backend:
            self._model, self._backend = Model(self._model.snapshot(), self.backend), self.backend
        return self._model

    def _adopt(self, model: Model) -> None:
        self._model, self._backend = model, self.backend
        self.n_features_in_ = model.n_features
        self.__dict__.pop("labels_", None)
        self.__dict__.pop("feature_names_in_", None)
        if model.feature_names is not None:
            self.feature_names_in_ = np.array(model.feature_names, dtype=object)

    def _fit(self, X: Any, weights: Any, timestamps: Any) -> Batch:
        batch, _ = self._begin(X, weights, timestamps, Model.learn, whole=True)
        self._model.finish()
        return batch

    def _go_on(
        self, X: Any, weights: Any, timestamps: Any, learn: Learn = Model.learn
    ) -> tuple[Batch, Any]:
        """Learn a stream's next call. Returns its batch and what `learn` returns."""
        if not self.__sklearn_is_fitted__():
            return self._begin(X, weights, timestamps, learn, whole=False)
        model = self._fitted()
        if values_held(self) != values_held(model.parameters):  # quicker than checking them
            model.continue_with(Parameters.of(self))
        batch = checked(self._rows(X), weights, timestamps)
        model.end_whole()  # a `fit` may have been interrupted
        return batch, learn(model, batch)

    def _begin(
        self, X: Any, weights: Any, timestamps: Any, learn: Learn, whole: bool
    ) -> tuple[Batch, Any]:
        """Learn a first call with a new model, which replaces the old once it has learned a row."""
        parameters = Parameters.of(self)
        X = features_of(X)
        batch = checked(X if on_device(X) else _as_array(X, self, fewest=1), weights, timestamps)
        refuse_ids_and_times(X, batch.rows)
        if whole and batch.weights is not None and not batch.weights.any():
            raise ValueError("every sample_weight is zero, so there is nothing to fit")
        model = Model.start(parameters, batch, self.backend, whole=whole)
        model.feature_names = column_names(X)
        try:
            return batch, learn(model, batch)
        except CapacityError:
            model.end_whole()
            raise
        finally:
            if model.seen:
                self._adopt(model)

    def _label(self, batch: Batch) -> None:
        self.__dict__.pop("labels_", None)
        if self.compute_labels:
            self.labels_ = self._model.predict(batch)

    def _rows(self, X: Any) -> Any:
        """Rows whose columns are those of the fit, as scikit-learn checks it."""
        if on_device(X):
            return X
        if _is_plain(X) and self._model.feature_names is None and X.shape[1] == self.n_features_in_:
            return X
        X = features_of(X, self.n_features_in_)
        rows = _as_array(X, self, fewest=0)  # a poll of a quiet stream brings no rows
        if not has_same_names(X, self._model.feature_names):
            validate_data(self, X if is_frame(X) else rows, reset=False, skip_check_array=True)
        return rows

    @property
    def micro_centers_(self) -> np.ndarray:
        return self._read(lambda model: model.state().centres)

    @property
    def micro_counts_(self) -> np.ndarray:
        return self._read(lambda model: model.learner.counts())

    @property
    def micro_radii_(self) -> np.ndarray:
        return self._read(lambda model: model.rules.radii(model.learner.spreads()))

    @property
    def micro_labels_(self) -> np.ndarray:
        return self._read(lambda model: model.learner.membership().ids)

    @property
    def n_clusters_(self) -> int:
        return self._read(lambda model: model.sizes()[1])

    @property
    def n_samples_seen_(self) -> int:
        return self._read(lambda model: model.seen)

    @property
    def radius_(self) -> float:
        return self._read(lambda model: model.rules.radius)

    @property
    def min_samples_(self) -> int:
        return self._read(lambda model: model.rules.min_samples)

    @property
    def link_(self) -> float:
        return self._read(lambda model: model.rules.link)

    @property
    def scale_(self) -> str:
        return self._read(lambda model: model.scaling.kind or "none")

    @property
    def backend_(self) -> str:
        return self._read(lambda model: model.learner.name)


def _is_plain(X: Any) -> bool:
    """Whether `X` can do without scikit-learn's checks, which take longer than a small batch."""
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "biuf"


def _as_array(X: Any, estimator: CODAS, fewest: int) -> Any:
    """Any container that scikit-learn takes, as an array in which a missing value is NaN."""
    if _is_plain(X) and X.size:
        return X
    if np.ma.is_masked(X):
        X = X.astype(np.float64).filled(np.nan)
    rows = check_array(
        X, "csr", ensure_all_finite=False, ensure_min_samples=fewest, estimator=estimator
    )
    return rows.astype(np.float64) if rows.dtype == object else rows
