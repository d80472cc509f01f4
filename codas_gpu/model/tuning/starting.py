"""The scaling and the rules with which a model begins."""

from math import isqrt

import numpy as np

from codas_gpu.core.parameters import (
    DEFAULT_LINK,
    DEFAULT_MIN_SAMPLES,
    LARGEST_COUNT,
    LARGEST_VALUE,
    SMALLEST_RADIUS,
    Parameters,
    Rules,
)
from codas_gpu.core.scaling import Scaling
from codas_gpu.model.tuning.sampling import Sample
from codas_gpu.model.tuning.survey import Survey
from codas_gpu.model.tuning.units import in_different_units

_MOMENT_WORK = 16_000_000_000  # rows² × features; see docs/algorithm.md


def first_rules(given: Parameters, whole: bool) -> Rules:
    """The rules before the first review.

    Without a radius, each different row founds a micro-cluster, and none is core. Nor is any core
    while a `whole` input is learned whose last review will choose the count.
    """
    waits = whole or given.radius is None
    return Rules(
        given.radius or SMALLEST_RADIUS,
        given.min_samples or (LARGEST_COUNT if waits else DEFAULT_MIN_SAMPLES),
        given.link or DEFAULT_LINK,
        given.alpha,
        given.half_life,
    )


def first_scaling(given: Parameters, n_features: int) -> Scaling:
    """The scaling of a stream before its first review."""
    if given.scale == "standard":
        return Scaling("standard", np.zeros(n_features), np.ones(n_features))
    return Scaling("unit" if given.scale == "unit" else None)


def chosen_scaling(given: Parameters, rows: np.ndarray) -> Scaling:
    """The scaling for a stream of which `rows` are a sample."""
    automatic = given.scale is None and given.radius is None
    if given.scale == "standard" or (automatic and in_different_units(rows)):
        return Scaling.fitted("standard", rows)
    return first_scaling(given, rows.shape[1])


def scaling_of_whole(given: Parameters, sample: Sample) -> Scaling:
    """The scaling for a whole input."""
    return chosen_scaling(given, sample.at_most(isqrt(_MOMENT_WORK // sample.rows.shape[1])).rows)


def radius_for(found: Survey, rows: np.ndarray) -> float:
    """The survey's radius. Any will do for rows that are all the same."""
    radius = found.radius or float(np.abs(rows[0]).max()) / 1000
    return float(np.clip(radius, SMALLEST_RADIUS, LARGEST_VALUE))
