"""CODAS in plain NumPy, one sample at a time: the definition that every backend must equal.

It shares no logic with the engine. The steps are numbered as in docs/algorithm.md.
"""

import numpy as np


def distance(x: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The squared distance D from `x` to each centre, summed in 32 lanes and then as a tree."""
    squares = (x - centres) ** 2
    lanes = np.zeros((len(centres), 32))
    for start in range(0, squares.shape[1], 32):
        block = squares[:, start : start + 32]
        lanes[:, : block.shape[1]] += block
    for half in (16, 8, 4, 2, 1):
        lanes[:, :half] += lanes[:, half : 2 * half]
    return lanes[:, 0]


class Reference:
    """Micro-clusters, oldest first. One is core when its id is not -1."""

    def __init__(
        self,
        n_features: int,
        radius: float,
        min_samples: int = 5,
        link: float = 1.5,
        alpha: float = 1.0,
        half_life: int | None = None,
    ) -> None:
        self.radius, self.min_samples, self.link = radius, min_samples, link
        self.alpha, self.half_life = alpha, half_life
        self.centres, self.spreads = np.empty((0, n_features)), np.empty(0)
        self.counts, self.ids = np.empty(0, np.int64), np.empty(0, np.int64)
        self.seen = self.halvings = self.next_id = 0
        self.settled = 0  # clusters with ids below this were made by a review
        self.merged: dict[int, int] = {}  # the id that each former id was merged into
        self.merged_at: dict[int, int] = {}  # and the number of halvings before that

    def squared_radius(self, i: int) -> float:
        return self.alpha * (self.radius * self.radius) + (1 - self.alpha) * self.spreads[i]

    def squared_reach(self) -> float:
        return (self.link * self.radius) * (self.link * self.radius)

    def learn(self, x: np.ndarray, weight: int = 1) -> int:
        """Apply steps 1 to 5 to a float64 sample, and return its arrival label."""
        i = self.take(x, weight)
        label = int(self.ids[i])  # step 4
        while self.half_life and self.halvings < self.seen // self.half_life:
            self.halve()  # step 5
        return label

    def absorber(self, x: np.ndarray) -> tuple[int, float]:
        """Step 1: the nearest micro-cluster and its D if that is below q, or else -1 and inf."""
        D = distance(x, self.centres)
        i = int(np.argmin(D)) if len(D) else -1
        return (i, D[i]) if i >= 0 and D[i] < self.squared_radius(i) else (-1, np.inf)

    def take(self, x: np.ndarray, weight: int = 1) -> int:
        """Apply steps 1 to 3, and return the micro-cluster that took the sample."""
        i, D = self.absorber(x)
        if i >= 0:  # step 2: absorb
            self.counts[i] += weight
            w = weight / self.counts[i]
            if self.squared_radius(i) / 4 < D:
                self.centres[i] += (x - self.centres[i]) * w
            self.spreads[i] += (D - self.spreads[i]) * w
        else:  # step 2: found
            i = len(self.centres)
            self.centres, self.counts, self.spreads, self.ids = (
                np.vstack([self.centres, x]),
                np.append(self.counts, weight),
                np.append(self.spreads, self.radius * self.radius),
                np.append(self.ids, -1),
            )
        if self.ids[i] >= 0 or self.counts[i] >= self.min_samples:  # step 3: join
            near = distance(self.centres[i], self.centres) < self.squared_reach()
            joined = np.unique(self.ids[near & (self.ids >= 0)]).tolist()
            if settled := [id_ for id_ in joined if id_ < self.settled]:  # at most one of those
                chosen = self.ids[i] if self.ids[i] in settled else min(settled)
                joined = [id_ for id_ in joined if id_ == chosen or id_ not in settled]
            self.ids[i] = self.keep_lowest(joined)
            self.ids[np.isin(self.ids, joined)] = self.ids[i]
        self.seen += weight
        return i

    def keep_lowest(self, ids: list[int]) -> int:
        """The lowest of `ids`, with the others merged into it; a new id if there are none."""
        if not ids:
            self.next_id += 1
            return self.next_id - 1
        lowest, *others = sorted(ids)
        self.merged.update(dict.fromkeys(others, lowest))
        self.merged_at.update(dict.fromkeys(others, self.halvings))
        return lowest

    def halve(self) -> np.ndarray:
        """Apply step 5, and return which micro-clusters remain."""
        self.rebuild()
        alive = self.counts // 2 > 0
        self.centres, self.spreads = self.centres[alive], self.spreads[alive]
        self.counts, self.ids = self.counts[alive] // 2, self.ids[alive]
        self.halvings += 1
        for id_ in [id_ for id_, at in self.merged_at.items() if self.halvings - at >= 256]:
            del self.merged[id_], self.merged_at[id_]
        return alive

    def rebuild(self, allowance: bool = True) -> None:
        """Make the clusters, but for settled ones, the components of the core micro-clusters."""
        old, settled = self.ids, (self.ids >= 0) & (self.ids < self.settled)
        core = (self.counts >= self.min_samples) & ~settled
        oldest = np.arange(len(old))  # names each component by its oldest member
        for i in np.flatnonzero(core):
            together = (old == old[i]) & (old >= 0) & allowance
            limit = np.where(together, 2, 1) * self.squared_reach()
            near = oldest[core & (distance(self.centres[i], self.centres) < limit)]
            oldest[np.isin(oldest, near)] = near.min(initial=i)
        offers: dict[int, list[int]] = {int(i): [] for i in np.unique(oldest[core])}
        for id_ in np.unique(old[core & (old >= 0)]):
            totals = np.zeros(len(old), np.int64)
            np.add.at(totals, oldest[core & (old == id_)], self.counts[core & (old == id_)])
            offers[int(np.argmax(totals))].append(int(id_))
        self.ids = np.where(settled, old, -1)
        for component, offered in offers.items():
            self.ids[oldest == component] = self.keep_lowest(offered)

    def nearest_core(self, x: np.ndarray) -> tuple[int, float]:
        """The id of the nearest core micro-cluster, and D/q; or -1 and inf if none is core."""
        core = np.flatnonzero(self.ids >= 0)
        if not len(core):
            return -1, np.inf
        D = distance(x, self.centres[core])
        i = core[np.argmin(D)]
        return int(self.ids[i]), D.min() / self.squared_radius(i)

    def predict(self, x: np.ndarray) -> tuple[int, float]:
        """The label and the score of a float64 sample. D/q is below 1 exactly when D < q."""
        id_, ratio = self.nearest_core(x)
        return id_ if ratio < 1 else -1, -np.sqrt(ratio)

    def resolve(self, label: int) -> int:
        """Today's id for one handed out earlier, or -1 if it is gone."""
        while label in self.merged:
            label = self.merged[label]
        return label if label in self.ids else -1


def unit(x: np.ndarray) -> np.ndarray:
    """The sample at length 1. One of length 0 stays as it is."""
    return x / (np.sqrt(distance(x, np.zeros((1, len(x))))[0]) or 1.0)


def standard(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's mean and deviation, summed in row order."""
    mean = sum(samples[1:], samples[0]) / len(samples)
    deviation = np.sqrt(sum((x - mean) ** 2 for x in samples) / len(samples))
    constant = (samples.min(axis=0) == samples.max(axis=0)) | (deviation == 0)
    return mean, np.where(constant, 1.0, deviation)
