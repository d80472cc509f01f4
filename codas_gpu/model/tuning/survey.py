"""What a sample of rows says about the radius."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from codas_gpu.backends.contract import Neighbours
from codas_gpu.core.parameters import Parameters
from codas_gpu.model.tuning.trials import Trials

Search = Callable[[np.ndarray, np.ndarray, int, float], Neighbours]


class Survey(NamedTuple):
    radius: float | None  # None if all the rows are the same
    radii: tuple[float, float]  # a stream may keep any radius in this range
    rows: np.ndarray


def survey(rows: np.ndarray, search: Search) -> Survey:
    if (rows == rows[0]).all():
        return Survey(None, (0.0, np.inf), rows)
    radius = Trials(rows, Parameters(), whole=True, complete=True).best().radius
    return Survey(radius, (0.9 * radius, 1.1 * radius), rows)
