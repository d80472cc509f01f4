"""What must hold of a loaded model. Compiled code and the screens' bounds rely on it unchecked."""

from typing import Any

import numpy as np

from codas_gpu.core.parameters import LARGEST_COUNT, LARGEST_VALUE, Rules
from codas_gpu.core.ranges import all_between
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import State
from codas_gpu.model.clock import NO_TIME
from codas_gpu.model.history.records import is_valid
from codas_gpu.model.input import MOST_FEATURES
from codas_gpu.model.snapshot import Snapshot, Tuning

_ROUNDING = 1 + 1e-9  # a running mean can round to just outside the range of its values


def check(snapshot: Snapshot) -> None:
    """Raise a `ValueError` that names the first part that is impossible."""
    state, clock, names = snapshot.state, snapshot.clock, snapshot.feature_names
    check_micro_clusters(state, snapshot.rules)
    n_features = state.centres.shape[1]
    _check_scaling(snapshot.scaling, n_features)
    untimed = clock.start == clock.latest == NO_TIME
    timed = all(type(time) is int and abs(time) < LARGEST_COUNT for time in clock[1:])
    require(is_count(clock.rows) and (untimed or (timed and clock.start <= clock.latest)), "clock")
    require(is_valid(snapshot.history, state, clock), "history")
    require(isinstance(snapshot.progress, dict | None), "progress")
    if snapshot.tuning:
        _check_tuning(snapshot.tuning, n_features, clock.rows)
    if names is not None:
        texts = isinstance(names, tuple) and all(isinstance(name, str) for name in names)
        require(texts and len(names) == n_features, "feature names")


def check_micro_clusters(state: State, rules: Rules) -> None:
    centres, counts, spreads, (ids, merges, next_id, settled), seen, halvings = state
    require(None not in rules[:3], "rules")
    require(all(map(is_count, (next_id, settled, seen, halvings))), "counters")
    require(settled <= next_id, "counters")
    require(centres.ndim == 2 and 1 <= centres.shape[1] <= MOST_FEATURES, "centres")
    require(counts.shape == spreads.shape == ids.shape == centres.shape[:1], "array lengths")
    largest = LARGEST_VALUE * _ROUNDING
    require(_holds(centres, np.float64, -largest, largest), "centres")
    require(_holds(spreads, np.float64, 0, rules.squared_radius * _ROUNDING), "spreads")
    require(_holds(counts, np.int64, 1, seen) and sum(counts.tolist()) <= seen, "counts")
    require(_holds(ids, np.int64, -1, next_id - 1), "ids")
    require(np.all(ids[counts >= rules.min_samples] >= 0), "ids")
    require(merges.shape[1:] == (3,) and _holds(merges[:, :2], np.int64, 0, next_id - 1), "merges")
    old, new, when = merges.T
    require(np.all(new < old) and np.all(np.diff(old) > 0), "merges")
    require(not np.isin(old, ids).any() and _holds(when, np.int64, 0, halvings), "merges")


def _check_scaling(scaling: Scaling, n_features: int) -> None:
    kind, mean, deviation = scaling
    if mean is None or deviation is None:
        require(kind in (None, "unit") and mean is deviation, "scaling")
        return
    require(kind == "standard" and mean.shape == deviation.shape == (n_features,), "scaling")
    finite = np.finfo(np.float64)
    require(_holds(mean, np.float64, finite.min, finite.max), "scaling")
    require(_holds(deviation, np.float64, finite.smallest_subnormal, finite.max), "scaling")


def _check_tuning(tuning: Tuning, n_features: int, n_rows: int) -> None:
    rows, positions, weights, keys = tuning.kept
    require(all(type(each) is bool or is_count(each) for each in tuning.schedule), "schedule")
    require(rows.shape[1:] == (n_features,), "kept rows")
    require(positions.shape == weights.shape == keys.shape == rows.shape[:1], "kept rows")
    require(_holds(rows, np.float64, -LARGEST_VALUE, LARGEST_VALUE), "kept rows")
    require(_holds(positions, np.int64, 0, n_rows - 1), "kept rows")
    require(_holds(weights, np.int64, 1, LARGEST_COUNT), "kept rows")
    require(_holds(keys, np.float64, 0, 1), "kept rows")


def is_count(value: Any) -> bool:
    return type(value) is int and 0 <= value <= LARGEST_COUNT


def _holds(values: np.ndarray, dtype: type, low: Any, high: Any) -> bool:
    """Whether the array has this type, and all its values are in this range. NaN is in none."""
    return values.dtype == dtype and all_between(values, low, high)


def require(holds: bool | np.bool, what: str) -> None:
    if not holds:
        raise ValueError(f"invalid {what}")
