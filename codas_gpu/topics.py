"""CODAS as the clusterer of BERTopic's online mode."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from codas_gpu.estimator import CODAS


class OnlineTopics(BaseEstimator):
    """Numbers a model's clusters as `BERTopic.partial_fit` needs them.

    BERTopic binds each label to a topic for good, expects the first batch's labels to have no
    gaps, and takes −1 for noise only if the first batch has it. So clusters are numbered as they
    first get a document, and if the first batch has no noise, its least typical document is noise.

    Parameters
    ----------
    model : CODAS
        The model to learn with, in place. It may have learned already.
    """

    def __init__(self, model: CODAS) -> None:
        self.model = model

    def partial_fit(self, X: Any, y: None = None) -> Self:
        """Learn a batch of embeddings, and set `labels_` to their numbers."""
        self.model.partial_fit(X)
        ids = self.model.labels_.copy() if self.model.compute_labels else self.model.predict(X)
        if not hasattr(self, "numbers_"):
            self.numbers_ = {-1: -1}
            if ids.min() >= 0:
                ids[np.argmin(self.model.score_samples(X))] = -1
        for id_ in np.unique(ids).tolist():
            self.numbers_.setdefault(id_, len(self.numbers_) - 1)
        self.labels_ = self._numbered(ids)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Each embedding's number; −1 for noise, and for a cluster that has had no document."""
        return self._numbered(self.model.predict(X))

    def _numbered(self, ids: np.ndarray) -> np.ndarray:
        return np.array([self.numbers_.get(id_, -1) for id_ in ids.tolist()], np.int64)
