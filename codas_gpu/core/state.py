"""What a model has learned, in NumPy arrays: the form in which it moves between backends."""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.parameters import Rules


class Membership(NamedTuple):
    """Which cluster each micro-cluster is in, and what became of the earlier cluster ids."""

    ids: np.ndarray  # (k,) int64; -1 where the micro-cluster is not core
    # (m, 3) int64: an id, the lower id that it was merged into, and the halvings before that merge
    merges: np.ndarray
    next_id: int
    settled: int = 0  # clusters with lower ids were made by a review, and never join each other

    def cluster_ids(self) -> np.ndarray:
        """The present ids, ascending."""
        return np.unique(self.ids[self.ids >= 0])

    def oldest_members(self) -> np.ndarray:
        """For each micro-cluster, the oldest one of its cluster; -1 where it is not core."""
        if not len(self.ids):  # `np.unique` would be a tenth of the time to start a model
            return self.ids.copy()
        _, first, inverse = np.unique(self.ids, return_index=True, return_inverse=True)
        return np.where(self.ids >= 0, first[inverse], -1)

    def resolve(self, labels: np.ndarray) -> np.ndarray:
        """Today's ids for ids handed out earlier; -1 for those that are gone or unknown."""
        if len(self.merges):
            old, new, _ = self.merges[np.argsort(self.merges[:, 0])].T
            # Each round doubles the length of the chains of merges that `new` has followed.
            while not np.array_equal(further := _substitute(new, old, new), new):
                new = further
            labels = _substitute(labels, old, new)
        return np.where(np.isin(labels, self.ids), labels, -1)

    def canonical(self) -> "Membership":
        """The same, with only the merges that lead to a present cluster, each in a single step.

        Backends may order the merges of one sample differently. In this form they all agree.
        """
        merges = self.merges[np.argsort(self.merges[:, 0])]
        merges[:, 1] = self.resolve(merges[:, 0])
        return self._replace(merges=merges[merges[:, 1] >= 0])

    def renumbered(self) -> "Membership":
        """The same clusters with ids 0 to n − 1, in id order, and no merges."""
        present = self.cluster_ids()
        ids = np.where(self.ids >= 0, np.searchsorted(present, self.ids), -1)
        settled = int(np.searchsorted(present, self.settled))
        return Membership(ids, self.merges[:0], len(present), settled)


class State(NamedTuple):
    """The micro-clusters, oldest first, and their clusters."""

    centres: np.ndarray  # (k, d) float64
    counts: np.ndarray  # (k,) int64
    spreads: np.ndarray  # (k,) float64
    membership: Membership
    seen: int  # the samples learned, each counted by its weight
    halvings: int = 0

    @classmethod
    def empty(cls, n_features: int) -> "State":
        nobody = Membership(np.empty(0, np.int64), np.empty((0, 3), np.int64), next_id=0)
        return cls(np.empty((0, n_features)), np.empty(0, np.int64), np.empty(0), nobody, seen=0)

    @property
    def ids(self) -> np.ndarray:
        return self.membership.ids

    def canonical(self) -> "State":
        return self._replace(membership=self.membership.canonical())

    def radii(self, rules: Rules) -> np.ndarray:
        return rules.radii(self.spreads)


def _substitute(values: np.ndarray, old: np.ndarray, new: np.ndarray) -> np.ndarray:
    """`values` with each one that is in the ascending `old` replaced by its entry in `new`."""
    at = np.searchsorted(old, values).clip(max=len(old) - 1)
    return np.where(old[at] == values, new[at], values)
