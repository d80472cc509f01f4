"""`scale="unit"` and `scale="standard"`."""

from typing import NamedTuple

import numpy as np

from codas_gpu.core.distance import distance
from codas_gpu.runtime.jit import frozen, kernel


class Scaling(NamedTuple):
    """The map from the user's space to that of the centres."""

    kind: str | None = None
    mean: np.ndarray | None = None  # for "standard" alone, as is `deviation`
    deviation: np.ndarray | None = None

    @classmethod
    def fitted(cls, kind: str | None, sample: np.ndarray) -> "Scaling":
        if kind != "standard":
            return cls(kind)
        sample = sample.astype(np.float64)
        # A cumulative sum runs in row order, where `sum` may add in pairs.
        mean = np.cumsum(sample, axis=0)[-1] / len(sample)
        deviation = np.sqrt(np.cumsum((sample - mean) ** 2, axis=0)[-1] / len(sample))
        varies = (sample.min(axis=0) < sample.max(axis=0)) & (deviation > 0)
        return cls(kind, mean, np.where(varies, deviation, 1.0))

    def apply(self, samples: np.ndarray) -> np.ndarray:
        """Host samples in the space of the centres."""
        if self.kind is None:
            return samples
        scaled = np.empty(samples.shape)
        scale(frozen(samples), *self.moments(samples.shape[1]), scaled)
        return frozen(scaled)

    def undo(self, centres: np.ndarray) -> np.ndarray:
        """Centres in the input's units. The lengths that "unit" removed cannot be restored."""
        if self.mean is None or self.deviation is None:
            return centres
        return centres * self.deviation + self.mean

    def moments(self, n_features: int) -> tuple[np.ndarray, np.ndarray]:
        """The `mean` and `deviation` that `scale` takes."""
        if self.mean is None or self.deviation is None:
            return np.zeros(n_features), np.empty(0)
        return self.mean, self.deviation


@kernel
def scale(samples: np.ndarray, mean: np.ndarray, deviation: np.ndarray, out: np.ndarray) -> None:
    """Standardise the rows or, with a mean of 0 and no deviations, bring them to length 1."""
    for row in range(len(samples)):
        if len(deviation):
            for column in range(samples.shape[1]):
                out[row, column] = (samples[row, column] - mean[column]) / deviation[column]
        else:
            length = np.sqrt(distance(samples[row], mean)) or 1.0
            for column in range(samples.shape[1]):
                out[row, column] = np.float64(samples[row, column]) / length
