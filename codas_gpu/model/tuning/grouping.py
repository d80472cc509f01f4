"""The clusters, the count and the link that a review chooses for given micro-clusters."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from codas_gpu.core.parameters import DEFAULT_LINK, Parameters, Rules
from codas_gpu.core.state import State
from codas_gpu.model.tuning.survey import Search, Survey
from codas_gpu.model.tuning.trials import Trials


class Grouping(NamedTuple):
    groups: np.ndarray | None
    min_samples: int
    link: float


def grouping(
    found: Survey, state: State, rules: Rules, given: Parameters, growth: float, search: Search
) -> Grouping:
    if found.radius is None or (given.radius and given.min_samples):
        return Grouping(None, given.min_samples or 2, given.link or DEFAULT_LINK)
    share = len(found.rows) / int(state.counts.sum())
    in_sample = given.min_samples and max(1, round(given.min_samples * share))
    fixed = replace(given, radius=rules.radius, min_samples=in_sample, half_life=None)
    best = Trials(found.rows, fixed, whole=True, complete=share >= 1).best()
    return Grouping(None, given.min_samples or max(2, round(best.min_samples / share)), best.link)
