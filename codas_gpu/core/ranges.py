"""The checks that values are in range."""

from typing import Any

import numpy as np

from codas_gpu.runtime.jit import kernel


def all_between(values: np.ndarray, low: Any, high: Any) -> bool:
    """Whether all the values of any array are in this range. NaN is in none."""
    return not values.size or bool(low <= values.min() and values.max() <= high)


@kernel
def all_within(values: np.ndarray, largest: float) -> bool:
    """Whether no value is NaN or beyond ±`largest`."""
    within = True
    for at in range(len(values)):
        within &= abs(values[at]) <= largest
    return within
