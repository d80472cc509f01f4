"""Says, once and early, when a model is degenerate: one cluster, none, or all founders.

Each symptom also occurs in a healthy stream: many clusters begin with a micro-cluster for every
sample and no cluster at all, and sorted input begins with one. So a symptom is only reported when
a second look confirms it. None of this affects the model.
"""

import inspect
import warnings
from typing import NamedTuple

import numpy as np

from codas_gpu.core.parameters import (
    DEFAULT_MIN_SAMPLES,
    LARGEST_COUNT,
    MOST_MICRO_CLUSTERS,
    Parameters,
    Rules,
)
from codas_gpu.core.state import State
from codas_gpu.engine.learner import Learner, learn_all
from codas_gpu.errors import ParameterWarning
from codas_gpu.model.input import Batch
from codas_gpu.model.stream import RunningStream
from codas_gpu.model.tuning.grouping import grouping
from codas_gpu.model.tuning.sampling import sample_positions
from codas_gpu.model.tuning.starting import radius_for
from codas_gpu.model.tuning.survey import survey

_FIRST_LOOK = 1000  # samples; the next look comes when their number has doubled
_FIRST_LOOK_IF_TUNED = 4000  # a young stream's next review mends most symptoms
# The rows that a second look reads at most, that it waits for on a stream, and that it needs.
_MOST_ROWS, _ENOUGH_ROWS, _FEWEST_ROWS = 1000, 200, 20
_PATIENCE = 16  # or has grown this many times, after a second look that found nothing wrong
_ALMOST_ALL = 0.9
_WELL_FILLED = 16  # a count that shows the radius to be large enough
_SAMPLES_PER_COUNT = 200  # a half-life to suggest, as a multiple of `min_samples`
_HOLLOW = 2  # the factor by which D to the neighbours is greater in a hollow
_ONE_CLOUD = 0.75  # samples are one cloud if tuning puts this share of them in one cluster


class _Suggestion(NamedTuple):
    """What tuning makes of some rows."""

    rules: Rules
    largest_share: float  # of the rows, in one cluster


