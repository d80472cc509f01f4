"""The check that sample values are finite and in range."""

import numpy as np

from codas_gpu.runtime.jit import kernel


@kernel
def all_within(values: np.ndarray, largest: float) -> bool:
    """Whether no value is NaN or beyond ±`largest`."""
    within = True
    for at in range(len(values)):
        within &= abs(values[at]) <= largest
    return within
