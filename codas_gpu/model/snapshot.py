"""Everything that a model is, in plain values: what files, pickles and Dask's tasks carry."""

from dataclasses import replace
from typing import Any, NamedTuple

from codas_gpu.core.parameters import Parameters, Rules
from codas_gpu.core.scaling import Scaling
from codas_gpu.core.state import State
from codas_gpu.model.clock import Clock
from codas_gpu.model.history.records import Records
from codas_gpu.model.tuning.kept_rows import Kept
from codas_gpu.model.tuning.schedule import Schedule


class Tuning(NamedTuple):
    """What a stream that is still tuning itself holds for that."""

    given: Parameters  # what is not tuned, with the values that `recluster` has pinned
    schedule: Schedule
    kept: Kept

    @classmethod
    def begun(cls, given: Parameters, schedule: Schedule, n_features: int) -> "Tuning":
        """Tuning with no rows kept yet. It ignores `max_micro_clusters`, which may change."""
        given = replace(given, max_micro_clusters=Parameters.max_micro_clusters)
        return cls(given, schedule, Kept.none(n_features))


class Snapshot(NamedTuple):
    parameters: Parameters
    rules: Rules
    scaling: Scaling
    state: State
    clock: Clock
    history: Records
    tuning: Tuning | None  # None if nothing is left to tune, and after `freeze`
    feature_names: tuple[str, ...] | None = None
    progress: dict[str, Any] | None = None  # the command line's record of what it has read
