"""The in-order commit and prediction: the rules, sample by sample, over either kind of index."""

from typing import Any

import numpy as np

from codas_gpu.backends.cpu.micro import ROOM, Micro, absorb, found, squared_radius
from codas_gpu.backends.cpu.search import has_room, nearest, track
from codas_gpu.backends.cpu.watch import OPEN, Watch, join
from codas_gpu.runtime.jit import kernel


@kernel
def commit(
    micro: Micro,
    most: int,
    index: Any,
    lists: Any,
    core_index: Any,
    watch: Watch,
    samples: np.ndarray,
    weights: np.ndarray,
    first: int,
    takers: np.ndarray,
    core: np.ndarray,
    distances: np.ndarray,
) -> int:
    """Apply steps 1 to 3 until there is no room. Returns the number of samples done.

    The samples are those from `first` on of a batch, by which `weights` (none if empty), `takers`
    and `core` are indexed.
    """
    for row in range(len(samples)):
        if not has_room(index):
            return row
        x, sample = samples[row], first + row
        weight = weights[sample] if len(weights) else 1

        # Step 1. No q exceeds r·r·ROOM, so a centre beyond that neither absorbs nor vetoes.
        i, D = nearest(index, lists, micro, samples, row, micro.r_squared * ROOM, np.bool_(False))

        # Step 2.
        q = squared_radius(micro, i) if i >= 0 else 0.0
        distances[sample] = D if q > D else np.inf
        if q > D:
            step = absorb(micro, i, x, weight, D, q)
        elif micro.size[0] < most:
            i, step = found(micro, x, weight), np.inf
        else:
            return row
        if step:
            track(index, micro, i, step)

        # Step 3.
        if micro.parents[i] < 0 and micro.counts[i] >= micro.min_samples:
            micro.parents[i], step = i, np.inf
            watch.tally[OPEN] += 1
        takers[sample], core[sample] = i, micro.parents[i] >= 0
        if core[sample] and step:
            join(watch, core_index, micro, sample, i, step)
    return len(samples)


@kernel
def predict(
    micro: Micro,
    index: Any,
    lists: Any,
    samples: np.ndarray,
    cutoff: float,
    holders: np.ndarray,
    ratios: np.ndarray,
) -> None:
    """Of each sample's nearest core micro-cluster with D below `cutoff`, write D/q, and write the
    micro-cluster if D < q. Otherwise they are inf and -1."""
    for row in range(len(samples)):
        i, D = nearest(index, lists, micro, samples, row, cutoff, np.bool_(True))
        q = squared_radius(micro, i) if i >= 0 else 0.0
        holders[row], ratios[row] = i, D / q
