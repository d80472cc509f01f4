"""The scikit-learn front."""

import os
from dataclasses import asdict, fields, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_array, validate_data

from codas_gpu.core.parameters import Parameters
from codas_gpu.model import model_file
from codas_gpu.model.input import answer, device_arrays, on_device, to_host
from codas_gpu.model.model import Model


class CODAS(ClusterMixin, BaseEstimator):
    """Clusters a stream online into arbitrary shapes (Hyde and Angelov, 2015).

    Each sample is absorbed by the nearest micro-cluster, or founds one. A micro-cluster with
    enough samples is core, and core micro-clusters that come within reach join into clusters.
    The result depends on the parameters and on the samples in order, and on nothing else.

    Parameters
    ----------
    radius : float, optional
        A micro-cluster's radius. By default it is calibrated on the first call's rows.
    min_samples : int, optional
        The count at which a micro-cluster is core: 5 with a `radius`, otherwise calibrated.
    link : float, optional
        Core centres closer than this many radii join: 1.5 with a `radius`, otherwise calibrated.
    alpha : float, default=1.0
        In (0, 1]. Below 1, each micro-cluster's radius adapts to its samples.
    half_life : int, optional
        Samples between halvings of the counts. By default nothing is forgotten.
    scale : {"unit", "standard"}, optional
        Scale rows to length 1 (cosine geometry), or standardise the columns.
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
    radius_, min_samples_, link_, backend_
        The values in force.

    Examples
    --------
    >>> from codas_gpu import CODAS
    >>> X = [[0.0], [0.1], [5.0], [5.1], [9.0]]
    >>> CODAS(radius=0.5, min_samples=2).fit_predict(X).tolist()
    [0, 0, 1, 1, -1]
    """

    def __init__(
        self,
        radius: float | None = None,
        min_samples: int | None = None,
        link: float | None = None,
        *,
        alpha: float = 1.0,
        half_life: int | None = None,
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

    def fit(self, X: Any, y: None = None) -> Self:
        """Start afresh, learn the rows in order, and number the clusters from 0."""
        rows, _ = self._learn(X, afresh=True)
        self._model.finish()
        return self._label(rows)

    def fit_predict(self, X: Any, y: None = None) -> Any:
        """`fit`, and return the rows' final labels."""
        self.fit(X)
        return self.labels_ if self.compute_labels else self.predict(X)

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn the rows in order, after all that came before.

        Only `backend`, `compute_labels` and `max_micro_clusters` may change between calls.
        """
        rows, _ = self._learn(X, afresh=False)
        return self._label(rows)

    def partial_fit_predict(self, X: Any, y: None = None) -> Any:
        """Learn the rows, and return each one's cluster at its arrival, in one pass.

        Early in a stream these name fragments that merge later; `resolve` brings them up to date.
        """
        _, self.labels_ = self._learn(X, afresh=False)
        return self.labels_

    def predict(self, X: Any) -> Any:
        """The cluster of each row's nearest core micro-cluster, or -1 outside its radius."""
        return self._fitted.predict(self._rows(X))

    def score_samples(self, X: Any) -> Any:
        """Minus each row's distance to its nearest core micro-cluster, in that one's radii."""
        return self._fitted.score(self._rows(X))

    def resolve(self, labels: Any) -> Any:
        """Map ids handed out earlier to today's; -1 for one that is gone or unknown."""
        if on_device(labels):
            labels = device_arrays().adopt(labels)
        return answer(self._fitted.resolve(to_host(labels)), labels)

    def recluster(self, link: float | None = None, min_samples: int | None = None) -> Self:
        """Rebuild the clusters with new values, without the data. Learning goes on under them.

        This removes `labels_`, which only the data can renew: use `predict`.
        """
        self._fitted.recluster(link, min_samples)
        self.__dict__.pop("labels_", None)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state to a file, atomically. It opens on any backend."""
        model_file.save(self._fitted.snapshot(), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], backend: str = "auto") -> Self:
        """The estimator that `save` or the command line wrote, ready to predict or to go on."""
        snapshot = model_file.load(path)
        return cls(**asdict(snapshot.parameters), backend=backend)._adopt(Model(snapshot, backend))

    def _parameters(self) -> Parameters:
        return Parameters(**{field.name: getattr(self, field.name) for field in fields(Parameters)})

    def _adopt(self, model: Model) -> Self:
        self._model, self._backend = model, self.backend
        self.n_features_in_ = model.n_features
        self.__dict__.pop("labels_", None)
        self.__dict__.pop("feature_names_in_", None)
        if model.feature_names is not None:
            self.feature_names_in_ = np.array(model.feature_names, dtype=object)
        return self

    def _learn(self, X: Any, afresh: bool) -> tuple[Any, Any]:
        if not afresh and self.__sklearn_is_fitted__():
            self._follow_parameters()
            rows = self._rows(X)
            return rows, self._fitted.learn(rows)
        # A refused call leaves this estimator as it was, so a blank one records the columns.
        door = CODAS()
        rows = door._rows(X, reset=True)
        model = Model.start(self._parameters(), rows, self.backend, whole=afresh)
        if hasattr(door, "feature_names_in_"):
            model.feature_names = tuple(door.feature_names_in_)
        try:
            return rows, model.learn(rows)
        finally:
            if model.seen:
                self._adopt(model)

    def _follow_parameters(self) -> None:
        """Take up a new limit, and refuse the changes that a stream cannot follow."""
        for name, old in vars(self._model.parameters).items():
            new = getattr(self, name)
            if new == old:
                continue
            if name != "max_micro_clusters":
                raise ValueError(
                    f"{name} was {old!r} when this stream began, and is now {new!r}. Set it back "
                    "to go on, or call fit to start afresh; recluster changes link and min_samples."
                )
            self._model.parameters = replace(self._model.parameters, max_micro_clusters=new)

    def _label(self, rows: Any) -> Self:
        self.__dict__.pop("labels_", None)
        if self.compute_labels:
            self.labels_ = self._model.predict(rows)
        return self

    def _rows(self, X: Any, reset: bool = False) -> Any:
        """Check the columns as scikit-learn does. The model checks the values."""
        if on_device(X):
            return X
        plain = isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf" and X.size
        if np.ma.is_masked(X):
            X = X.astype(np.float64).filled(np.nan)
        named = hasattr(self, "feature_names_in_")
        if plain and not reset and not named and X.shape[1] == self.n_features_in_:
            return X  # scikit-learn's checks take longer than a small batch does
        fewest = 1 if reset else 0  # a poll of a quiet stream brings no rows
        rows = check_array(X, ensure_all_finite=False, ensure_min_samples=fewest, estimator=self)
        validate_data(
            self, X if hasattr(X, "columns") else rows, reset=reset, skip_check_array=True
        )
        return rows.astype(np.float64) if rows.dtype == object else rows  # None becomes NaN

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    @property
    def _fitted(self) -> Model:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError("this CODAS is not fitted yet; call fit or partial_fit first")
        if self.backend != self._backend:
            self._model, self._backend = Model(self._model.snapshot(), self.backend), self.backend
        return self._model

    @property
    def micro_centers_(self) -> np.ndarray:
        return self._fitted.state().centres

    @property
    def micro_counts_(self) -> np.ndarray:
        return self._fitted.state().counts

    @property
    def micro_radii_(self) -> np.ndarray:
        return self._fitted.state().radii(self._fitted.rules)

    @property
    def micro_labels_(self) -> np.ndarray:
        return self._fitted.state().ids

    @property
    def n_clusters_(self) -> int:
        return self._fitted.sizes()[1]

    @property
    def n_samples_seen_(self) -> int:
        return self._fitted.seen

    @property
    def radius_(self) -> float:
        return self._fitted.rules.radius

    @property
    def min_samples_(self) -> int:
        return self._fitted.rules.min_samples

    @property
    def link_(self) -> float:
        return self._fitted.rules.link

    @property
    def backend_(self) -> str:
        return self._fitted.learner.name
