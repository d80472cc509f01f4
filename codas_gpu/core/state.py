"""What a model has learned, in NumPy arrays: the form in which it moves between backends."""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.parameters import Rules


class State(NamedTuple):
    """The micro-clusters, oldest first, and the history of the cluster ids."""

    centres: np.ndarray  # (k, d) float64
    counts: np.ndarray  # (k,) int64
    spreads: np.ndarray  # (k,) float64
    ids: np.ndarray  # (k,) int64; -1 where the micro-cluster is not core
    merges: np.ndarray  # (m, 2) int64: an id, and the lower id that it was merged into
    next_id: int
    seen: int

    @classmethod
    def empty(cls, n_features: int) -> "State":
        return cls(
            centres=np.empty((0, n_features)),
            counts=np.empty(0, np.int64),
            spreads=np.empty(0),
            ids=np.empty(0, np.int64),
            merges=np.empty((0, 2), np.int64),
            next_id=0,
            seen=0,
        )

    def radii(self, rules: Rules) -> np.ndarray:
        return np.sqrt(rules.alpha * rules.squared_radius + (1 - rules.alpha) * self.spreads)

    def cluster_ids(self) -> np.ndarray:
        """The present ids, ascending."""
        return np.unique(self.ids[self.ids >= 0])

    def oldest_members(self) -> np.ndarray:
        """For each micro-cluster, the oldest one of its cluster; -1 where it is not core."""
        _, first, inverse = np.unique(self.ids, return_index=True, return_inverse=True)
        return np.where(self.ids >= 0, first[inverse], -1)

    def resolve(self, labels: np.ndarray) -> np.ndarray:
        """Today's ids for ids handed out earlier; -1 for those that are gone or unknown."""
        if len(self.merges):
            old, new = self.merges[np.argsort(self.merges[:, 0])].T
            # Each round doubles the length of the chains of merges that `new` has followed.
            while not np.array_equal(further := _substitute(new, old, new), new):
                new = further
            labels = _substitute(labels, old, new)
        return np.where(np.isin(labels, self.ids), labels, -1)

    def pruned(self) -> "State":
        """The same state, with only the merges that lead to a present cluster, each in one step."""
        old = np.sort(self.merges[:, 0])
        new = self.resolve(old)
        return self._replace(merges=np.column_stack([old, new])[new >= 0])

    def renumbered(self) -> "State":
        """The same clusters with ids 0 to n − 1, in id order, and no history."""
        present = self.cluster_ids()
        ids = np.where(self.ids >= 0, np.searchsorted(present, self.ids), -1)
        return self._replace(ids=ids, merges=self.merges[:0], next_id=len(present))


def _substitute(values: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    at = np.searchsorted(old, values).clip(max=len(old) - 1)
    return np.where(old[at] == values, new[at], values)
