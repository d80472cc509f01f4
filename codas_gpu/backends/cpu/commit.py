"""The commit: steps 1 to 3, sample by sample and in order, over any kind of index."""

from typing import Any, NamedTuple

import numpy as np

from codas_gpu.backends.cpu.index.search import has_room, nearest, track
from codas_gpu.backends.cpu.micro import ROOM, Micro, absorb, found, squared_radius
from codas_gpu.backends.cpu.watch import OPEN, Watch, join
from codas_gpu.runtime.jit import kernel


class Outcomes(NamedTuple):
    """What became of each sample of a batch. The fields are those of the contract's `Commit`."""

    micro: np.ndarray
    core: np.ndarray
    distances: np.ndarray

    @classmethod
    def empty(cls, rows: int) -> "Outcomes":
        return cls(np.empty(rows, np.int32), np.empty(rows, np.bool_), np.empty(rows))


@kernel
def commit(
    micro: Micro,
    most: int,
    watch: Watch,
    core_index: Any,
    weights: np.ndarray,
    outcomes: Outcomes,
    samples: np.ndarray,
    index: Any,
) -> int:
    """Learn until a sample would exceed `most` micro-clusters, or an index needs maintenance.

    The `weights` are all 1 if there are none. Returns how many samples were learned.
    """
    for sample in range(len(samples)):
        if not (has_room(index) and has_room(core_index)):
            return sample
        x = samples[sample]
        weight = weights[sample] if len(weights) else 1

        # Step 1. No q exceeds r·r·ROOM, so a centre beyond that cannot affect step 2.
        i, D = nearest(index, micro, samples, sample, micro.r_squared * ROOM, np.bool_(False))

        # Step 2.
        q = squared_radius(micro, i) if i >= 0 else 0.0
        if q > D:
            step = absorb(micro, i, x, weight, D, q)
        elif micro.size[0] < most:
            i, D, step = found(micro, x, weight), np.inf, np.inf
        else:
            return sample
        if step:
            track(index, micro, i, step)

        # Step 3.
        if micro.parents[i] < 0 and micro.counts[i] >= micro.min_samples:
            micro.parents[i], step = i, np.inf
            watch.tally[OPEN] += 1
        is_core = micro.parents[i] >= 0
        outcomes.micro[sample], outcomes.core[sample], outcomes.distances[sample] = i, is_core, D
        if is_core and step:
            join(watch, core_index, micro, samples if np.inf == D else samples[:0], sample, i, step)
    return len(samples)
