"""What searches cost, in nominal nanoseconds, counted as they run.

The counts decide which index is used, and when it is chosen again. They affect only speed.
"""

import numpy as np

from codas_gpu.runtime.jit import inline

SPENT, ALLOWED, CANDIDATES = range(3)


def new_meter(allowed: float = np.inf) -> np.ndarray:
    return np.array([0.0, allowed, 0.0])


@inline
def has_time(meter: np.ndarray) -> bool:
    return meter[SPENT] < meter[ALLOWED]


@inline
def charge_candidate(meter: np.ndarray, n_features: int) -> None:
    """For a point that was not ruled out, and so needs the exact distance."""
    meter[SPENT] += 20 + 0.2 * n_features
    meter[CANDIDATES] += 1
