"""Each sample's nearest core micro-cluster."""

from functools import partial
from typing import Any

import numpy as np

from codas_gpu.backends.contract import Nearest
from codas_gpu.backends.cpu.index import plans
from codas_gpu.backends.cpu.index.frame import evenly
from codas_gpu.backends.cpu.index.meter import has_time
from codas_gpu.backends.cpu.index.search import nearest
from codas_gpu.backends.cpu.index.shared import SharedIndex
from codas_gpu.backends.cpu.micro import Micro, squared_radius
from codas_gpu.runtime.jit import frozen, kernel

_FEWEST_TO_TRY = 4 * plans.PROBES  # samples; fewer may be unlike those to come


@kernel
def predict(
    micro: Micro,
    samples: np.ndarray,
    cutoff: float,
    found: np.ndarray,
    ratios: np.ndarray,
    index: Any,
) -> None:
    """Write each sample's nearest core micro-cluster with D below `cutoff`, and its D/q.

    They are -1 and inf where there is none. A trial stops early, when its meter runs out.
    """
    for row in range(len(samples)):
        if not has_time(index.cursor.meter):
            return
        i, D = nearest(index, micro, samples, row, cutoff, np.bool_(True))
        found[row], ratios[row] = i, D / squared_radius(micro, i) if i >= 0 else np.inf


def nearest_core(shared: SharedIndex, micro: Micro, samples: np.ndarray, cutoff: float) -> Nearest:
    found, ratios = np.empty(len(samples), np.int32), np.empty(len(samples))

    def work(index: Any, rows: slice) -> None:
        predict(micro, samples[rows], cutoff, found[rows], ratios[rows], index)

    shared.search(work, len(samples))
    return Nearest(found, ratios)


def plan_for(
    micro: Micro,
    members: np.ndarray,
    samples: np.ndarray,
    present: tuple[plans.Plan, Any] | None = None,
) -> plans.Plan:
    """The best plan for finding the nearest of the `members` within a radius of such samples."""
    radius, close_trial = micro.r_squared**0.5, None
    if len(samples) >= _FEWEST_TO_TRY:
        all_core = micro._replace(parents=np.zeros(micro.size[0], np.int64))
        close_trial = _trial(all_core, frozen(evenly(samples, plans.PROBES)), radius)
    trial = range_trial(micro, members, radius, samples.dtype)
    return plans.best_plan(
        micro.centres, members, radius, trial, present=present, close_trial=close_trial
    )


def range_trial(micro: Micro, members: np.ndarray, length: float, dtype: Any) -> plans.Trial:
    """A trial that goes through all candidates within `length` of some of the `members`.

    It predicts with no micro-cluster core, so no D is computed and the length never shrinks. The
    probes take the samples' `dtype`, for which `predict` is compiled anyway.
    """
    largest = np.finfo(dtype).max
    probes = micro.centres[members[np.arange(plans.PROBES) * len(members) // plans.PROBES]]
    probes = frozen(probes.clip(-largest, largest).astype(dtype))
    return _trial(micro._replace(parents=np.full(micro.size[0], -1)), probes, length)


def _trial(micro: Micro, probes: np.ndarray, length: float) -> plans.Trial:
    unused = np.empty(len(probes), np.int32), np.empty(len(probes))
    return partial(predict, micro, probes, length * length, *unused)