class Diagnosis:
    """Watches one model, from its start or from when it was loaded, until it has warned."""

    def __init__(self, parameters: Parameters) -> None:
        self._is_tuned = parameters.radius is parameters.min_samples is parameters.link is None
        self._due: float = _FIRST_LOOK_IF_TUNED if self._is_tuned else _FIRST_LOOK
        self._rows: list[np.ndarray] = []  # unscaled; only where tuning keeps none
        self._n_rows = 0

    def note(self, stream: RunningStream, batch: Batch) -> None:
        """Keep some rows of a batch that has been learned, if a second look may need them."""
        if self._lacks_rows(stream, _MOST_ROWS):
            chosen = sample_positions(batch.n_rows, _MOST_ROWS - self._n_rows)
            self._rows.append(batch.on_host(chosen))
            self._n_rows += len(chosen)

    def look(self, stream: RunningStream) -> None:
        """Judge a stream if that is due. A whole input is judged only at its end."""
        is_whole = stream.tuner and stream.tuner.schedule.whole
        is_due = stream.learner.seen >= self._due and not is_whole
        if is_due and not self._lacks_rows(stream, _ENOUGH_ROWS):
            self._due = 2 * stream.learner.seen
            self._judge(stream, final=False)

    def samples_until_due(self, stream: RunningStream) -> int:
        """How many may be learned before the next `look`."""
        return int(min(max(self._due - stream.learner.seen, _ENOUGH_ROWS), LARGEST_COUNT))

    def _lacks_rows(self, stream: RunningStream, wanted: int) -> bool:
        may_need_rows = self._due < np.inf and not stream.tuner and self._n_rows < wanted
        return may_need_rows and stream.learner.sizes()[1] <= 1

    def conclude(self, stream: RunningStream) -> None:
        """Called at the end of a whole input."""
        if self._due < np.inf and stream.learner.seen >= _FEWEST_ROWS:
            self._judge(stream, final=True)
        self._stop()

    def _stop(self) -> None:
        self._due, self._rows, self._n_rows = np.inf, [], 0

    def _judge(self, stream: RunningStream, final: bool) -> None:
        learner = stream.learner
        (n_micro, n_clusters), mass = learner.sizes(), int(learner.counts().sum())
        finding = None
        if n_micro >= max(_FEWEST_ROWS, _ALMOST_ALL * mass):
            finding = self._all_founders(learner)
        if n_clusters > 1:
            self._rows, self._n_rows = [], 0
        elif mass < _FEWEST_ROWS and not final and isinstance(learner.rules.half_life, int):
            finding = self._too_forgetful(learner.rules)
        elif not finding:
            finding = self._one_cluster(stream) if n_clusters else self._no_cluster(stream, final)
        if finding:
            self._stop()
            _warn(f"after {learner.seen:,} samples, {finding}")

    def _too_forgetful(self, rules: Rules) -> str:
        count = DEFAULT_MIN_SAMPLES if self._is_tuned else rules.min_samples
        return (
            f"there is no cluster that lasts, with half_life={rules.half_life}. "
            f"Try half_life={_SAMPLES_PER_COUNT * count}, so that counts can grow."
        )

    def _all_founders(self, learner: Learner) -> str | None:
        state, rules = learner.state(), learner.rules
        rows = state.centres[sample_positions(len(state.counts), _MOST_ROWS)]
        # Among many small clusters, some samples are absorbed and few lie just beyond the radius.
        # A spread times its count is r·r plus the D of each absorbed sample, so copies add nothing.
        absorbing = np.mean(state.spreads * state.counts > 1.001 * rules.squared_radius)
        nearest = learner.neighbours(rows[::4], state.centres, 2, 4 * rules.squared_radius)
        if np.mean(nearest.who[:, 1] >= 0) < absorbing:
            return None
        return (
            "almost every sample has founded a micro-cluster of its own, with "
            f"radius={rules.radius:.4g}. {self._advice(_suggestion(rows, learner))}"
        )

    def _no_cluster(self, stream: RunningStream, final: bool) -> str | None:
        learner, rules = stream.learner, stream.learner.rules
        fullest = int(learner.counts().max(initial=0))
        has_levelled_off = learner.halvings >= 4
        if not (final or has_levelled_off or 8 * fullest < rules.min_samples):
            return None
        finding = (
            f"there is no cluster: the fullest micro-cluster has {fullest:,}, and "
            f"min_samples={rules.min_samples}."
        )
        enough = _WELL_FILLED * rules.min_samples
        if isinstance(rules.half_life, int) and rules.half_life < enough <= learner.seen:
            return self._too_forgetful(rules)
        rows = self._recent_rows(stream) if fullest < _WELL_FILLED else None
        if rows is None:
            return f"{finding} Try min_samples={max(2 if fullest > 1 else 1, fullest // 8)}."
        return f"{finding} {self._advice(_suggestion(rows, learner))}"

    def _one_cluster(self, stream: RunningStream) -> str | None:
        learner, rules = stream.learner, stream.learner.rules
        counts = learner.counts()
        if counts[learner.membership().ids >= 0].sum() < _ALMOST_ALL * counts.sum():
            return None  # it may be the first of many
        finding = f"all is one cluster, with radius={rules.radius:.4g} and link={rules.link:.4g}."
        rows = self._recent_rows(stream)
        if rows is None:
            return None
        suggestion = _suggestion(rows, learner)
        agrees = (
            suggestion.largest_share > _ONE_CLOUD and rules.radius < 10 * suggestion.rules.radius
        )
        # Tuning is bound to agree with itself, so a tuned cluster must also look like one cloud.
        if agrees and not (self._is_tuned and _is_hollow(rows, learner)):
            # These rows really are one cloud. Later ones may not be, but that can wait.
            self._rows, self._n_rows, self._due = [], 0, _PATIENCE * learner.seen
            return None
        return f"{finding} {self._advice(suggestion)}"

    def _recent_rows(self, stream: RunningStream) -> np.ndarray | None:
        """Some scaled rows, if there are enough different ones to tune on."""
        if stream.tuner:
            rows = stream.tuner.rows.kept().rows
            rows = rows[sample_positions(len(rows), _MOST_ROWS)]
        elif self._rows:
            rows = np.concatenate(self._rows, dtype=np.float64)
        else:
            return None
        usable = len(rows) >= _FEWEST_ROWS and (rows != rows[0]).any()
        return stream.scaling.apply(rows) if usable else None

    def _advice(self, suggestion: _Suggestion) -> str:
        radius, min_samples, link = suggestion.rules[:3]
        if self._is_tuned:
            return (
                "If there are clusters that tuning has missed, look for a column that hides them, "
                "choose a scale, or give a radius."
            )
        return (
            f"Try radius={radius:.4g}, min_samples={min_samples}, link={link:.4g}, "
            "or leave all three out to have them tuned."
        )


def _is_hollow(rows: np.ndarray, learner: Learner) -> bool:
    """Whether the rows are sparser at their mean than around almost any of them."""
    places = np.vstack([rows.mean(axis=0), rows[::10]])
    at_mean, *at_rows = learner.neighbours(places, rows, _FEWEST_ROWS // 2).squares[:, -1]
    return bool(at_mean > _HOLLOW * np.quantile(at_rows, _ALMOST_ALL))


def _suggestion(rows: np.ndarray, learner: Learner) -> _Suggestion:
    """Tune on scaled rows, for a stream as long as the learner's."""
    found = survey(rows, learner.neighbours)
    rules = Rules(radius_for(found, rows), LARGEST_COUNT, alpha=learner.rules.alpha)
    trial = learner.restarted(State.empty(rows.shape[1]), rules)
    learn_all(trial, rows, None, MOST_MICRO_CLUSTERS)
    growth = max(1.0, int(learner.counts().sum()) / len(rows))
    state = trial.state()
    groups, min_samples, link = grouping(
        found, state, rules, Parameters(), growth, trial.neighbours
    )
    rules = rules._replace(min_samples=int(min_samples), link=float(link))
    if groups is None:
        trial.rebuild(rules, allowance=False)
        groups = trial.membership().ids
    sizes = np.bincount(groups[groups >= 0], state.counts[groups >= 0], minlength=1)
    return _Suggestion(rules, sizes.max() / len(rows))


def _warn(message: str) -> None:
    """Warn at the line that called this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("codas_gpu."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ParameterWarning, stacklevel=level)
