"""The radius for a given `link`.

A survey's radius suits a review's own grouping, which can follow any border. With a given link the
plain rules make the clusters, and the radius also sets their reach, so several are tried.
"""

import numpy as np

from codas_gpu.core.parameters import (
    LARGEST_COUNT,
    LARGEST_VALUE,
    MOST_MICRO_CLUSTERS,
    SMALLEST_RADIUS,
    Parameters,
    Rules,
)
from codas_gpu.core.state import State
from codas_gpu.engine.learner import Learner, learn_all
from codas_gpu.model.tuning.grouping import best_score
from codas_gpu.model.tuning.survey import Survey

_FACTORS = np.array([0.4, 0.5, 0.6, 0.7, 0.85, 1, 1.2, 1.45, 1.75, 2.1])  # of the survey's radius
_GOOD_ENOUGH = 0.02  # below the best score


def suited_to_link(found: Survey, given: Parameters, least: float, learner: Learner) -> Survey:
    """The survey, with the radius at which the plain rules come nearest to its groups.

    `least` is a given `min_samples`, in rows of the sample. `learner` only lends its backend.
    """
    if given.link is None or given.radius is not None or found.radius is None:
        return found
    count = max(round(least), 1) if given.min_samples else None
    radii, scores = (found.radius * _FACTORS).clip(SMALLEST_RADIUS, LARGEST_VALUE), []
    for radius in radii.tolist():
        rules = Rules(radius, LARGEST_COUNT, alpha=given.alpha)
        trial = learner.restarted(State.empty(found.points.shape[1]), rules)
        learn_all(trial, found.points, found.copies, MOST_MICRO_CLUSTERS)
        scores.append(best_score(found, trial.state(), radius, count, given.link, trial.neighbours))
    good = radii[np.array(scores) >= max(scores) - _GOOD_ENOUGH].tolist()
    return found._replace(radius=good[len(good) // 2], radii=(good[0], good[-1]))
