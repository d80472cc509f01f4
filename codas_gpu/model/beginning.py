"""Models that have learned nothing yet: one for a stream, and one for a whole input."""

from collections.abc import Callable

import numpy as np

from codas_gpu.core.parameters import LARGEST_COUNT, Parameters
from codas_gpu.core.state import State
from codas_gpu.engine.learner import Learner
from codas_gpu.model.clock import Clock
from codas_gpu.model.history.assembly import blank_history
from codas_gpu.model.snapshot import Snapshot, Tuning
from codas_gpu.model.tuning.given_link import suited_to_link
from codas_gpu.model.tuning.kept_rows import capacity
from codas_gpu.model.tuning.sampling import Sample
from codas_gpu.model.tuning.schedule import Schedule
from codas_gpu.model.tuning.starting import first_rules, first_scaling, radius_for, scaling_of_whole
from codas_gpu.model.tuning.survey import Survey, survey

_FEWEST_SURVEYED = 256  # rows, however short the half-life


def for_stream(parameters: Parameters, n_features: int) -> Snapshot:
    state, rules, clock = State.empty(n_features), first_rules(parameters, whole=False), Clock()
    is_fixed = parameters.all_given and parameters.scale != "standard"
    return Snapshot(
        parameters,
        rules,
        first_scaling(parameters, n_features),
        state,
        clock,
        blank_history(state, rules, clock),
        None if is_fixed else Tuning.begun(parameters, Schedule(), n_features),
    )


def for_whole(
    parameters: Parameters, sample: Sample, new_learner: Callable[[], Learner]
) -> tuple[Snapshot, tuple[np.ndarray, Survey] | None]:
    """A model whose scaling and radius suit the sample; and the rows and survey that chose them."""
    n_features = sample.rows.shape[1]
    snapshot = for_stream(parameters, n_features)
    rules, scaling, surveyed = first_rules(parameters, whole=True), snapshot.scaling, None
    if parameters.needs_sample:
        _require_rows(len(sample.rows), fewest=1 if parameters.radius else 2)
        scaling = scaling_of_whole(parameters, sample)
    if parameters.radius is None:
        sample = sample.at_most(_surveyed_rows(parameters, n_features))
        teaching = sample.without_blanks(scaling)
        rows, _, weights = teaching if len(teaching.rows) else sample
        least = (parameters.min_samples or 0) * len(rows) / _most_mass(parameters, sample)
        samples, learner = scaling.apply(rows), new_learner()
        found = survey(samples, learner.neighbours, least, weights)
        surveyed = rows, suited_to_link(found, parameters, least, learner)
        rules = rules._replace(radius=radius_for(surveyed[1], samples))
    schedule = Schedule(due=LARGEST_COUNT, whole=True)
    tuning = None if parameters.all_given else Tuning.begun(parameters, schedule, n_features)
    return snapshot._replace(rules=rules, scaling=scaling, tuning=tuning), surveyed


def _surveyed_rows(parameters: Parameters, n_features: int) -> int:
    """As many rows as the model will keep, so that the radius suits the density that it sees."""
    if isinstance(parameters.half_life, int):
        return min(capacity(n_features), max(2 * parameters.half_life, _FEWEST_SURVEYED))
    return capacity(n_features)


def _most_mass(parameters: Parameters, sample: Sample) -> int:
    """About the most rows that the model will remember at once."""
    n_rows = int(sample.positions[-1]) + 1  # the sample reaches almost to the input's end
    return (
        min(n_rows, 2 * parameters.half_life) if isinstance(parameters.half_life, int) else n_rows
    )


def _require_rows(n_rows: int, fewest: int) -> None:
    if n_rows < fewest:
        raise ValueError(
            f"cannot calibrate on {n_rows} sample{'s' * (n_rows != 1)}: "
            f"give at least {fewest} rows, or a radius"
        )
