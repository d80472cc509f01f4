"""Choosing the radius, `min_samples` and `link` from the data, without labels.

`sampling` draws a bounded sample, `peaks` groups it by density, and `trials` looks for the values
with which CODAS agrees best with those groups. `review` keeps `min_samples` right on a stream.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from codas_gpu.core.parameters import DEFAULT_LINK, SMALLEST_RADIUS, Parameters, Rules
from codas_gpu.model.input import BadValueError, as_rows, as_samples, refuse_bad_values, to_host
from codas_gpu.model.scaling import Scaling
from codas_gpu.model.tuning.review import Review
from codas_gpu.model.tuning.sampling import STREAM_HEAD, Sampler, sample_positions, sample_rows
from codas_gpu.model.tuning.trials import Trials

__all__ = ["STREAM_HEAD", "Review", "Sampler", "calibrate", "calibrated", "sample_rows"]

_FEWEST_STREAM_ROWS = 10
_FEWEST_REMEMBERED = 256  # however short the half-life, the trials get this many rows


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
    """The values that `CODAS().fit(X)` would choose, from a bounded sample of the rows.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    radius, min_samples, link : optional
        Those that are given are held fixed, and the others are chosen to suit them.
    alpha, half_life, scale
        As for `CODAS`.

    Returns
    -------
    Rules
        A named tuple of `radius`, `min_samples`, `link`, `alpha` and `half_life`.

    Examples
    --------
    >>> from codas_gpu import CODAS, calibrate, datasets
    >>> X, _ = datasets.blobs(1000, n_features=32, n_blobs=10)
    >>> values = calibrate(X, min_samples=5)
    >>> CODAS(values.radius, values.min_samples, values.link).fit(X).n_clusters_
    10
    """
    parameters = Parameters(radius, min_samples, link, alpha, half_life, scale)
    rows = as_rows(X)
    chosen = sample_rows(*rows.shape)
    sample = as_samples(to_host(rows, chosen))
    try:
        refuse_bad_values(sample, 0)
    except BadValueError as error:  # name the row as the caller counts it
        refuse_bad_values(sample[error.row :], int(chosen[error.row]))
    _require_rows(len(rows), whole=True)
    sample = Scaling.fitted(scale, sample).apply(sample)
    return calibrated(sample, len(rows), parameters, whole=True)[0]


def calibrated(
    sample: np.ndarray, n_rows: int, parameters: Parameters, *, whole: bool
) -> tuple[Rules, Review | None]:
    """The rules for a first call of `n_rows` rows, whose scaled `sample_rows` are `sample`.

    `whole` says that no more rows are expected.
    """
    _require_rows(n_rows, whole)
    radius, given, link = parameters.radius, parameters.min_samples, parameters.link
    mass = _peak_mass(n_rows, parameters.half_life)
    if len(sample) > max(mass, _FEWEST_REMEMBERED):
        sample = sample[sample_positions(len(sample), max(mass, _FEWEST_REMEMBERED))]
    size = len(sample)

    if (sample == sample[0]).all():
        if not whole:
            raise ValueError(
                "cannot calibrate on samples that are all the same: "
                "give more rows at first, or a radius"
            )
        any_radius = max(SMALLEST_RADIUS, float(np.abs(sample[0]).max()) / 1000)
        rules = Rules(radius or any_radius, 2, link or DEFAULT_LINK, parameters.alpha)
    else:
        in_sample = given and max(1, _rescaled(given, mass, size))
        fixed = replace(parameters, min_samples=in_sample)
        rules = Trials(sample, fixed, whole, complete=whole and size == n_rows).best()
    least = given or max(2, _rescaled(rules.min_samples, size, mass))
    rules = rules._replace(min_samples=least, half_life=parameters.half_life)
    return rules, None if given else Review(n_rows, mass)


def _require_rows(n_rows: int, whole: bool) -> None:
    fewest = 2 if whole else _FEWEST_STREAM_ROWS
    if n_rows < fewest:
        raise ValueError(
            f"cannot calibrate on {n_rows} sample{'s' * (n_rows != 1)}: "
            f"give at least {fewest} rows at first, or a radius"
        )


def _peak_mass(n_rows: int, half_life: int | None) -> int:
    """About the most that the counts add up to within `n_rows` samples."""
    if not half_life or n_rows <= half_life:
        return n_rows
    halvings, since = divmod(n_rows, half_life)
    before_last = 2 * half_life - (half_life >> (halvings - 1))
    return max(before_last, before_last // 2 + since)


def _rescaled(count: int, among: int, wanted: int) -> int:
    """The same threshold among another number of samples. It lies half a sample below `count`."""
    return (2 * count - 1) * wanted // (2 * among) + 1
