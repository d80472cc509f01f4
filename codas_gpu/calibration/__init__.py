"""Choosing the radius, `min_samples` and `link` from the data."""

from typing import Any

import numpy as np

from codas_gpu.calibration.review import Review
from codas_gpu.calibration.sampling import STREAM_HEAD, Sampler, sample_rows
from codas_gpu.parameters import Parameters, Rules

__all__ = ["STREAM_HEAD", "Review", "Sampler", "calibrate", "calibrated", "sample_rows"]

FEWEST_STREAM_ROWS = 10


def calibrate(
    X: Any,
    radius: float | None = None,
    min_samples: int | None = None,
    link: float | None = None,
    *,
    alpha: float = 1.0,
    half_life: int | None = None,
    scale: str | None = None,
) -> Rules:
    """The values that `CODAS().fit(X)` would use. Those that are given are held fixed."""
    from codas_gpu.model import Model

    parameters = Parameters(radius, min_samples, link, alpha, half_life, scale)
    return Model.start(parameters, X, "cpu", whole=True).rules


def calibrated(
    sample: np.ndarray, n_rows: int, parameters: Parameters, *, whole: bool
) -> tuple[Rules, Review | None]:
    """The rules for a first call of `n_rows` rows, of which `sample` are the scaled sample."""
    fewest = 2 if whole else FEWEST_STREAM_ROWS
    if n_rows < fewest:
        raise ValueError(
            f"cannot calibrate on {n_rows} sample{'s' * (n_rows != 1)}: "
            f"give at least {fewest} rows at first, or a radius"
        )
    rows = sample.astype(np.float64)
    rank = min(32, (len(rows) + 5) // 6)
    some = rows[:: 1 + len(rows) // 50]
    reach = np.median([np.sort(((rows - x) ** 2).sum(axis=1))[rank] for x in some])
    rules = Rules(
        max(float(np.sqrt(reach)), 1e-100),
        parameters.min_samples or max(2, rank * n_rows // (3 * len(rows))),
        parameters.link or 1.6,
        parameters.alpha,
        parameters.half_life,
    )
    return rules, None if parameters.min_samples else Review(1 << n_rows.bit_length())
