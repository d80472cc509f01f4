"""Says, once and early, when the given parameters suit the data badly.

Each symptom also occurs in a healthy stream: many clusters begin with a micro-cluster for every
sample and no cluster at all, and sorted input begins with one. So a symptom is only reported
when a second look confirms it.
"""

import inspect
import warnings
from dataclasses import replace

import numpy as np

from codas_gpu.backends.contract import Samples
from codas_gpu.core.parameters import Parameters, Rules
from codas_gpu.core.state import State
from codas_gpu.engine.engine import Learner
from codas_gpu.errors import ParameterWarning
from codas_gpu.model.input import taken, to_host
from codas_gpu.model.tuning import calibrated
from codas_gpu.model.tuning.neighbours import Queries
from codas_gpu.model.tuning.peaks import survey
from codas_gpu.model.tuning.sampling import sample_positions

_FIRST_LOOK = 1000  # samples; the next look comes when their number has doubled
_MOST_ROWS, _FEWEST_ROWS = 1000, 20  # that a second look reads
_ALMOST_ALL = 0.9
_FULL = 16  # a count that shows the radius to be large enough


class Diagnosis:
    def __init__(self, parameters: Parameters, seen: int) -> None:
        self._free = replace(parameters, radius=None, min_samples=None, link=None)
        self._watching = parameters != self._free and seen < _FIRST_LOOK
        self._due = _FIRST_LOOK
        self._rows: list[Samples] = []  # kept while a symptom may need them
        self._room = _MOST_ROWS

    def observe(self, learner: Learner, samples: Samples) -> None:
        """Called after a batch, with its scaled samples."""
        if not self._watching:
            return
        if self._room and (learner.seen < _FIRST_LOOK or learner.sizes()[1] <= 1):
            self._rows.append(taken(samples, sample_positions(len(samples), self._room)))
            self._room -= len(self._rows[-1])
        if learner.seen >= self._due:
            self._due = 2 * learner.seen
            self._judge(learner, final=False)

    def conclude(self, learner: Learner) -> None:
        """Called at the end of a whole input."""
        if self._watching and learner.seen >= _FEWEST_ROWS:
            self._judge(learner, final=True)
        self._stop()

    def _stop(self) -> None:
        self._watching, self._rows = False, []

    def _judge(self, learner: Learner, final: bool) -> None:
        (n_micro, n_clusters), rules = learner.sizes(), learner.rules
        if n_clusters > 1:
            self._rows, self._room = [], _MOST_ROWS
            if n_micro < _ALMOST_ALL * min(learner.seen, rules.half_life or learner.seen):
                return
        state = learner.state()
        finding = self._all_found(state, rules)
        if not finding and n_clusters <= 1:
            finding = (
                self._one_cluster(state, rules) if n_clusters else self._none(state, rules, final)
            )
        if finding:
            self._stop()
            _warn(f"after {state.seen:,} samples, {finding}")

    def _all_found(self, state: State, rules: Rules) -> str | None:
        n_micro = len(state.counts)
        if n_micro < max(_FEWEST_ROWS, _ALMOST_ALL * state.counts.sum()):
            return None
        rows = state.centres[sample_positions(n_micro, _MOST_ROWS)]
        # Among many small clusters, some samples are absorbed and few lie just beyond the radius.
        # A spread times its count is r·r plus the D of each absorbed sample, so copies add nothing.
        absorbing = np.mean(state.spreads * state.counts > 1.001 * rules.squared_radius)
        nearest = Queries(rows[::4]).nearest(state.centres, 2, 4 * rules.squared_radius)
        if np.mean(nearest.who[:, 1] >= 0) < absorbing:
            return None
        return (
            "almost every sample has founded a micro-cluster of its own, with "
            f"radius={rules.radius:.4g}. {self._advice(rows, state)}"
        )

    def _none(self, state: State, rules: Rules, final: bool) -> str | None:
        fullest = int(state.counts.max(initial=0))
        never = rules.half_life and state.seen >= 4 * rules.half_life
        if not (final or never or 8 * fullest < rules.min_samples):
            return None
        finding = (
            f"there is no cluster: the fullest micro-cluster has {fullest:,}, and "
            f"min_samples={rules.min_samples}."
        )
        if rules.half_life and rules.half_life < _FULL * rules.min_samples <= state.seen:
            return f"{finding} Try half_life={200 * rules.min_samples}, so that counts can grow."
        rows = self._kept() if fullest < _FULL else None
        if rows is None:
            return f"{finding} Try min_samples={max(2 if fullest > 1 else 1, fullest // 8)}."
        return f"{finding} {self._advice(rows, state)}"

    def _one_cluster(self, state: State, rules: Rules) -> str | None:
        if state.counts[state.ids >= 0].sum() < _ALMOST_ALL * state.counts.sum():
            return None  # it may be the first of many
        finding = f"all is one cluster, with radius={rules.radius:.4g} and link={rules.link:.4g}."
        rows = self._kept()
        if rows is None:  # a caller that learns row by row shows few of them here
            squares = (state.spreads * state.counts - rules.squared_radius).sum()
            spread = np.sqrt(max(0, squares) / state.counts.sum())
            return f"{finding} Try radius={spread / 3:.4g}." if spread else None
        land = survey(rows, whole=False)
        largest = [np.bincount(groups + 1).max() / len(rows) for groups in land.groupings]
        if max(largest) > 0.75 and rules.radius < 10 * land.far:
            self._stop()  # the samples really are one cloud
            return None
        return f"{finding} {self._advice(rows, state)}"

    def _kept(self) -> np.ndarray | None:
        """The kept rows, if there are enough to calibrate on."""
        if _MOST_ROWS - self._room < _FEWEST_ROWS:
            return None
        rows = np.concatenate([to_host(rows) for rows in self._rows])
        return rows if (rows != rows[0]).any() else None

    def _advice(self, rows: np.ndarray, state: State) -> str:
        rules, _ = calibrated(rows, state.seen, self._free, whole=True)
        return (
            f"Try radius={rules.radius:.4g}, min_samples={rules.min_samples}, link={rules.link}, "
            "or leave all three out to have them calibrated."
        )


def _warn(message: str) -> None:
    """Warn at the line that called this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("codas_gpu."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, ParameterWarning, stacklevel=level)
