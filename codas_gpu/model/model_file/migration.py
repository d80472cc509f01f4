"""Opens files of earlier format versions."""

from dataclasses import replace

import numpy as np

from codas_gpu.core.parameters import Parameters
from codas_gpu.model.clock import Clock
from codas_gpu.model.history.assembly import blank_history
from codas_gpu.model.model_file.checks import check_micro_clusters, is_count, require
from codas_gpu.model.model_file.contents import Arrays, Header, decoded
from codas_gpu.model.snapshot import Snapshot, Tuning
from codas_gpu.model.tuning.kept_rows import capacity
from codas_gpu.model.tuning.schedule import FIRST_REVIEW, Schedule


def from_version_1(header: Header, arrays: Arrays) -> Snapshot:
    """The same model, with no history before this moment.

    A model that was given a radius goes on under the values in force, as it always would have. A
    calibrated one goes on tuning, once it has kept enough new rows to stand for the old ones.
    """
    parameters, seen, merges = Parameters(**header["parameters"]), header["seen"], arrays["merges"]
    require(is_count(seen) and merges.ndim == 2, "counters")
    halvings = Clock().halvings_due(parameters.half_life, seen)
    header = header | {
        "scaling": parameters.scale,
        "settled": 0,
        "halvings": halvings,
        "clock": {"rows": seen},
        "tuning": None,
    }
    merges = np.column_stack([merges, np.full(len(merges), halvings)])
    snapshot = decoded(header, arrays | {"merges": merges})
    state = snapshot.state
    check_micro_clusters(state, snapshot.rules)
    snapshot = snapshot._replace(history=blank_history(state, snapshot.rules, snapshot.clock))
    if parameters.radius is not None:
        return snapshot

    # Version 1 has no review for a count that was given, at the start or to `recluster`.
    count = None if header["review"] else snapshot.rules.min_samples
    given = replace(parameters, min_samples=count, scale=parameters.scale or "none")
    n_features = state.centres.shape[1]
    wait = max(min(int(state.counts.sum()), capacity(n_features)), FIRST_REVIEW)
    schedule = Schedule(due=seen + wait, reviewed_row=seen)
    return snapshot._replace(tuning=Tuning.begun(given, schedule, n_features))
