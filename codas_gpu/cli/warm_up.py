"""Loads compiled code while a pipe is still silent, so that its first rows need not wait for it."""

import warnings
from dataclasses import replace

import numpy as np

from codas_gpu.core.parameters import Parameters
from codas_gpu.model.model import Model

_WIDTHS = (2, 64)  # few features and many take different code
_ROWS = 40  # enough for the first few reviews


def warm_up(parameters: Parameters, n_features: int | None, backend: str) -> None:
    """Learn and label some rows with these parameters."""
    parameters = replace(parameters, half_life=None, max_micro_clusters=_ROWS)
    for width in [n_features] if n_features else _WIDTHS:
        rows = np.random.default_rng(0).standard_normal((_ROWS, width))
        with warnings.catch_warnings(action="ignore"):
            model = Model.for_stream(parameters, width, backend)
            model.learn(rows)
            model.predict(rows)
